package real

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/testhost"
)

// network is three nodes with two families. a and b, of the app web, are on the first two, and
// the client c on the third.
type network struct {
	*cluster
	pods map[string]*corev1.Pod
}

const webPorts = "selector: {app: web}, ports: [{name: http, port: 80, targetPort: http}]"

func TestThreeNodesMakeOneNetwork(t *testing.T) {
	testhost.Require(t)
	const forwarding = "/proc/sys/net/ipv6/conf/all/forwarding"
	if _, err := os.Stat("/proc/sys/net/ipv6/conf/all/force_forwarding"); err != nil { // before Linux 6.17
		replaceFile(t, forwarding, "1")
	}
	c := newCluster(t)
	flags := []string{"--nodes", "3", "--cluster-cidr", "10.244.0.0/16,fd00:10:244::/56", "--service-cluster-ip-range", "10.96.0.0/16,fd00:10:96::/112"}
	c.up(flags...)
	c.run("image", "load", testhost.Archive(t, appImage, "images.test/app:2"))
	pods := c.start(server("a", "web", "node-1", 8001, ""), server("b", "web", "node-2", 8002, ""), server("c", "client", "node-3", 8080, ""))
	for _, part := range []struct {
		name string
		test func(network)
	}{
		{"flat", network.isFlat}, {"cluster addresses", network.servesClusterAddresses}, {"node ports", network.servesNodePorts},
		{"load balancers", network.servesLoadBalancers}, {"nearby", network.keepsTrafficNear}, {"affinity", network.keepsAffinity},
		{"policy", network.enforcesPolicy}, {"rolling update", network.rollsWithoutLoss}, {"restart", network.worksWhileProaIsAway},
	} {
		t.Run(part.name, func(t *testing.T) { part.test(network{c.in(t), pods}) })
	}
}

func replaceFile(t *testing.T, path, text string) {
	old := must(os.ReadFile(path))
	t.Cleanup(func() { _ = os.WriteFile(path, old, 0) })
	if err := os.WriteFile(path, []byte(text), 0); err != nil {
		t.Fatal(err)
	}
}

func (n network) ip(pod string, family int) string { return n.pods[pod].Status.PodIPs[family].IP }

func at(host string, port int32) string { return net.JoinHostPort(host, fmt.Sprint(port)) }

// knock is the app's command of that name, from this host.
func knock(address string) string {
	conn, err := net.DialTimeout("tcp", address, 300*time.Millisecond)
	if err == nil {
		_ = conn.Close()
		return "open"
	} else if os.IsTimeout(err) {
		return "silent"
	}
	return "refused"
}

func (c *cluster) hostKnocks(address, want string) {
	c.t.Helper()
	c.until("knocking at "+address, want, func() string { return knock(address) })
}

// covers: net.flat-network
func (n network) isFlat() {
	for family := range 2 {
		for _, from := range []string{"a", "b", "c"} {
			n.sees(from, "get http://"+at(n.ip("b", family), 8002)+"/clientip", n.ip(from, family))
		}
		n.hostSees("http://"+at(n.ip("a", family), 8001), "a")
	}
	if logs := n.logs("b", corev1.PodLogOptions{}); logs != "listening on 8002\n" {
		n.t.Errorf("its logs are %q", logs)
	}
	n.sees("c", "knock kubernetes.default:443", "open")
}

// covers: service.virtual-ip service.target-port service.cluster-ip-reach service.endpoint-slices
func (n network) servesClusterAddresses() {
	web := n.service("web", webPorts+", ipFamilyPolicy: RequireDualStack")
	n.sees("c", "resolve web", strings.Join(web.Spec.ClusterIPs, " "))
	for family, address := range web.Spec.ClusterIPs {
		for _, from := range []string{"a", "b", "c"} {
			n.sees(from, often("get http://"+at(address, 80)), "a b")
		}
		n.sees("c", often("get http://"+at(address, 80)+"/clientip"), n.ip("c", family))
		n.hostSees("http://"+at(address, 80), "a b")
	}
	stranger := newMachine(n.t, nil, "stranger", "198.51.100.1/24", "198.51.100.2/24")
	n.check(stranger.do(func() error {
		for _, address := range []string{at(web.Spec.ClusterIP, 80), at(n.ip("a", 0), 8001), at(n.nodeAddress("node-1"), 10250)} {
			if got := knock(address); got == "open" {
				return fmt.Errorf("another machine reached %s", address)
			}
		}
		return nil
	}))

	n.sees("b", "get http://localhost:8002/ready/off", "off")
	n.sees("c", often("get http://"+web.Spec.ClusterIP), "a")
	n.sees("b", "get http://localhost:8002/ready/on", "on")
	n.sees("c", often("get http://"+web.Spec.ClusterIP), "a b")

	if n.service("same-number", "selector: {app: client}, ports: [{port: 8080}]").Spec.Ports[0].TargetPort.IntVal != 8080 {
		n.t.Error("the target port is not the Service's")
	}
	n.sees("a", "get http://same-number:8080", "c")
	n.service("same-number", "selector: {app: client}, ports: [{port: 8080, targetPort: 8081}]")
	n.sees("a", "knock same-number:8080", "refused")

	n.service("by-hand", "ports: [{port: 80}]")
	n.sees("a", "knock by-hand:80", "refused")
	n.apply(`apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: by-hand, labels: {kubernetes.io/service-name: by-hand}}
addressType: IPv4
ports: [{name: "", port: 8002}]
endpoints: [{addresses: [` + n.ip("b", 0) + `]}]`)
	n.sees("a", "get http://by-hand", "b")

	outside := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "outside"}, Spec: corev1.ServiceSpec{ClusterIP: "10.95.0.1", Ports: web.Spec.Ports}}
	if _, err := n.CoreV1().Services("default").Create(n.t.Context(), outside, metav1.CreateOptions{}); !apierrors.IsInvalid(err) {
		n.t.Errorf("an address outside the range: %v", err)
	}
}

// covers: service.node-port net.external-traffic-local
func (n network) servesNodePorts() {
	port := n.service("ports", webPorts+", type: NodePort").Spec.Ports[0].NodePort
	if port < 30086 {
		n.t.Errorf("the port %d was drawn from the lower band", port)
	}
	for _, taken := range []int32{port, 29999} {
		second := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "second"}, Spec: corev1.ServiceSpec{Type: "NodePort", Ports: []corev1.ServicePort{{Port: 80, NodePort: taken}}}}
		if _, err := n.CoreV1().Services("default").Create(n.t.Context(), second, metav1.CreateOptions{}); !apierrors.IsInvalid(err) {
			n.t.Errorf("the node port %d: %v", taken, err)
		}
	}
	first, third := n.nodeAddress("node-1"), n.nodeAddress("node-3")
	for _, address := range []string{first, third, testhost.Address} {
		n.hostSees("http://"+at(address, port), "a b")
		n.sees("a", often("get http://"+at(address, port)), "a b")
	}
	n.hostSees("http://"+at(third, port)+"/clientip", gatewayOf(n.ip("c", 0)))

	health := n.service("ports", webPorts+", type: LoadBalancer, externalTrafficPolicy: Local").Spec.HealthCheckNodePort
	n.hostSees("http://"+at(first, port), "a")
	n.hostSees("http://"+at(first, port)+"/clientip", gatewayOf(first))
	n.hostKnocks(at(third, port), "silent")
	n.until("the health of the first node", "true", func() string {
		return fmt.Sprint(strings.Contains(fetch(once, "http://"+at(first, health)+"/healthz"), `"localEndpoints":1`))
	})
	n.hostSees("http://"+at(third, health)+"/healthz", "503 Service Unavailable")
}

func gatewayOf(address string) string {
	return netip.PrefixFrom(netip.MustParseAddr(address), 24).Masked().Addr().Next().String()
}

// covers: service.load-balancer
func (n network) servesLoadBalancers() {
	balanced := n.service("balanced", webPorts+", type: LoadBalancer, allocateLoadBalancerNodePorts: false, ipFamilyPolicy: RequireDualStack")
	if points := balanced.Status.LoadBalancer.Ingress; len(points) != 2 || balanced.Spec.Ports[0].NodePort != 0 {
		n.t.Fatalf("its addresses are %v, and its ports %v", points, balanced.Spec.Ports)
	}
	for _, point := range balanced.Status.LoadBalancer.Ingress {
		n.hostSees("http://"+at(point.IP, 80), "a b")
		n.sees("a", often("get http://"+at(point.IP, 80)), "a b")
	}
	n.sees("c", often("get http://"+balanced.Spec.ClusterIP), "a b")
}

// covers: net.internal-traffic-local
func (n network) keepsTrafficNear() {
	n.service("local", webPorts+", internalTrafficPolicy: Local")
	n.service("near", webPorts+", trafficDistribution: PreferSameNode")
	for _, name := range []string{"a", "b"} {
		n.sees(name, often("get http://local"), name)
		n.sees(name, often("get http://near"), name)
	}
	n.sees("c", "knock "+at(n.service("local", webPorts+", internalTrafficPolicy: Local").Spec.ClusterIP, 80), "silent")
	n.sees("c", often("get http://near"), "a b")
}

// covers: service.session-affinity
func (n network) keepsAffinity() {
	sticky := n.service("sticky", webPorts+", sessionAffinity: ClientIP")
	if seconds := *sticky.Spec.SessionAffinityConfig.ClientIP.TimeoutSeconds; seconds != 10800 {
		n.t.Errorf("it lasts %d s", seconds)
	}
	n.execUntil("c", func(output string) bool { return len(distinct(output)) == 1 }, strings.Fields(often("get http://sticky"))...)

	// Each pause outlasts this affinity, so that sooner or later the other endpoint is chosen.
	n.service("sticky", webPorts+", sessionAffinity: ClientIP, sessionAffinityConfig: {clientIP: {timeoutSeconds: 1}}")
	var seen string
	n.until("a client that pauses", "a b", func() string {
		seen += " " + must(n.exec("c", strings.Fields("sleep 1100ms then get http://sticky")...))
		return distinct(seen)
	})
}

func networkPolicy(name, spec string) string {
	return fmt.Sprintf("apiVersion: networking.k8s.io/v1\nkind: NetworkPolicy\nmetadata: {name: %s}\nspec: {%s}", name, spec)
}

// covers: policy.default-deny policy.enforcement
func (n network) enforcesPolicy() {
	web := n.service("web", webPorts+", ipFamilyPolicy: RequireDualStack")
	port := n.service("ports", webPorts+", type: NodePort").Spec.Ports[0].NodePort
	n.apply(networkPolicy("deny", "podSelector: {}, policyTypes: [Ingress]"))
	n.sees("c", "knock "+at(n.ip("a", 0), 8001)+" then knock "+at(n.ip("b", 0), 8002), "silent")
	if got, _ := n.exec("c", "knock", at(testhost.Address, port)); got != "silent" {
		n.t.Errorf("by way of the host's node port, a Pod found an isolated one %s", got)
	}
	n.apply(networkPolicy("deny", "podSelector: {}, policyTypes: [Ingress, Egress]"))
	for family := range 2 {
		n.sees("c", "knock "+at(n.ip("a", family), 8001), "silent")
	}
	n.sees("c", "knock 10.96.0.10:53", "silent")
	n.hostSees("http://"+at(n.ip("a", 0), 8001), "a")

	// Its very first packet meets the policy, though b lets anyone in.
	n.apply(networkPolicy("b", "podSelector: {matchLabels: {app: web}}, ingress: [{ports: [{port: 8000, endPort: 8002}]}]"))
	n.apply(`apiVersion: v1
kind: Pod
metadata: {name: hasty}
spec: {nodeName: node-3, restartPolicy: Never, containers: [{name: app, image: ` + appImage + `, args: [knock, "` + at(n.ip("b", 0), 8002) + `"]}]}`)
	n.awaitPod("hasty", "done", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	if logs := n.logs("hasty", corev1.PodLogOptions{}); logs != "silent\n" {
		n.t.Errorf("a new Pod found b %s", logs)
	}

	n.apply(networkPolicy("dns", `podSelector: {}, egress: [{ports: [{port: 53, protocol: UDP}, {port: 53}],
  to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]`))
	n.sees("c", "resolve web", strings.Join(web.Spec.ClusterIPs, " "))
	n.sees("c", "knock "+at(web.Spec.ClusterIP, 80), "silent")
	n.apply(networkPolicy("c", "podSelector: {matchLabels: {app: client}}, egress: [{to: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: http}]}]"))
	n.sees("c", often("get http://web"), "a b")
	n.sees("a", "knock "+at(n.ip("b", 0), 8002), "silent")

	n.check(n.NetworkingV1().NetworkPolicies("default").DeleteCollection(n.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	n.sees("a", "knock "+at(n.ip("b", 0), 8002), "open")
}

// underLoad has several clients ask all the time that some work takes. Each answer must begin as wanted.
func (c *cluster) underLoad(url, want string, work func()) {
	c.t.Helper()
	var done atomic.Bool
	var asked atomic.Int64
	var clients sync.WaitGroup
	defer clients.Wait()
	defer done.Store(true)
	for range 4 {
		clients.Go(func() {
			for pace := time.Tick(4 * time.Millisecond); !done.Load(); <-pace {
				if answer := fetch(once, url); !strings.HasPrefix(answer, want) {
					c.t.Errorf("request %d got %s", asked.Load(), answer)
					return
				}
				asked.Add(1)
			}
		})
	}
	work()
	c.t.Logf("%d requests to %s", asked.Load(), url)
}

func (n network) rollsWithoutLoss() {
	roll := func(image string) {
		n.apply(`apiVersion: apps/v1
kind: Deployment
metadata: {name: rolling}
spec:
  replicas: 4
  selector: {matchLabels: {app: rolling}}
  template:
    metadata: {labels: {app: rolling}}
    spec:
      containers:
      - {name: app, image: ` + image + `, args: [serve], readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1, timeoutSeconds: 10},
         lifecycle: {preStop: {sleep: {seconds: ` + fmt.Sprint(testhost.Patience(2*time.Second).Seconds()) + `}}}}`)
		await(n.cluster, n.AppsV1().RESTClient(), "deployments", "metadata.name=rolling", "the end of the rollout", func(found []*appsv1.Deployment) bool {
			status := found[0].Status
			return status.ObservedGeneration == found[0].Generation && status.UpdatedReplicas == 4 && status.AvailableReplicas == 4 && status.Replicas == 4 &&
				ptr.Deref(status.TerminatingReplicas, 0) == 0
		})
	}
	roll(appImage)
	service := n.service("rolling", "selector: {app: rolling}, ports: [{port: 80, targetPort: 8080}], type: LoadBalancer")
	balancer, nodePort := "http://"+service.Status.LoadBalancer.Ingress[0].IP, "http://"+at(n.nodeAddress("node-2"), service.Spec.Ports[0].NodePort)
	for _, url := range []string{balancer, nodePort} {
		n.until(url, "rolling", func() string { return fetch(once, url)[:7] })
	}
	n.underLoad(balancer, "rolling-", func() { n.underLoad(nodePort, "rolling-", func() { roll("images.test/app:2") }) })
}

// covers: plane.service-proxy net.proxy-modes
func (n network) worksWhileProaIsAway() {
	web := n.service("web", webPorts+", type: NodePort, ipFamilyPolicy: RequireDualStack")
	url := "http://" + at(n.nodeAddress("node-3"), web.Spec.Ports[0].NodePort)
	n.hostSees(url, "a b")
	n.underLoad(url+"/clientip", "10.244.", func() {
		n.signal(syscall.SIGKILL)
		n.hostSees(url, "a b")
		n.resolves(n.pods["c"], "kubernetes", "10.96.0.1")
		n.up("--nodes", "3")
		n.sees("c", often("get http://web"), "a b")
	})
	if after := n.awaitPod("a", "ready", ready); after.Status.ContainerStatuses[0].ContainerID != n.pods["a"].Status.ContainerStatuses[0].ContainerID {
		n.t.Error("a container was started again")
	}
}

func TestTwoClustersOfSeveralNodesShareAHost(t *testing.T) {
	testhost.Require(t)
	before := survey(t)
	var clusters []*cluster
	var urls []string
	for i, nodes := range []string{"2", "1"} {
		c := newCluster(t)
		c.up("--nodes", nodes)
		c.run("image", "load", testhost.Archive(t, appImage))
		c.start(server(fmt.Sprint("in-", i), "web", "", 8080, ""))
		clusters, urls = append(clusters, c), append(urls, "http://"+c.service("web", webPorts+", type: LoadBalancer").Status.LoadBalancer.Ingress[0].IP)
	}
	for i, c := range clusters {
		name := fmt.Sprint("in-", i)
		c.sees(name, "get http://web", name)
		c.hostSees(urls[i], name)
		c.sees(name, "get "+urls[1-i], fmt.Sprint("in-", 1-i))
	}
	for _, c := range clusters {
		c.run("down", "--purge")
	}
	if diff := cmp.Diff(before, survey(t)); diff != "" {
		t.Error(diff)
	}
}
