package real

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

var (
	faultCount = flag.Int("faults", 0, "how many faults each fault test makes; 0 is one of each kind")
	faultSeed  = flag.Uint64("fault-seed", 1, "chooses the faults, and the clients' calls")
)

// fault does harm, and returns what ends it.
type fault func(random *rand.Rand) (heal func())

// inflict makes each kind in turn, in a drawn order, and calls mended after each.
func inflict(h *history, kinds map[string]fault, mended func(n int)) {
	random, names := rand.New(rand.NewPCG(*faultSeed, 0)), slices.Sorted(maps.Keys(kinds))
	for n := 0; n < max(*faultCount, len(names)) && !h.t.Failed(); n++ {
		if n%len(names) == 0 {
			random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		}
		// Some end before anything has noticed, and some outlast every timeout.
		name, lasts := names[n%len(names)], []time.Duration{50, 300, 300, 1200, 1200, 2500, 6500}[random.IntN(7)]*time.Millisecond
		if len(h.servers) == 1 {
			lasts /= 10
		}
		h.t.Logf("fault %d of seed %d, at %v: %s, for %v", n+1, *faultSeed, time.Since(h.began).Round(time.Millisecond), name, lasts)
		heal := kinds[name](random)
		<-time.After(lasts)
		heal()
		for server := range h.servers {
			h.awaitWrites(server)
		}
		mended(n)
		h.round.Add(1)
	}
}

func (s *site) faults() map[string]fault {
	etcd := []*machine{s.members[0].machine, s.members[1].machine, s.members[2].machine}
	anyServer := func(random *rand.Rand) int {
		if random.IntN(2) == 0 {
			return s.leader("kube-controller-manager")
		}
		return random.IntN(3)
	}
	anyMember := func(random *rand.Rand) *member {
		if random.IntN(2) == 0 {
			return s.etcdLeader()
		}
		return s.members[random.IntN(3)]
	}
	stopServers := func(signal syscall.Signal, chosen ...int) func() {
		for _, i := range chosen {
			s.servers[i].signal(signal)
		}
		return func() {
			for _, i := range chosen {
				s.startServer(i)
			}
		}
	}
	killMembers := func(chosen ...*member) func() {
		for _, m := range chosen {
			m.kill()
		}
		return func() {
			for _, m := range chosen {
				s.startMember(m)
			}
		}
	}
	pause := func(pid int) func() {
		s.check(syscall.Kill(pid, syscall.SIGSTOP))
		return func() { s.check(syscall.Kill(pid, syscall.SIGCONT)) }
	}
	return map[string]fault{
		"a server is killed":           func(r *rand.Rand) func() { return stopServers(syscall.SIGKILL, anyServer(r)) },
		"a server is restarted":        func(r *rand.Rand) func() { return stopServers(syscall.SIGTERM, anyServer(r)) },
		"all servers are killed":       func(*rand.Rand) func() { return stopServers(syscall.SIGKILL, 0, 1, 2) },
		"a server is paused":           func(r *rand.Rand) func() { return pause(s.servers[anyServer(r)].pid()) },
		"a server is unplugged":        func(r *rand.Rand) func() { return s.unplug(anyServer(r)) },
		"a server is parted from etcd": func(r *rand.Rand) func() { return s.part(s.servers[anyServer(r)].machine, etcd...) },
		"a member is killed":           func(r *rand.Rand) func() { return killMembers(anyMember(r)) },
		"all members are killed":       func(*rand.Rand) func() { return killMembers(s.members...) },
		"a member is paused":           func(r *rand.Rand) func() { return pause(anyMember(r).process.Process.Pid) },
		"a member is parted from the other members": func(r *rand.Rand) func() {
			one := anyMember(r).machine
			return s.part(one, slices.DeleteFunc(slices.Clone(etcd), func(m *machine) bool { return m == one })...)
		},
		"a member is parted from the servers": func(r *rand.Rand) func() {
			return s.part(anyMember(r).machine, s.servers[0].machine, s.servers[1].machine, s.servers[2].machine)
		},
	}
}

// awaitControllers scales a Deployment whose Pods fit nowhere, and waits for it to have them.
func (s *site) awaitControllers(replicas int) {
	s.until("scaling", "<nil>", func() string {
		return fmt.Sprint(s.AppsV1().RESTClient().Patch("application/apply-patch+yaml").Namespace("default").Resource("deployments").Name("scaled").
			Param("fieldManager", "test").Body(fmt.Appendf(nil, `{apiVersion: apps/v1, kind: Deployment, metadata: {name: scaled}, spec: {replicas: %d,
  selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {nodeSelector: {a: b}, containers: [{name: a, image: a}]}}}}`, replicas)).Do(s.t.Context()).Error())
	})
	await(s.cluster, s.AppsV1().RESTClient(), "deployments", "metadata.name=scaled", "the Deployment scaled", func(found []*appsv1.Deployment) bool {
		return len(found) == 1 && found[0].Status.ObservedGeneration == found[0].Generation && int(found[0].Status.Replicas) == replicas
	})
}

func TestThreeServersOutliveFaults(t *testing.T) {
	s := newServers(t, 3*time.Second)
	pods := s.start(server("a", "web", "server0", 8080, ""), server("b", "web", "server1", 8080, ""), server("c", "web", "worker", 8080, ""))
	s.service("web", webPorts)
	apiServers := func() (all string) {
		slice, _ := s.DiscoveryV1().EndpointSlices("default").Get(t.Context(), "kubernetes", metav1.GetOptions{})
		for _, endpoint := range slice.Endpoints {
			all += strings.TrimPrefix(endpoint.Addresses[0], "198.51.100")
		}
		return all
	}
	works := func() {
		s.until("default/kubernetes", ".1.2.3", apiServers)
		for pod := range pods {
			s.sees(pod, often("get http://web"), "a b c")
		}
	}
	works()
	for _, c := range s.servers {
		c.sees("a", "knock kubernetes.default:443", "open") // each reaches the nodes of the others
	}

	// The worker knew only the first server, and that one's own node has no better way to the store.
	heal := s.part(s.servers[0].machine, s.members[0].machine, s.members[1].machine, s.members[2].machine)
	s.until("default/kubernetes", ".2.3", apiServers)
	s.servers[1].start(server("d", "other", "worker", 8080, ""), server("e", "other", "server0", 8080, ""))
	heal()

	var clients []rest.Interface
	for _, c := range s.servers {
		clients = append(clients, c.CoreV1().RESTClient())
	}
	h := record(t, *faultSeed, clients...)
	inflict(h, s.faults(), func(n int) { s.awaitControllers(1 + n%3) })
	h.check()
	works()
	for name, before := range pods {
		if after := s.awaitPod(name, "ready", ready); after.UID != before.UID || after.Status.ContainerStatuses[0].ContainerID != before.Status.ContainerStatuses[0].ContainerID {
			t.Errorf("the Pod %s was disturbed: %+v", name, after.Status)
		}
	}
}

// BenchmarkFailover reports the longest that the loss of the leading server keeps a client of the
// load balancer, and the controllers, from their work.
func BenchmarkFailover(b *testing.B) {
	s := newServers(b, 15*time.Second)
	worst := map[string]time.Duration{}
	for b.Loop() {
		for _, how := range []string{"killed", "unplugged"} {
			s.awaitControllers(1)
			leader, plug := s.leader("kube-controller-manager"), func() {}
			// A client whose connection leads to that very server is the last to be served again.
			s.until("a connection to the leader", "true", func() string {
				s.reach(balancerAddress)
				meters, _ := s.RESTClient().Get().AbsPath("/metrics").DoRaw(b.Context())
				return fmt.Sprint(strings.Contains(string(meters), `leader_election_master_status{name="kube-controller-manager"} 1`))
			})
			<-time.After(rand.N(2 * time.Second))
			began := time.Now()
			if how == "unplugged" {
				plug = s.unplug(leader)
			}
			s.servers[leader].signal(syscall.SIGKILL)
			s.awaitService()
			worst["s/clients-"+how] = max(worst["s/clients-"+how], time.Since(began))
			s.awaitControllers(2)
			worst["s/controllers-"+how] = max(worst["s/controllers-"+how], time.Since(began))
			plug()
			s.startServer(leader)
		}
	}
	for unit, took := range worst {
		b.ReportMetric(took.Seconds(), unit)
	}
}
