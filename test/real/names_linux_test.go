package real

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/testhost"
)

// resolver stands for the world's DNS, in which only example.test has names.
type resolver struct {
	mu    sync.Mutex
	asked []string
}

func startResolver(t *testing.T, address string) *resolver {
	r, socket := &resolver{}, must(net.ListenPacket("udp", address+":53"))
	t.Cleanup(func() { _ = socket.Close() })
	go func() { _ = dns.ActivateAndServe(nil, socket, r) }()
	return r
}

func (r *resolver) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	question, reply := query.Question[0], new(dns.Msg).SetReply(query)
	if reply.RecursionAvailable = true; !strings.HasSuffix(question.Name, ".example.test.") {
		reply.Rcode = dns.RcodeNameError
	} else if question.Qtype == dns.TypeA {
		reply.Answer = []dns.RR{must(dns.NewRR(question.Name + " 60 A 203.0.113.7"))}
	}
	if question.Qtype == dns.TypeA {
		r.mu.Lock()
		r.asked = append(r.asked, question.Name)
		r.mu.Unlock()
	}
	_ = w.WriteMsg(reply)
}

func (r *resolver) questions(prefix string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(slices.DeleteFunc(slices.Clone(r.asked), func(name string) bool { return !strings.HasPrefix(name, prefix) }), " ")
}

func sleeper(name, spec string) string {
	return "apiVersion: v1\nkind: Pod\nmetadata: {name: " + name + "}\nspec: {" + spec + " containers: [{name: app, image: " + appImage + ", args: [sleep]}]}"
}

func (c *cluster) findsNo(pod, name string) {
	c.t.Helper()
	c.until(name+" in "+pod, "true", func() string {
		output, _ := c.exec(pod, "resolve", name)
		return fmt.Sprint(strings.HasSuffix(output, "no such host"))
	})
}

// lookUp is where a Pod made by server tells what a name means to it, with no help from the API.
func lookUp(pod *corev1.Pod, name string) string {
	return "http://" + at(pod.Status.PodIP, 8080) + "/resolve/" + name
}

// resolves allows no second try.
func (c *cluster) resolves(pod *corev1.Pod, name, want string) {
	c.t.Helper()
	if got := fetch(once, lookUp(pod, name)); !strings.HasSuffix(got, want) {
		c.t.Errorf("%s in %s: got %q, want %q", name, pod.Name, got, want)
	}
}

func TestNames(t *testing.T) {
	c := realCluster(t)
	world := startResolver(t, testhost.Address)
	c.start(sleeper("client", ""))
	const zone = ".default.svc.cluster.local"

	// covers: net.dns-names
	t.Run("services", func(t *testing.T) {
		c := c.in(t)
		address := c.service("data", "ports: [{name: sql, port: 5432}]").Spec.ClusterIP
		for _, name := range []string{"data", "data.default", "data.default.svc", "data" + zone + "."} {
			c.sees("client", "resolve "+name, address)
		}
		c.sees("client", "srv _sql._tcp.data.default", "data"+zone+".:5432")
		c.sees("client", "ptr "+address, "data"+zone+".")
		c.findsNo("client", "kube-dns")
		c.sees("client", "resolve kube-dns.kube-system", "10.96.0.10")
	})

	// covers: service.external-name
	t.Run("aliases", func(t *testing.T) {
		c := c.in(t)
		c.service("alias", "type: ExternalName, externalName: db.example.test")
		c.sees("client", "cname alias then resolve alias", "db.example.test. 203.0.113.7")
		c.service("digits", "type: ExternalName, externalName: 203.0.113.7")
		c.findsNo("client", "digits")
	})

	// covers: service.headless service.publish-not-ready net.pod-records stateful.dns
	t.Run("members", func(t *testing.T) {
		c := c.in(t)
		c.service("db", "clusterIP: None, selector: {app: db}, ports: [{name: http, port: 80, targetPort: 8080}]")
		c.service("peers", "clusterIP: None, selector: {app: db}, publishNotReadyAddresses: true")
		c.apply(`apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  replicas: 2
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: app, image: ` + appImage + `, args: [serve], readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 1, failureThreshold: 1, timeoutSeconds: 10}}]}`)
		first, second := c.awaitPod("db-0", "ready", ready).Status.PodIP, c.awaitPod("db-1", "ready", ready).Status.PodIP
		plain := c.start(server("plain", "db", "", 8080, ""))["plain"].Status.PodIP
		c.sees("client", "resolve db", first+" "+second+" "+plain)
		c.sees("client", "get http://db-1.db"+zone+":8080", "db-1")
		c.sees("client", "knock db-1.db:80", "refused")
		c.findsNo("client", "plain.db")

		c.sees("db-1", "get http://localhost:8080/ready/off", "off")
		c.sees("client", "resolve db", first+" "+plain)
		c.findsNo("client", "db-1.db")
		c.awaitPod("db-1", "unready", func(pod *corev1.Pod) bool { return !ready(pod) })
		c.sees("client", "resolve peers", first+" "+second+" "+plain)
	})

	// covers: net.dns-policy net.ndots
	t.Run("policies", func(t *testing.T) {
		c := c.in(t)
		c.start(
			sleeper("nodes", "dnsPolicy: Default,"), sleeper("host", "hostNetwork: true,"), sleeper("both", "hostNetwork: true, dnsPolicy: ClusterFirstWithHostNet,"),
			sleeper("own", "dnsPolicy: None, dnsConfig: {nameservers: ["+testhost.Address+"], searches: [one.test]},"),
			sleeper("many-dots", "dnsConfig: {searches: [one.test]},"), sleeper("one-dot", "dnsConfig: {searches: [one.test], options: [{name: ndots, value: '1'}]},"))
		for pod, inCluster := range map[string]bool{"client": true, "both": true, "nodes": false, "host": false, "own": false} {
			if c.sees(pod, "resolve www.example.test", "203.0.113.7"); inCluster {
				c.sees(pod, "resolve kubernetes", "10.96.0.1")
			} else {
				c.findsNo(pod, "kubernetes.default.svc.cluster.local")
			}
		}
		for _, q := range []struct{ pod, name, want string }{
			{"many-dots", "a.example.test", "a.example.test.one.test. a.example.test."},
			{"many-dots", "b.example.test.", "b.example.test."},
			{"one-dot", "c.example.test", "c.example.test."},
		} {
			// The second answer comes from the cache.
			c.sees(q.pod, "resolve "+q.name+" then resolve "+strings.TrimSuffix(q.name, ".")+".", "203.0.113.7")
			if got := world.questions(q.name[:2]); got != q.want {
				t.Errorf("for %s, the world was asked %q", q.name, got)
			}
		}
	})

	if c.containerd == nil { // which has no supervisor
		t.Run("while Proa is away", func(t *testing.T) { testNamesWhileProaIsAway(c.in(t)) })
	}
}

func testNamesWhileProaIsAway(c *cluster) {
	asker := c.start(server("asker", "asker", "", 8080, ""))["asker"]
	data := c.service("data", "ports: [{name: sql, port: 5432}]").Spec.ClusterIP
	c.underLoad(lookUp(asker, "kubernetes"), "10.96.0.1", func() {
		c.signal(syscall.SIGTERM)
		c.resolves(asker, "data", data)
		c.resolves(asker, "away.example.test", "203.0.113.7")
		c.resolves(asker, "late", "no such host")
		c.up()
	})
	late := c.service("late", "ports: [{port: 80}]").Spec.ClusterIP
	c.sees("asker", "resolve late", late)
	c.until("the journal", "true", func() string {
		return fmt.Sprint(bytes.Contains(must(os.ReadFile(filepath.Join(c.dir, datadir.Network, "dns"))), []byte("\x04late")))
	})
	c.signal(syscall.SIGKILL)
	c.resolves(asker, "late", late)
	c.resolves(asker, "killed.example.test", "203.0.113.7")

	c.up("--disable", "dns")
	c.until("the stand-ins", "0", func() string {
		return fmt.Sprint(len(slices.DeleteFunc(survey(c.t), func(line string) bool { return !strings.Contains(line, "cmdline proa-dns ") })))
	})
}

func TestNamesOnAHostWithSystemdResolved(t *testing.T) {
	testhost.Require(t)
	startResolver(t, "127.0.0.53")
	startResolver(t, testhost.Address)
	replaceFile(t, "/etc/resolv.conf", "nameserver 127.0.0.53\noptions edns0 trust-ad\nsearch .\n")
	c := newCluster(t)
	if banner := c.up(); !strings.Contains(banner, "Warning: Pods with dnsPolicy Default cannot reach a resolver on the host's loopback") {
		t.Errorf("with only a loopback resolver, it says:\n%s", banner)
	}
	c.run("down")

	c.check(errors.Join(os.MkdirAll("/run/systemd/resolve", 0o755), os.WriteFile("/run/systemd/resolve/resolv.conf", []byte("nameserver "+testhost.Address+"\n"), 0o644)))
	t.Cleanup(func() { _, _ = os.RemoveAll("/run/systemd/resolve"), os.Remove("/run/systemd") })
	if banner := c.up(); strings.Contains(banner, "Warning") {
		t.Errorf("it says:\n%s", banner)
	}
	c.run("image", "load", testhost.Archive(t, appImage))
	for name := range c.start(sleeper("usual", ""), sleeper("nodes", "dnsPolicy: Default,")) {
		c.sees(name, "resolve www.example.test", "203.0.113.7")
	}
}
