package real

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

func TestVolumes(t *testing.T) {
	realCluster(t).sideBySide(map[string]func(*cluster){
		"updates": configurationUpdates, "missing": missingReferences, "limits": configMapLimits, "downward": downwardAPI,
		"emptyDir": emptyDirLifetime, "environment file": environmentFile,
	})
}

// podMounting has one container, with the given fields, and the given fields of its own.
func podMounting(name, container, spec string) *corev1.Pod {
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict(fmt.Appendf(nil, `{metadata: {name: %s}, spec: {terminationGracePeriodSeconds: 1,
  containers: [{name: app, image: %q, %s}], %s}}`, name, appImage, container, spec), &pod); err != nil {
		panic(err)
	}
	return &pod
}

func (c *cluster) submitPod(pod *corev1.Pod) error {
	_, err := c.CoreV1().Pods("default").Create(c.t.Context(), pod, metav1.CreateOptions{})
	return err
}

func (c *cluster) awaitFiles(pod, want string, files ...string) {
	c.t.Helper()
	c.execUntil(pod, func(output string) bool { return output == want }, append([]string{"cat"}, files...)...)
}

// restartContainer gives a Pod's container another tag of its image, which restarts it.
func (c *cluster) restartContainer(name string) {
	c.t.Helper()
	must(c.CoreV1().Pods("default").Patch(c.t.Context(), name, types.JSONPatchType,
		[]byte(`[{"op": "replace", "path": "/spec/containers/0/image", "value": "images.test/app:2"}]`), metav1.PatchOptions{}))
	c.awaitPod(name, "restarted", func(pod *corev1.Pod) bool {
		return pod.Status.ContainerStatuses[0].RestartCount == 1 && pod.Status.ContainerStatuses[0].State.Running != nil
	})
}

// covers: config.env-at-start config.volume-updates config.sub-path
func configurationUpdates(c *cluster) {
	set := func(value string) {
		c.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {1st.key: ` + value + `}}`)
		c.apply(`{apiVersion: v1, kind: Secret, metadata: {name: settings}, stringData: {key: ` + value + `}}`)
	}
	pod := podMounting("updates", `envFrom: [{configMapRef: {name: settings}}],
  env: [{name: C, valueFrom: {configMapKeyRef: {name: settings, key: 1st.key}}}, {name: S, valueFrom: {secretKeyRef: {name: settings, key: key}}}],
  volumeMounts: [{name: c, mountPath: /c}, {name: s, mountPath: /s}, {name: c, mountPath: /file, subPath: d/key}, {name: c, mountPath: /dir, subPath: d},
    {name: s, mountPath: /secret, subPath: key}]`,
		`volumes: [{name: c, configMap: {name: settings, items: [{key: 1st.key, path: d/key}]}}, {name: s, secret: {secretName: settings}}]`)
	expect := func(variables, parts string) {
		c.t.Helper()
		for _, name := range []string{"1st.key", "C", "S"} {
			c.expectIn("the environment", "\n"+must(c.exec("updates", "env")), "\n"+name+"="+variables)
		}
		c.expectIn("subPaths", must(c.exec("updates", "cat", "/file", "/dir/key", "/secret")), strings.Repeat(parts, 3))
	}
	set("old")
	c.check(c.submitPod(pod))
	c.awaitPod("updates", "ready", ready)
	set("new")
	c.awaitFiles("updates", "newnew", "/c/d/key", "/s/key")
	expect("old", "old")
	c.expectIn("restarts", c.awaitPod("updates", "ready", ready).Status.ContainerStatuses[0].RestartCount, "0")

	c.restartContainer("updates")
	expect("new", "old")

	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "updates", metav1.DeleteOptions{}))
	c.awaitNoPod("updates")
	c.check(c.submitPod(pod))
	c.awaitPod("updates", "ready", ready)
	expect("new", "new")
}

// covers: config.missing-reference
func missingReferences(c *cluster) {
	c.apply(`{apiVersion: v1, kind: Secret, metadata: {name: partial}}`)
	const mount = "volumeMounts: [{name: v, mountPath: /v}]"
	events := map[*corev1.Pod]string{
		podMounting("no-object", mount, "volumes: [{name: v, configMap: {name: later}}]"):                                    `configmap "later" not found`,
		podMounting("no-item", mount, "volumes: [{name: v, secret: {secretName: partial, items: [{key: key, path: key}]}}]"): "references non-existent secret key: key",
		podMounting("no-source", "envFrom: [{configMapRef: {name: later}}]", ""):                                             `configmap "later" not found`,
		podMounting("no-key", "env: [{name: K, valueFrom: {secretKeyRef: {name: partial, key: key}}}]", ""):                  "couldn't find key key in Secret default/partial",
	}
	for pod, event := range events {
		c.check(c.submitPod(pod))
		c.awaitEventOf(pod.Name, event)
		c.awaitHeldUp(pod.Name, "ContainerCreating", "CreateContainerConfigError")
	}
	c.check(c.submitPod(podMounting("optional", mount+", env: [{name: MAYBE, valueFrom: {secretKeyRef: {name: partial, key: key, optional: true}}}]",
		"volumes: [{name: v, configMap: {name: later, optional: true}}]")))
	c.awaitPod("optional", "ready", ready)
	if seen := must(c.exec("optional", "ls", "/v", "then", "env")); strings.Contains(seen, "MAYBE") || strings.Contains(seen, "note") {
		c.t.Errorf("without its optional references, it saw %s", seen)
	}

	c.apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: later}, data: {note: here}}`)
	c.apply(`{apiVersion: v1, kind: Secret, metadata: {name: partial}, stringData: {key: x}}`)
	c.awaitFiles("optional", "here", "/v/note")
	for pod := range events {
		c.awaitPod(pod.Name, "ready", ready)
	}
}

// covers: config.configmap-limits
func configMapLimits(c *cluster) {
	create := func(name, value string) error {
		_, err := c.CoreV1().ConfigMaps("default").Create(c.t.Context(),
			&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"k": value}}, metav1.CreateOptions{})
		return err
	}
	c.check(errors.Join(create("exposed", "sesame"), create("largest", strings.Repeat("x", 1<<20))))
	c.expectIn("a byte more", create("too-large", strings.Repeat("x", 1<<20+1)), "1048576 bytes")

	allowed := func(verb, resource string) *kubernetes.Clientset {
		c.apply(fmt.Sprintf(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %[1]s}, rules: [{apiGroups: [""], resources: [%[2]s], verbs: [%[1]s]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: %[1]s},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: %[1]s}, subjects: [{kind: User, name: %[1]s}]}`, verb, resource))
		config := rest.CopyConfig(c.config)
		config.Impersonate.UserName = verb
		return must(kubernetes.NewForConfig(config))
	}
	c.expectIn("a reader", must(allowed("get", "configmaps").CoreV1().ConfigMaps("default").Get(c.t.Context(), "exposed", metav1.GetOptions{})).Data, "sesame")
	must(allowed("create", "pods").CoreV1().Pods("default").Create(c.t.Context(),
		podMounting("mounter", "volumeMounts: [{name: v, mountPath: /v}]", "volumes: [{name: v, configMap: {name: exposed}}]"), metav1.CreateOptions{}))
	c.awaitPod("mounter", "ready", ready)
	c.awaitFiles("mounter", "sesame", "/v/k")
}

// covers: config.downward-api
func downwardAPI(c *cluster) {
	variable := func(name, path string) string {
		return fmt.Sprintf("{name: %s, valueFrom: {fieldRef: {fieldPath: %q}}},", name, path)
	}
	file := func(name, path string) string {
		return fmt.Sprintf("{path: %s, fieldRef: {fieldPath: %q}},", name, path)
	}
	build := func(variables, files string) *corev1.Pod {
		pod := podMounting("downward", `resources: {requests: {cpu: 10m}}, volumeMounts: [{name: v, mountPath: /v}], env: [`+variables+`
  {name: cpu, valueFrom: {resourceFieldRef: {resource: requests.cpu, divisor: 1m}}}, {name: memory, valueFrom: {resourceFieldRef: {resource: limits.memory}}}]`,
			`volumes: [{name: v, downwardAPI: {items: [`+files+`{path: cpu, resourceFieldRef: {containerName: app, resource: requests.cpu, divisor: 1m}}]}}]`)
		pod.Labels, pod.Annotations = map[string]string{"l": "label"}, map[string]string{"a": "note"}
		return pod
	}
	variables, files := variable("node", "spec.nodeName")+variable("ip", "status.podIP"), file("labels", "metadata.labels")+file("annotations", "metadata.annotations")
	for _, path := range []string{"spec.nodeName", "status.podIP"} {
		c.expectIn(path+" as a file", c.submitPod(build("", file("f", path))), "Unsupported value")
	}
	for _, path := range []string{"metadata.labels", "metadata.annotations"} {
		c.expectIn(path+" as a variable", c.submitPod(build(variable("V", path), "")), "Unsupported value")
	}
	for name, path := range map[string]string{"name": "name", "namespace": "namespace", "uid": "uid", "l": "labels['l']", "a": "annotations['a']"} {
		variables, files = variables+variable(name, "metadata."+path), files+file(name, "metadata."+path)
	}
	c.check(c.submitPod(build(variables, files)))
	pod := c.awaitPod("downward", "ready", ready)
	c.awaitFiles("downward", "downwarddefault"+string(pod.UID)+`labelnotel="label"10`, "/v/name", "/v/namespace", "/v/uid", "/v/l", "/v/a", "/v/labels", "/v/cpu")
	c.expectIn("annotations", must(c.exec("downward", "cat", "/v/annotations")), `a="note"`)

	must(c.CoreV1().Pods("default").Patch(c.t.Context(), "downward", types.StrategicMergePatchType,
		[]byte(`{"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "20m"}}}]}}`), metav1.PatchOptions{}, "resize"))
	c.awaitFiles("downward", "20", "/v/cpu")
	node, environment := must(c.CoreV1().Nodes().Get(c.t.Context(), pod.Spec.NodeName, metav1.GetOptions{})), must(c.exec("downward", "env"))
	for name, want := range map[string]any{
		"name": pod.Name, "namespace": "default", "uid": pod.UID, "l": "label", "a": "note", "node": node.Name, "ip": pod.Status.PodIP,
		"cpu": 10, "memory": node.Status.Allocatable.Memory().Value(),
	} {
		c.expectIn("the environment", "\n"+environment+"\n", fmt.Sprintf("\n%s=%v\n", name, want))
	}
}

// covers: storage.empty-dir
func emptyDirLifetime(c *cluster) {
	const mount = "volumeMounts: [{name: v, mountPath: /v}]"
	pod := podMounting("scratch", mount, "volumes: [{name: v, emptyDir: {}}]")
	crashing := podMounting("scratch", mount+", args: [ls, /v, then, write, /v/checkpoint, saved, then, exit, '1']", `volumes: [{name: v, emptyDir: {}}],
  initContainers: [{name: fetch, image: "images.test/app:1", args: [write, /v/fetched, x], `+mount+"}]")
	c.check(c.submitPod(crashing))
	uid := c.awaitPod("scratch", "crashed twice", func(pod *corev1.Pod) bool {
		status := pod.Status.ContainerStatuses[0]
		return status.RestartCount > 0 && status.State.Waiting != nil && status.State.Waiting.Reason == "CrashLoopBackOff"
	}).UID
	c.expectIn("after a crash", c.logs("scratch", corev1.PodLogOptions{}), "checkpoint\nfetched")
	onDisk := filepath.Join(c.dir, "volumes", string(uid), "v")
	must(os.Stat(filepath.Join(onDisk, "checkpoint")))

	c.check(c.CoreV1().Pods("default").EvictV1(c.t.Context(), &policyv1.Eviction{ObjectMeta: pod.ObjectMeta}))
	c.awaitNoPod("scratch")
	// The files go after the object, and the API does not announce that.
	c.check(wait.PollUntilContextTimeout(c.t.Context(), 10*time.Millisecond, patience, true, func(context.Context) (bool, error) {
		_, err := os.Stat(onDisk)
		return errors.Is(err, fs.ErrNotExist), nil
	}))
	c.check(c.submitPod(pod))
	c.awaitPod("scratch", "ready", ready)
	if found := must(c.exec("scratch", "ls", "/v")); found != "" {
		c.t.Errorf("its replacement found %q", found)
	}
}

func environmentFile(c *cluster) {
	c.check(c.submitPod(podMounting("env-file", `env: [{name: K, valueFrom: {fileKeyRef: {volumeName: v, path: part/env, key: KEY}}}]`,
		`securityContext: {runAsUser: 1000, fsGroup: 2000}, volumes: [{name: v, emptyDir: {medium: Memory}}],
  initContainers: [{name: write, image: "images.test/app:1", args: [write, /v/env, "KEY='a b'"], volumeMounts: [{name: v, mountPath: /v, subPath: part}]}]`)))
	c.awaitPod("env-file", "ready", ready)
	c.expectIn("the environment", must(c.exec("env-file", "env")), "K=a b")
}
