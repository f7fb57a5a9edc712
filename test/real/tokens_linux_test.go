package real

import (
	"net"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/testhost"
)

const mountedCredentials = "/var/run/secrets/kubernetes.io/serviceaccount/"

// moveHost gives the private host another address, until the test ends.
func (c *cluster) moveHost(to string) {
	eth0 := must(netlink.LinkByName("eth0"))
	move := func(from, to string) {
		c.check(netlink.AddrDel(eth0, must(netlink.ParseAddr(from+"/24"))))
		c.check(netlink.AddrAdd(eth0, must(netlink.ParseAddr(to+"/24"))))
		c.check(netlink.RouteReplace(&netlink.Route{Gw: net.ParseIP("192.0.2.1")}))
	}
	move(testhost.Address, to)
	c.t.Cleanup(func() { move(to, testhost.Address) })
}

func TestCredentialsOutliveARestartAtAnotherAddress(t *testing.T) {
	c := realCluster(t)
	c.apply(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}`)
	c.apply(`{apiVersion: v1, kind: Pod, metadata: {name: app}, spec: {serviceAccountName: app, terminationGracePeriodSeconds: 0,
  securityContext: {runAsUser: 1000}, containers: [{name: app, image: "images.test/app:1"}]}}`)
	c.awaitPod("app", "ready", ready)
	token, authority := must(c.exec("app", "cat", mountedCredentials+"token")), must(c.exec("app", "cat", mountedCredentials+"ca.crt"))

	c.signal(syscall.SIGTERM)
	c.moveHost("192.0.2.77")
	c.up()
	await(c, c.CoreV1().RESTClient(), "pods", "", "on the new address", func(pods []*corev1.Pod) bool {
		return len(pods) == 1 && pods[0].Status.HostIP == "192.0.2.77" && ready(pods[0])
	})

	// The Pod's own files, on the path and under the name that it would use.
	endpoint := must(c.DiscoveryV1().EndpointSlices("default").Get(t.Context(), "kubernetes", metav1.GetOptions{}))
	asPod := must(kubernetes.NewForConfig(&rest.Config{
		Host:        "https://" + (&net.TCPAddr{IP: net.ParseIP(endpoint.Endpoints[0].Addresses[0]), Port: int(*endpoint.Ports[0].Port)}).String(),
		BearerToken: token, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(authority), ServerName: "10.96.0.1"},
	}))
	if _, err := asPod.Discovery().ServerGroups(); err != nil {
		t.Errorf("with the token from before: %v", err)
	}
	c.execUntil("app", func(renewed string) bool { return renewed != token }, "cat", mountedCredentials+"token")
}
