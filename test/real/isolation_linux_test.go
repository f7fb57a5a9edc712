package real

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/testhost"
)

func TestIsolationStreamsAndLogs(t *testing.T) {
	testhost.Require(t)
	c, static := newCluster(t), t.TempDir()
	settings := filepath.Join(t.TempDir(), "kubelet.yaml")
	c.check(os.WriteFile(settings, []byte(`{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, staticPodPath: `+static+`,
  containerLogMaxSize: 64Ki, containerLogMaxFiles: 3, crashLoopBackOff: {maxContainerRestartPeriod: 1s}}`), 0o600))
	c.up("--kubelet-config", settings)
	c.run("image", "load", testhost.Archive(t, appImage))
	for _, level := range []string{"baseline", "restricted"} {
		must(c.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
			Name: level, Labels: map[string]string{"pod-security.kubernetes.io/enforce": level},
		}}, metav1.CreateOptions{}))
	}
	await(c, c.CoreV1().RESTClient(), "serviceaccounts", "", "an account", func(accounts []*corev1.ServiceAccount) bool { return len(accounts) > 0 })
	c.sideBySide(map[string]func(*cluster){
		"contexts": securityContexts, "non-root": nonRootUsers, "escalation": privilegeEscalation, "read-only root": readOnlyRoot,
		"capabilities": droppedCapabilities, "host": hostAccess, "sharing": whatContainersShare, "address": newAddress,
		"command": commandAndArgs, "signals": firstProcessSignals, "class": runtimeClasses,
		"attach": attachStreams, "tunnel": tunnelledPort, "gone": execEndsWithItsClient,
		"logs": logFiles, "previous": previousLogs, "rotation": logRotation,
		"ephemeral": func(c *cluster) { ephemeralContainers(c, static) },
	})
}

// sketch is a Pod, from the fields of its spec, in which APP stands for the test image.
func sketch(name, spec string) *corev1.Pod {
	pod := &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Name: name}}
	pod.Spec.TerminationGracePeriodSeconds, pod.Spec.RestartPolicy = new(int64(0)), corev1.RestartPolicyNever
	if err := yaml.Unmarshal([]byte("{"+strings.ReplaceAll(spec, "APP", "image: '"+appImage+"'")+"}"), &pod.Spec); err != nil {
		panic(err)
	}
	return pod
}

func (c *cluster) launch(name, spec string) {
	c.t.Helper()
	_, err := c.CoreV1().Pods("default").Create(c.t.Context(), sketch(name, spec), metav1.CreateOptions{})
	c.check(err)
}

// outputOf waits for a container to end, and returns its log.
func (c *cluster) outputOf(name, container string) string {
	c.t.Helper()
	c.awaitPod(name, "with "+container+" ended", func(pod *corev1.Pod) bool { return stateOf(pod, container).Terminated != nil })
	return c.logs(name, corev1.PodLogOptions{Container: container})
}

func stateOf(pod *corev1.Pod, container string) corev1.ContainerState {
	for _, status := range append(pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses...) {
		if status.Name == container {
			return status.State
		}
	}
	return corev1.ContainerState{}
}

// verdict says why the API would refuse a Pod, or else "admitted".
func (c *cluster) verdict(namespace, spec string) string {
	_, _ = c.CoreV1().ServiceAccounts(namespace).Create(c.t.Context(), // It is usually there already.
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	if _, err := c.CoreV1().Pods(namespace).Create(c.t.Context(), sketch("trial", spec), metav1.CreateOptions{DryRun: []string{"All"}}); err != nil {
		return err.Error()
	}
	return "admitted"
}

func restrictedWith(context string) string {
	return `securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, containers: [{name: a, APP, securityContext: {` + context + `}}]`
}

// covers: harden.context-override
func securityContexts(c *cluster) {
	const looks = `APP, args: [id, then, owner, /data, then, cat, /proc/self/status, /proc/sys/net/ipv4/tcp_fin_timeout], volumeMounts: [{name: data, mountPath: /data}]`
	c.launch("contexts", `volumes: [{name: data, emptyDir: {}}],
  securityContext: {runAsUser: 2000, runAsGroup: 2001, runAsNonRoot: true, fsGroup: 3000, seccompProfile: {type: RuntimeDefault},
    sysctls: [{name: net.ipv4.tcp_fin_timeout, value: "17"}]},
  containers: [{name: inherits, `+looks+`},
    {name: overrides, `+looks+`, securityContext: {runAsUser: 0, runAsGroup: 5, runAsNonRoot: false, seccompProfile: {type: Unconfined}}}]`)
	for container, wants := range map[string][]string{
		"inherits": {"uid=2000 gid=2001 groups=[2001 3000]", "Seccomp:\t2"}, "overrides": {"uid=0 gid=5 groups=[5 3000]", "Seccomp:\t0"},
	} {
		output := c.outputOf("contexts", container)
		for _, want := range append(wants, "\n0:3000\n", "\n17\n") {
			c.expectIn(container, output, want)
		}
	}
}

// covers: harden.non-root
func nonRootUsers(c *cluster) {
	registry := testhost.Registry(c.t)
	for _, user := range []string{"app", "1000"} {
		config := must(testhost.Image(c.t).ConfigFile()).Config
		config.User = user
		testhost.Push(c.t, registry+"/user:"+user, must(mutate.Config(testhost.Image(c.t), config)))
	}
	pods := map[string][2]string{
		"root-image":     {`APP`, "image will run as root"},
		"root-asked":     {`APP, securityContext: {runAsUser: 0}`, "runAsUser breaks non-root policy"},
		"named-user":     {`image: "` + registry + `/user:app"`, "image has non-numeric user (app)"},
		"numbered-user":  {`image: "` + registry + `/user:1000"`},
		"numbered-asked": {`APP, securityContext: {runAsUser: 1000}`},
	}
	for name, pod := range pods {
		c.launch(name, `securityContext: {runAsNonRoot: true}, containers: [{name: a, args: [id], `+pod[0]+`}]`)
	}
	for name, pod := range pods {
		if pod[1] == "" {
			c.expectIn(name, c.outputOf(name, "a"), "uid=1000 ")
		} else {
			c.expectIn(name, c.awaitHeldUp(name, "CreateContainerConfigError"), pod[1])
		}
	}
}

// covers: harden.privilege-escalation
func privilegeEscalation(c *cluster) {
	c.launch("escalation", `containers: [{name: unset, APP, args: [try-setuid]},
  {name: barred, APP, args: [try-setuid], securityContext: {allowPrivilegeEscalation: false}}]`)
	c.expectIn("by default", c.outputOf("escalation", "unset"), "Uid:\t1000\t0\t")
	c.expectIn("barred", c.outputOf("escalation", "barred"), "Uid:\t1000\t1000\t")
	for _, power := range []string{"privileged: true", "capabilities: {add: [CAP_SYS_ADMIN]}"} {
		c.expectIn(power, c.verdict("default", `containers: [{name: a, APP, securityContext: {allowPrivilegeEscalation: false, `+power+`}}]`),
			"cannot set `allowPrivilegeEscalation` to false")
	}
	c.expectIn("restricted", c.verdict("restricted", restrictedWith(`capabilities: {drop: [ALL]}`)), "allowPrivilegeEscalation != false")
}

// covers: harden.read-only-root
func readOnlyRoot(c *cluster) {
	const writes = `APP, args: [write, /tmp/a, x, then, echo, cached, then, write, /etc/passwd, x, then, echo, altered]`
	c.launch("read-only", `volumes: [{name: tmp, emptyDir: {}}], containers: [{name: unset, `+writes+`},
  {name: locked, `+writes+`, securityContext: {readOnlyRootFilesystem: true}, volumeMounts: [{name: tmp, mountPath: /tmp}]}]`)
	c.expectIn("by default", c.outputOf("read-only", "unset"), "cached\naltered\n")
	c.expectIn("in a volume", c.outputOf("read-only", "locked"), "cached\n")
	c.expectIn("in the image", c.outputOf("read-only", "locked"), "/etc/passwd: read-only file system")
	c.expectIn("restricted", c.verdict("restricted", restrictedWith(`allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}`)), "admitted")
}

// covers: harden.capabilities
func droppedCapabilities(c *cluster) {
	const looks = `APP, args: [cat, /proc/self/status, /proc/self/mounts]`
	c.launch("capabilities", `securityContext: {seccompProfile: {type: RuntimeDefault}}, containers: [{name: unset, `+looks+`},
  {name: none, `+looks+`, securityContext: {capabilities: {drop: [ALL]}}},
  {name: one, `+looks+`, securityContext: {capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}}},
  {name: privileged, `+looks+`, securityContext: {privileged: true}}]`)
	for container, wants := range map[string][]string{
		"unset": {"CapEff:\t00000000a80425fb", "/sys sysfs ro"}, "none": {"CapEff:\t0000000000000000"}, "one": {"CapEff:\t0000000000000400"},
		"privileged": {"CapEff:\t000001ff", "Seccomp:\t0", "/sys sysfs rw"},
	} {
		for _, want := range wants {
			c.expectIn(container, c.outputOf("capabilities", container), want)
		}
	}
	for _, trial := range [][3]string{
		{"restricted", "capabilities: {drop: [ALL], add: [NET_BIND_SERVICE]}, allowPrivilegeEscalation: false", "admitted"},
		{"restricted", "capabilities: {drop: [ALL], add: [CHOWN]}, allowPrivilegeEscalation: false", "unrestricted capabilities"},
		{"baseline", "capabilities: {add: [CHOWN]}", "admitted"},
		{"baseline", "capabilities: {add: [NET_ADMIN]}", "non-default capabilities"},
		{"baseline", "privileged: true", "privileged"},
	} {
		c.expectIn(trial[0]+" with "+trial[1], c.verdict(trial[0], restrictedWith(trial[1])), trial[2])
	}
}

// covers: harden.host-access
func hostAccess(c *cluster) {
	dir := c.t.TempDir()
	c.check(os.WriteFile(filepath.Join(dir, "key"), []byte("the node's own"), 0o600))
	c.launch("witness", `containers: [{name: a, APP, readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}}]`)
	witness := c.awaitPod("witness", "ready", ready)
	spec := fmt.Sprintf(`hostNetwork: true, volumes: [{name: host, hostPath: {path: %q}}], containers: [{name: a, APP, volumeMounts: [{name: host, mountPath: /host}],
  args: [cat, /host/key, then, readlink, /proc/self/ns/net, then, get, "http://%s:8080/hostname"]}]`, dir, witness.Status.PodIP)
	c.launch("on-host", spec)
	c.expectIn("output", c.outputOf("on-host", "a"), "the node's own"+must(os.Readlink("/proc/thread-self/ns/net"))+"\nwitness\n")
	c.awaitPod("on-host", "at the node's address", func(pod *corev1.Pod) bool { return pod.Status.PodIP == pod.Status.HostIP })
	c.expectIn("baseline", c.verdict("baseline", spec), "hostNetwork=true")
	c.expectIn("baseline", c.verdict("baseline", spec), "hostPath volumes")
}
