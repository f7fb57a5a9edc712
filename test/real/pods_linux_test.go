package real

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/exec"
)

const configured = `apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {colour: red, old: "1"}
---
apiVersion: v1
kind: Secret
metadata: {name: keys}
stringData: {password: sesame-4711}
---
apiVersion: v1
kind: Pod
metadata: {name: app, labels: {tier: front}}
spec:
  initContainers:
  - {name: prepare, image: images.test/app:1, args: [write, /scratch/from-init, hello], volumeMounts: [{name: scratch, mountPath: /scratch}]}
  containers:
  - name: app
    image: images.test/app:1
    args: [echo, $(GREETING), $$(GREETING), $(UNSET), then, sleep]
    securityContext: {runAsUser: 1000}
    resources: {limits: {memory: 64Mi}}
    envFrom: [{configMapRef: {name: settings}, prefix: CM_}]
    env:
    - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
    - {name: MIB, valueFrom: {resourceFieldRef: {resource: limits.memory, divisor: 1Mi}}}
    - {name: GREETING, value: "$(CM_colour)-$(POD)"}
    volumeMounts:
    - {name: scratch, mountPath: /scratch}
    - {name: host, mountPath: /host, readOnly: true}
    - {name: settings, mountPath: /settings}
    - {name: keys, mountPath: /keys}
    - {name: self, mountPath: /self}
    - {name: all, mountPath: /all}
  volumes:
  - {name: scratch, emptyDir: {}}
  - {name: host, hostPath: {path: HOST, type: Directory}}
  - {name: settings, configMap: {name: settings}}
  - {name: keys, secret: {secretName: keys}}
  - {name: self, downwardAPI: {items: [{path: labels, fieldRef: {fieldPath: metadata.labels}}]}}
  - name: all
    projected:
      sources:
      - configMap: {name: settings, items: [{key: colour, path: deep/er/colour}]}
      - secret: {name: absent, optional: true}`

func TestEnvironmentVolumesAndStreams(t *testing.T) {
	c := realCluster(t)
	host := t.TempDir()
	c.check(errors.Join(os.Chmod(host, 0o755), os.WriteFile(filepath.Join(host, "file"), []byte("from the host"), 0o644)))
	manifest := strings.Replace(configured, "HOST", host, 1)
	c.apply(manifest)
	pod := c.awaitPod("app", "ready", ready)
	says := func(want string, args ...string) {
		t.Helper()
		if got, _ := c.exec("app", args...); !strings.Contains(got, want) {
			t.Errorf("%v gave %q, want %q", args, got, want)
		}
	}
	for _, variable := range []string{"POD=app", "IP=" + pod.Status.PodIP, "MIB=64", "CM_colour=red", "KUBERNETES_SERVICE_HOST=10.96.0.1"} {
		says(variable, "env")
	}
	for file, content := range map[string]string{
		"/scratch/from-init": "hello", "/host/file": "from the host", "/settings/colour": "red", "/keys/password": "sesame-4711",
		"/self/labels": `tier="front"`, "/all/deep/er/colour": "red",
	} {
		says(content, "cat", file)
	}
	says("written", "write", "/scratch/mine", "written", "then", "cat", "/scratch/mine")
	says("read-only", "write", "/settings/new", "x")
	says("read-only", "write", "/host/new", "x")
	if mounts, _ := c.exec("app", "cat", "/proc/mounts"); !strings.Contains(mounts, "tmpfs /keys tmpfs") {
		t.Errorf("the Secret is not in memory:\n%s", mounts)
	}
	if logs := c.logs("app", corev1.PodLogOptions{}); logs != "red-app $(GREETING) $(UNSET)\n" {
		t.Errorf("its arguments were %q", logs)
	}

	c.apply(strings.NewReplacer(`colour: red, old: "1"`, "colour: blue", "tier: front", "tier: back").Replace(manifest))
	c.execUntil("app", func(got string) bool { return got == `bluebluetier="back"` }, "cat", "/settings/colour", "/all/deep/er/colour", "/self/labels")
	says("no such file", "cat", "/settings/old")
	says("CM_colour=red", "env")

	for _, spdy := range []bool{false, true} {
		got, err := c.execWith(spdy, "app", "typed in", "cat", "then", "warn", "!", "then", "exit", "3")
		if exit, _ := errors.AsType[exec.CodeExitError](err); got != "typed in!" || exit.Code != 3 {
			t.Errorf("exec with SPDY %v gave %q, %v", spdy, got, err)
		}
	}
}

const troubled = `apiVersion: v1
kind: Pod
metadata: {name: crash}
spec: {containers: [{name: app, image: images.test/app:1, args: [warn, last words, then, exit, "7"]}]}
---
apiVersion: v1
kind: Pod
metadata: {name: greedy}
spec:
  restartPolicy: Never
  containers: [{name: app, image: images.test/app:1, args: [allocate, "200"], resources: {limits: {memory: 32Mi}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: unpullable}
spec: {containers: [{name: app, image: "127.0.0.1:1/app:1"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: moody}
spec:
  containers: [{name: app, image: images.test/app:1, readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 1, failureThreshold: 1}}]
---
apiVersion: v1
kind: Pod
metadata: {name: stubborn, finalizers: [example.com/keep]}
spec:
  terminationGracePeriodSeconds: 2
  containers: [{name: app, image: images.test/app:1, args: [ignore-term, then, serve], readinessProbe: {tcpSocket: {port: 8080}}}]
---
apiVersion: v1
kind: Pod
metadata: {name: polite, finalizers: [example.com/keep]}
spec:
  containers: [{name: app, image: images.test/app:1, readinessProbe: {exec: {command: [/bin/app, get, "http://localhost:8080"]}}}]`

func TestHowContainersFailAndStop(t *testing.T) {
	c := realCluster(t)
	c.apply(troubled)
	waiting := func(reason string) func(*corev1.Pod) bool {
		return func(pod *corev1.Pod) bool {
			state := pod.Status.ContainerStatuses[0].State
			return state.Waiting != nil && state.Waiting.Reason == reason
		}
	}
	ended := func(name string, phase corev1.PodPhase, code int32, reason string) {
		t.Helper()
		pod := c.awaitPod(name, string(phase), func(pod *corev1.Pod) bool { return pod.Status.Phase == phase })
		if end := pod.Status.ContainerStatuses[0].State.Terminated; end.ExitCode != code || end.Reason != reason {
			t.Errorf("%s ended with %+v", name, end)
		}
	}
	for _, name := range []string{"stubborn", "polite"} {
		c.awaitPod(name, "ready", ready)
		c.check(c.CoreV1().Pods("default").Delete(t.Context(), name, metav1.DeleteOptions{}))
	}

	crash := c.awaitPod("crash", "back off", waiting("CrashLoopBackOff")).Status.ContainerStatuses[0]
	if logs := c.logs("crash", corev1.PodLogOptions{Previous: true}); crash.LastTerminationState.Terminated.ExitCode != 7 || logs != "last words\n" {
		t.Errorf("the crash left %+v and %q", crash.LastTerminationState.Terminated, logs)
	}
	ended("greedy", corev1.PodFailed, 137, "OOMKilled")
	c.awaitPod("moody", "ready", ready)
	must(c.exec("moody", "get", "http://localhost:8080/ready/off"))
	c.awaitPod("moody", "unready", func(pod *corev1.Pod) bool { return !ready(pod) })
	c.awaitPod("unpullable", "back off", waiting("ImagePullBackOff"))
	ended("polite", corev1.PodSucceeded, 0, "Completed")
	ended("stubborn", corev1.PodFailed, 137, "Error")
}
