package real

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/testhost"
)

// machine is a network namespace. The nil machine is the test host.
type machine struct{ namespace netns.NsHandle }

func (m *machine) do(work func() error) error {
	if m == nil {
		return work()
	}
	return testhost.Within(m.namespace, work)
}

func raise(name, cidr string) error {
	link := must(netlink.LinkByName(name))
	if cidr == "" {
		return errors.Join(netlink.LinkSetMaster(link, must(netlink.LinkByName("lan"))), netlink.LinkSetUp(link))
	}
	return errors.Join(netlink.LinkSetUp(link), netlink.AddrAdd(link, must(netlink.ParseAddr(cidr))))
}

// newMachine returns one whose eth0 leads to a link of another. That link gets the address of the
// new machine's default route, or with none joins the bridge lan, whose address ends in 254.
func newMachine(t testing.TB, beside *machine, link, routerCIDR, ownCIDR string) *machine {
	namespace, err := testhost.NewNamespace()
	m, pair := &machine{namespace}, netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name, pair.PeerName, pair.PeerNamespace = link, "eth0", netlink.NsFd(m.namespace)
	router, _, _ := net.ParseCIDR(routerCIDR)
	if router == nil {
		router = must(netlink.ParseAddr(ownCIDR)).IP.To4()
		router[3] = 254
	}
	err = errors.Join(err,
		beside.do(func() error { return errors.Join(netlink.LinkAdd(pair), raise(link, routerCIDR)) }),
		m.do(func() error {
			return errors.Join(netlink.LinkSetUp(must(netlink.LinkByName("lo"))), raise("eth0", ownCIDR), netlink.RouteAdd(&netlink.Route{Gw: router}))
		}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = beside.do(func() error { return netlink.LinkDel(pair) }), m.namespace.Close() })
	return m
}

const serverAddress = "198.51.100.1"

// newSite returns a machine that shares a link with the test host, and one behind a router that knows no Pod.
func newSite(t *testing.T) (near, far *machine) {
	router := newMachine(t, nil, "site", serverAddress+"/24", "198.51.100.253/24")
	err := router.do(func() error {
		uplink := must(netlink.LinkByName("eth0"))
		return errors.Join(
			netlink.AddrDel(uplink, must(netlink.ParseAddr("198.51.100.253/24"))),
			netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "lan"}}), raise("lan", "198.51.100.254/24"), raise("eth0", ""),
			os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0))
	})
	if err := errors.Join(err, netlink.RouteAdd(&netlink.Route{Dst: must(netlink.ParseIPNet("203.0.113.0/24")), Gw: net.ParseIP("198.51.100.254")})); err != nil {
		t.Fatal(err)
	}
	return newMachine(t, router, "near", "", "198.51.100.2/24"), newMachine(t, router, "far", "203.0.113.1/24", "203.0.113.2/24")
}

func TestMachinesJoinAndLeave(t *testing.T) {
	testhost.Require(t)
	nearby, distant := newSite(t)
	c, near, far := newCluster(t), newCluster(t), newCluster(t)
	near.machine, far.machine = nearby, distant
	flags := []string{"server", "--detach", "--node-ip", serverAddress, "--tls-san", "api.example.test", "--cluster-domain", "site.test"}
	c.run(flags...)
	c.connect()
	token, url := strings.TrimSpace(c.run("token", "create")), "https://"+serverAddress+":6443"
	join := func(name, token string) []string {
		return []string{"node", "--detach", "--server", url, "--node-name", name, "--token", token}
	}

	t.Run("refusals", func(t *testing.T) {
		flip := func(i int) string {
			return token[:i] + map[bool]string{true: "1", false: "0"}[token[i] == '0'] + token[i+1:]
		}
		for wrong, want := range map[string]string{flip(10): "refused the token", flip(len(token) - 2): "is not the cluster that the token is for", "hello": "token"} {
			if output, err := near.try(join("near", wrong)...); err == nil || !strings.Contains(output, want) || strings.Count(output, "\n") != 1 {
				t.Errorf("want %q, got %v: %s", want, err, output)
			}
		}
		if output, err := near.try(join("testhost", token)...); err == nil || !strings.Contains(output, "has a Ready node named testhost") {
			t.Errorf("a name in use: %v: %s", err, output)
		}
	})

	archive := testhost.Archive(t, appImage)
	near.run(join("near", token)...)
	far.run(join("far", token)...)
	for _, each := range []*cluster{c, near, far} {
		each.run("image", "load", archive)
	}
	big := strings.Repeat("x", 20000)
	pods := c.start(server("a", "web", "testhost", 8080, ""), server("b", "web", "near", 8080, ""),
		strings.Replace(server("c", "web", "far", 8080, ""), "args:", "env: [{name: BIG, value: "+big+"}], args:", 1))
	web := c.service("web", webPorts+", type: LoadBalancer")

	t.Run("traffic", func(t *testing.T) {
		c := c.in(t)
		for from, pod := range pods {
			for _, to := range pods {
				c.sees(from, "get http://"+at(to.Status.PodIP, 8080)+"/clientip", pod.Status.PodIP)
			}
			c.sees(from, often("get http://web.default.svc.site.test"), "a b c")
			c.sees(from, "knock kubernetes.default:443", "open")
			c.sees(from, "cat /sys/class/net/eth0/mtu", "1450")
			c.sees(from, "get http://"+at(pods["c"].Status.PodIP, 8080)+"/env/BIG", big)
		}
		for pod, want := range map[string]string{"b": "veth", "c": "vxlan"} {
			if way := must(netlink.LinkByIndex(must(netlink.RouteGet(net.ParseIP(pods[pod].Status.PodIP)))[0].LinkIndex)); way.Type() != want {
				t.Errorf("the way to %s is a %s", pod, way.Type())
			}
		}
		for _, node := range []string{"testhost", "near", "far"} {
			c.hostSees("http://"+at(c.nodeAddress(node), web.Spec.Ports[0].NodePort), "a b c")
			c.hostSees("http://"+c.nodeAddress(node), "a b c")
		}
	})

	t.Run("guards", func(t *testing.T) {
		c := c.in(t)
		trusting := &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}
		if got := fetch(trusting, "https://203.0.113.2:10250/pods"); got != "401 Unauthorized" {
			t.Errorf("a stranger asked a node and got %s", got)
		}
		conn := must(tls.Dial("tcp", serverAddress+":6443", &tls.Config{InsecureSkipVerify: true}))
		c.check(errors.Join(conn.ConnectionState().PeerCertificates[0].VerifyHostname("api.example.test"), conn.Close()))
		if mode := must(os.Stat(filepath.Join(far.dir, datadir.Credential))).Mode(); mode != 0o600 {
			t.Errorf("the node's credential has the mode %v", mode)
		}
	})

	t.Run("policy for names", func(t *testing.T) {
		c := c.in(t)
		c.apply(networkPolicy("dns", `podSelector: {}, policyTypes: [Egress], egress: [{ports: [{port: 53, protocol: UDP}],
  to: [{namespaceSelector: {}, podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]`))
		for pod := range pods {
			c.sees(pod, "knock 10.96.0.10:53", "silent")
			c.sees(pod, "resolve web", web.Spec.ClusterIP)
		}
		c.check(c.NetworkingV1().NetworkPolicies("default").Delete(t.Context(), "dns", metav1.DeleteOptions{}))

		endpoint := must(c.DiscoveryV1().EndpointSlices("kube-system").Get(t.Context(), "kube-dns", metav1.GetOptions{})).Endpoints[0].Addresses[0]
		bothWays := "knock 10.96.0.10:53 then knock " + at(endpoint, 10553)
		c.sees("b", bothWays, "open")
		c.apply(strings.Replace(networkPolicy("dns", "podSelector: {}, policyTypes: [Ingress]"), "{name: dns}", "{name: dns, namespace: kube-system}", 1))
		c.sees("b", bothWays, "silent")
		c.check(c.NetworkingV1().NetworkPolicies("kube-system").Delete(t.Context(), "dns", metav1.DeleteOptions{}))
		for pod := range pods {
			c.sees(pod, bothWays, "open")
		}
	})

	t.Run("restarts", func(t *testing.T) {
		c := c.in(t)
		c.run("token", "delete", token)
		far.in(t).signal(syscall.SIGTERM)
		c.signal(syscall.SIGKILL)
		c.hostSees("http://"+web.Spec.ClusterIP, "a b c")
		for _, pod := range pods {
			c.resolves(pod, "web", web.Spec.ClusterIP)
		}
		// One node is killed too, and comes back while no server answers.
		near.in(t).signal(syscall.SIGKILL)
		c.underLoad(lookUp(pods["b"], "web"), web.Spec.ClusterIP, func() {
			back := near.command("node", "--detach")
			c.check(nearby.do(back.Start))
			c.resolves(pods["b"], "web", web.Spec.ClusterIP)
			c.run(flags...)
			c.check(back.Wait())
		})
		late := c.service("late", webPorts).Spec.ClusterIP
		far.in(t).run("node", "--detach")
		for pod := range pods {
			c.sees(pod, "resolve late", late)
		}
		c.start(server("d", "web", "near", 8080, ""))
		c.sees("c", often("get http://web"), "a b c d")
	})

	t.Run("removal", func(t *testing.T) {
		c := c.in(t)
		c.check(c.CoreV1().Pods("default").Delete(t.Context(), "c", metav1.DeleteOptions{}))
		await(c, c.CoreV1().RESTClient(), "pods", "metadata.name=c", "c gone", func(pods []*corev1.Pod) bool { return len(pods) == 0 })
		far.in(t).run("down", "--purge")
		c.check(c.CoreV1().Nodes().Delete(t.Context(), "far", metav1.DeleteOptions{}))
		c.until("the way to its Pods", "192.0.2.1", func() string { return must(netlink.RouteGet(net.ParseIP(pods["c"].Status.PodIP)))[0].Gw.String() })
		c.check(distant.do(func() error {
			links, routes, tables := must(netlink.LinkList()), must(netlink.RouteList(nil, netlink.FAMILY_V4)), must(new(nftables.Conn).ListTables())
			if len(links) != 2 || len(routes) != 2 || len(tables) != 0 {
				return fmt.Errorf("the machine is left with %v, %v and %v", links, routes, tables)
			}
			return nil
		}))
	})
}
