package real

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// covers: pod.one-unit pod.shared-network
func whatContainersShare(c *cluster) {
	const looks = `readlink, /proc/self/ns/ipc, then, readlink, /proc/self/ns/pid, then, hostname`
	for name, shared := range map[string]bool{"apart": false, "together": true} {
		// The first is a sidecar so that the second finds it listening.
		c.launch(name, fmt.Sprintf(`shareProcessNamespace: %v, volumes: [{name: v, emptyDir: {}}],
  initContainers: [{name: first, APP, restartPolicy: Always, volumeMounts: [{name: v, mountPath: /one}],
    startupProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, failureThreshold: 999}, args: [%s, then, write, /one/note, memo, then, serve]}],
  containers: [{name: idle, APP, args: [sleep]}, {name: second, APP, volumeMounts: [{name: v, mountPath: /two}],
    args: [%[2]s, then, cat, /two/note, then, get, "http://127.0.0.1:8080/hostname", then, serve]}]`, shared, looks))
	}
	for name, shared := range map[string]bool{"apart": false, "together": true} {
		output := c.outputOf(name, "second")
		c.expectIn(name, output, "memo")
		c.expectIn(name, regexp.MustCompile(`serve: .*\n|memo`).ReplaceAllString(output, ""), name+"\n"+name+"\n") // the error may come anywhere
		c.expectIn(name, output, "address already in use")
		first := strings.Fields(c.logs(name, corev1.PodLogOptions{Container: "first"}))
		if !strings.Contains(output, first[0]) || strings.Contains(output, first[1]) != shared || first[2] != name {
			c.t.Errorf("%s: one container has %q, the other %q", name, first, output)
		}
	}
	address := c.awaitPod("apart", "there", func(*corev1.Pod) bool { return true }).Status.PodIP
	c.launch("outsider", `containers: [{name: a, APP, args: [get, "http://`+address+`:8080/hostname"]}]`)
	c.expectIn("from outside", c.outputOf("outsider", "a"), "apart")

	allocatable := c.onlyNode().Status.Allocatable
	most := fmt.Sprintf(`APP, resources: {requests: {cpu: %dm}}`, allocatable.Cpu().MilliValue()*6/10)
	c.launch("too-big", `containers: [{name: a, `+most+`}, {name: b, `+most+`}]`)
	c.awaitEventOf("too-big", "Insufficient cpu")
}

// covers: pod.new-address
func newAddress(c *cluster) {
	c.apply(`{apiVersion: v1, kind: Service, metadata: {name: peers}, spec: {clusterIP: None, selector: {app: peer}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: peer}, spec: {serviceName: peers, selector: {matchLabels: {app: peer}},
  template: {metadata: {labels: {app: peer}}, spec: {terminationGracePeriodSeconds: 1, containers: [{name: a, image: "` + appImage + `"}]}}}}`)
	resolves := func(pod *corev1.Pod) {
		c.execUntil("peer-0", func(output string) bool { return output == pod.Status.PodIP }, "resolve", "peer-0.peers")
	}
	old := c.awaitPod("peer-0", "ready", ready)
	resolves(old)
	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "peer-0", metav1.DeleteOptions{}))
	replacement := c.awaitPod("peer-0", "replaced", func(pod *corev1.Pod) bool { return pod.UID != old.UID && ready(pod) })
	if resolves(replacement); replacement.Status.PodIP == old.Status.PodIP {
		c.t.Errorf("it kept %s", old.Status.PodIP)
	}
}

// covers: pod.ephemeral-containers
func ephemeralContainers(c *cluster, staticDir string) {
	add := func(pod, container string) error {
		patch := must(yaml.YAMLToJSON([]byte(`{spec: {ephemeralContainers: [{image: "` + appImage + `", ` + container + `}]}}`)))
		_, err := c.CoreV1().Pods("default").Patch(c.t.Context(), pod, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "ephemeralcontainers")
		return err
	}
	c.launch("debugged", `restartPolicy: Always, containers: [{name: main, APP, args: [sleep, 999h]}]`)
	c.awaitPod("debugged", "ready", ready)
	c.check(add("debugged", `name: aimed, targetContainerName: main, stdin: true, args: [hear, then, cat, /proc/1/cmdline]`))
	c.check(add("debugged", `name: loose, args: [cat, /proc/1/cmdline]`))
	c.awaitPod("debugged", "with a debugger", func(pod *corev1.Pod) bool { return stateOf(pod, "aimed").Running != nil })
	c.expectIn("attached", c.converse(false, "debugged", "aimed", "hello\n"), "heard hello\n/bin/app\x00sleep\x00999h")
	c.expectIn("without a target", c.outputOf("debugged", "loose"), "/bin/app\x00cat")
	for _, field := range []string{"ports: [{containerPort: 80}]", "livenessProbe: {tcpSocket: {port: 80}}", "resources: {requests: {cpu: 1}}"} {
		c.expectIn(field, add("debugged", "name: refused, "+field), "cannot be set for an Ephemeral Container")
	}

	manifest := must(yaml.Marshal(sketch("still", `restartPolicy: Always, containers: [{name: a, APP}]`)))
	c.check(os.WriteFile(filepath.Join(staticDir, "still.yaml"), manifest, 0o600))
	mirror := "still-" + c.onlyNode().Name
	c.awaitPod(mirror, "ready", ready)
	c.expectIn("a static Pod", add(mirror, "name: refused"), "static pods do not support ephemeral containers")
	c.execUntil(mirror, func(output string) bool { return output == mirror }, "get", "http://127.0.0.1:8080/")
	c.expectIn("a static Pod's port", c.getThroughTunnel(mirror), mirror)
}

// covers: container.command-args
func commandAndArgs(c *cluster) {
	c.launch("words", `containers: [{name: args, APP, env: [{name: A, value: b}], args: [echo, $(A), $(PATH), $A, "|", "&&", $$(A)]},
  {name: command, APP, command: [/bin/app, echo, alone]}, {name: both, APP, command: [/bin/app, echo], args: [both]}]`)
	for container, want := range map[string]string{"args": "b $(PATH) $A | && $(A)\n", "command": "alone\n", "both": "both\n"} {
		if got := c.outputOf("words", container); got != want {
			c.t.Errorf("%s: got %q, want %q", container, got, want)
		}
	}
	for _, field := range []string{"command", "args"} {
		_, err := c.CoreV1().Pods("default").Patch(c.t.Context(), "words", types.StrategicMergePatchType,
			[]byte(`{"spec": {"containers": [{"name": "both", "`+field+`": ["other"]}]}}`), metav1.PatchOptions{})
		c.expectIn("changing "+field, err, "pod updates may not change fields")
	}
}

// covers: container.pid1-signals
func firstProcessSignals(c *cluster) {
	const probe = `readinessProbe: {tcpSocket: {port: %d}, periodSeconds: 1}`
	pod := sketch("wrapped", fmt.Sprintf(`terminationGracePeriodSeconds: 2, containers: [{name: direct, APP, `+probe+`},
  {name: wrapper, APP, args: [ignore-term, then, run, serve, "81"], `+probe+`}]`, 8080, 81))
	pod.Finalizers = []string{"proa.test/keep"}
	must(c.CoreV1().Pods("default").Create(c.t.Context(), pod, metav1.CreateOptions{}))
	c.awaitPod("wrapped", "ready", ready)
	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "wrapped", metav1.DeleteOptions{}))
	pod = c.awaitPod("wrapped", "ended", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed })
	if direct, wrapper := stateOf(pod, "direct").Terminated, stateOf(pod, "wrapper").Terminated; direct.ExitCode != 0 || wrapper.ExitCode != 137 {
		c.t.Errorf("they ended with %v and %v", direct, wrapper)
	}
}

// covers: container.runtime-class
func runtimeClasses(c *cluster) {
	node, handler := c.onlyNode(), "runc"
	if at := slices.IndexFunc(node.Status.RuntimeHandlers, func(h corev1.NodeRuntimeHandler) bool { return h.Name != "" }); at >= 0 {
		handler = node.Status.RuntimeHandlers[at].Name
	}
	for name, class := range map[string]*nodev1.RuntimeClass{
		"able":      {Handler: handler, Scheduling: &nodev1.Scheduling{NodeSelector: map[string]string{corev1.LabelHostname: node.Labels[corev1.LabelHostname]}}},
		"unhandled": {Handler: "absent"},
		"elsewhere": {Handler: handler, Scheduling: &nodev1.Scheduling{NodeSelector: map[string]string{"able": "yes"}}},
		"heavy":     {Handler: handler, Overhead: &nodev1.Overhead{PodFixed: corev1.ResourceList{"cpu": resource.MustParse("9999")}}},
	} {
		class.Name = name
		must(c.NodeV1().RuntimeClasses().Create(c.t.Context(), class, metav1.CreateOptions{}))
		c.launch(name, `runtimeClassName: `+name+`, containers: [{name: a, APP, args: [echo, handled]}]`)
	}
	c.expectIn("output", c.outputOf("able", "a"), "handled")
	c.awaitEventOf("unhandled", `no runtime for "absent" is configured`)
	c.awaitEventOf("elsewhere", "didn't match Pod's node affinity/selector")
	c.awaitEventOf("heavy", "Insufficient cpu")
	c.expectIn("no class", c.verdict("default", `runtimeClassName: absent, containers: [{name: a, APP}]`), `RuntimeClass "absent" not found`)

	must(c.CoreV1().Namespaces().Create(c.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "rationed"}}, metav1.CreateOptions{}))
	must(c.CoreV1().ResourceQuotas("rationed").Create(c.t.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "cpu"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"cpu": resource.MustParse("1")}},
	}, metav1.CreateOptions{}))
	c.keepTrying("overhead counted against quota", func() bool {
		return strings.Contains(c.verdict("rationed", `runtimeClassName: heavy, containers: [{name: a, APP, resources: {requests: {cpu: 1m}}}]`), "exceeded quota")
	})
}

func TestPodsComeBackAfterTheSupervisorIsKilled(t *testing.T) {
	c := realCluster(t)
	c.launch("survivor", `restartPolicy: Always, shareProcessNamespace: true, containers: [{name: a, APP}]`)
	c.awaitPod("survivor", "ready", ready)
	for _, path := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if line, _ := os.ReadFile(path); bytes.HasPrefix(line, []byte("proa-supervisor\x00"+c.dir)) {
			c.check(unix.Kill(must(strconv.Atoi(filepath.Base(filepath.Dir(path)))), unix.SIGKILL))
		}
	}
	c.awaitPod("survivor", "restarted", func(pod *corev1.Pod) bool { return ready(pod) && pod.Status.ContainerStatuses[0].RestartCount > 0 })
	c.execUntil("survivor", func(output string) bool { return output == "survivor" }, "get", "http://127.0.0.1:8080/")
}
