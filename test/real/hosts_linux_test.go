package real

import (
	"os/exec"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/testhost"
)

func (c *cluster) shell(script string) string {
	c.t.Helper()
	output, err := exec.Command("sh", "-ec", script).CombinedOutput()
	if err != nil {
		c.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func TestAnAdministratorCanSaveAndRestoreTheFirewall(t *testing.T) {
	testhost.Needs(t, "nft", "iptables-nft")
	c, saved := newCluster(t), t.TempDir()+"/saved"
	t.Cleanup(func() { _ = exec.Command("nft", "delete table ip filter").Run() })
	c.shell("iptables-nft -N DOCKER-USER; iptables-nft -A FORWARD -j DOCKER-USER; iptables-nft -P FORWARD DROP")
	c.up()
	c.run("image", "load", testhost.Archive(t, appImage))
	c.start(server("a", "web", "", 8080, ""), server("b", "client", "", 8080, ""))
	c.apply(networkPolicy("web", "podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {}}, {ipBlock: {cidr: 10.0.0.0/8}}], ports: [{port: http}]}]"))
	c.service("web", webPorts)
	c.service("sticky", webPorts+", type: LoadBalancer, sessionAffinity: ClientIP, externalTrafficPolicy: Local, loadBalancerSourceRanges: [10.0.0.0/8]")
	c.sees("b", "get http://web then get http://sticky", "a")

	c.shell("iptables-nft-save >" + saved + "; iptables-nft-restore <" + saved)
	c.shell("echo flush ruleset >" + saved + "; nft list ruleset | sed '/^table ip filter/,/^}/d' >>" + saved + "; iptables-nft-save >" + saved + ".2")
	c.shell("nft -f " + saved + "; iptables-nft-restore <" + saved + ".2")
	c.service("later", webPorts)
	c.sees("b", "get http://web then get http://sticky then get http://later", "a")
	if c.run("down"); strings.Contains(c.shell("iptables-nft -S"), "proa") {
		t.Errorf("it has left:\n%s", c.shell("iptables-nft -S"))
	}
}

func TestALaterStartWithLessLeavesNothingStale(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	if output, err := c.try("up", "--detach", "--node-ip", "198.51.100.7"); err == nil || !strings.Contains(output, "not an address of this machine") {
		t.Errorf("with another's address: %v: %s", err, output)
	}
	c.up("--nodes", "2")
	c.run("image", "load", testhost.Archive(t, appImage))
	c.start(server("a", "web", "node-2", 8080, ""))
	c.apply(ingress("web", "", rules("", "Prefix / web")))
	c.addressOf("web")
	c.signal(syscall.SIGTERM)
	if banner := c.up("--disable", "dns,router"); !strings.Contains(banner, "node: node-2") {
		t.Errorf("it says:\n%s", banner)
	}
	ctx, all := t.Context(), metav1.ListOptions{}
	for what, count := range map[string]int{
		"Pods":           len(must(c.CoreV1().Pods("").List(ctx, all)).Items),
		"Services":       len(must(c.CoreV1().Services("kube-system").List(ctx, all)).Items),
		"EndpointSlices": len(must(c.DiscoveryV1().EndpointSlices("kube-system").List(ctx, all)).Items),
		"IngressClasses": len(must(c.NetworkingV1().IngressClasses().List(ctx, all)).Items),
		"addresses":      len(must(c.NetworkingV1().Ingresses("default").List(ctx, all)).Items[0].Status.LoadBalancer.Ingress),
	} {
		if count > 0 {
			t.Errorf("%d %s are left", count, what)
		}
	}
}
