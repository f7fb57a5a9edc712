package real

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/testhost"
)

// covers: net.cni
func TestPodsAreLinkedByACNIPlugin(t *testing.T) {
	plugins, configs, leases := testhost.CNIPlugins(t), t.TempDir(), t.TempDir()
	// The plugin leaves these behind.
	replaceFile(t, "/proc/sys/net/ipv4/ip_forward", "1")
	t.Cleanup(func() { _ = netlink.LinkDel(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "bridge0"}}) })
	c, flags := newCluster(t), []string{"--cni-conf-dir", configs, "--cni-bin-dir", plugins}
	if output, err := c.try("up", "--cluster-cidr", "10.96.0.0/12"); err == nil || !strings.Contains(output, "overlap") {
		t.Errorf("with ranges that overlap: %v: %s", err, output)
	}
	if banner := c.up(flags...); !strings.Contains(banner, "not Ready until it has a network plugin") {
		t.Errorf("it says:\n%s", banner)
	}
	c.run("image", "load", testhost.Archive(t, appImage))
	c.apply(server("a", "web", "", 8080, ""))
	c.start(sleeper("installer", "hostNetwork: true, tolerations: [{operator: Exists}],"))
	if node := must(c.CoreV1().Pods("default").Get(t.Context(), "a", metav1.GetOptions{})).Spec.NodeName; node != "" {
		t.Errorf("a Pod was bound to %s, which has no network", node)
	}

	c.check(os.WriteFile(filepath.Join(configs, "10-pods.conflist"), fmt.Appendf(nil, "\ufeff"+`{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "bridge0", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.7.0/24", "dataDir": %q}}]}`, leases), 0o600))
	address := c.awaitPod("a", "ready", ready).Status.PodIP
	c.start(strings.Replace(server("b", "web", "", 8080, ""), "containerPort:", "hostPort: 8099, containerPort:", 1))
	if !strings.HasPrefix(address, "10.244.7.") {
		t.Errorf("the Pod's address is %s", address)
	}
	web := c.service("web", webPorts+", type: NodePort")
	for range 2 {
		c.sees("a", often("get http://web"), "a b")
		c.hostSees("http://"+at(testhost.Address, web.Spec.Ports[0].NodePort), "a b")
		c.hostSees("http://"+at(testhost.Address, 8099), "b")
		c.signal(syscall.SIGTERM)
		if output, err := c.try("up", "--detach"); err == nil || !strings.Contains(output, "were started with --cni-conf-dir") {
			t.Errorf("without the flag: %v: %s", err, output)
		}
		c.up(flags...)
	}

	c.check(c.CoreV1().Pods("default").Delete(t.Context(), "b", metav1.DeleteOptions{}))
	await(c, c.CoreV1().RESTClient(), "pods", "metadata.name=b", "b gone", func(pods []*corev1.Pod) bool { return len(pods) == 0 })
	leased := func() []string { return must(filepath.Glob(leases + "/pods/10.*")) }
	if before := leased(); len(before) != 1 {
		t.Errorf("with one Pod, the leases are %v", before)
	}
	if c.run("down"); len(leased()) != 0 {
		t.Errorf("after down, the leases are %v", leased())
	}
}
