package policy_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/network/policy"
	"github.com/proa-project/proa/internal/object"
)

var seeds = flag.Uint64("seeds", 3, "how many histories of policies to generate")

// At each step of a history a policy, label or Pod comes or goes, or a node restarts.
func TestPacketsGoWhereDecideSays(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			s := newSurvey(t, seed)
			outcomes := map[bool]int{}
			for range 40 {
				s.change()
				s.compare(outcomes)
			}
			if t.Log(outcomes); min(outcomes[true], outcomes[false]) < 1000 {
				t.Error("the history proves too little")
			}
		})
	}
}

// survey sends bare packets from everywhere to everywhere, and sees which arrive. That waits
// for no timeout, and works for SCTP in a kernel that has no sockets for it.
type survey struct {
	*world
	*rand.Rand
	stations []*station
	arrived  chan uint32
	sent     uint32
}

type station struct {
	*place
	// node is empty outside the cluster.
	node    string
	pod     *corev1.Pod
	sockets map[way]*net.IPConn
}

type way struct {
	family   int
	protocol corev1.Protocol
}

var (
	protocols = []corev1.Protocol{"TCP", "UDP", "SCTP"}
	ports     = []int32{79, 80, 81, 256, 257}
)

// headerSize covers the header of any protocol. The probe's number follows.
const headerSize = 20

func newSurvey(t *testing.T, seed uint64) *survey {
	s := &survey{world: newRoutedWorld(t), Rand: rand.New(rand.NewPCG(seed, 0)), arrived: make(chan uint32, 1<<14)}
	first := newPlace(t, "203.0.113.127", "2001:db8::7f") // which gives the host its addresses
	s.addStation(theHost, "")
	s.addStation(first, "")
	s.addStation(newPlace(t, "203.0.113.128", "2001:db8::80"), "")
	for i, node := range []string{"a", "b"} {
		s.bootTable(node)
		for pod := range 3 {
			s.replacePod(s.addStation(newPlace(t, address(i+1, pod+2).String(), fmt.Sprintf("fd00:%d::%d", i+1, pod+2)), node))
		}
	}
	return s
}

func (s *survey) addStation(p *place, node string) *station {
	at := &station{place: p, node: node, sockets: map[way]*net.IPConn{}}
	for family, network := range []string{"ip4:", "ip6:"} {
		for protocol, number := range map[corev1.Protocol]string{"TCP": "6", "UDP": "17", "SCTP": "132"} {
			var socket *net.IPConn
			check(s.t, p.do(func() (err error) {
				socket, err = net.ListenIP(network+number, &net.IPAddr{IP: p.addresses[family].AsSlice()})
				return err
			}))
			s.t.Cleanup(func() { _ = socket.Close() })
			at.sockets[way{family, protocol}] = socket
			go func() {
				packet := make([]byte, 200)
				for n, _, err := socket.ReadFrom(packet); err == nil; n, _, err = socket.ReadFrom(packet) {
					if n == headerSize+4 {
						s.arrived <- binary.BigEndian.Uint32(packet[headerSize:])
					}
				}
			}()
		}
	}
	s.stations = append(s.stations, at)
	return at
}

func (s *survey) send(from, to *station, by way, port int32) uint32 {
	s.sent++
	packet := binary.BigEndian.AppendUint16([]byte{0xf0, 0}, uint16(port))
	packet = binary.BigEndian.AppendUint16(packet, headerSize+4) // UDP's length
	packet = binary.BigEndian.AppendUint32(append(packet, make([]byte, headerSize-len(packet))...), s.sent)
	_, err := from.sockets[by].WriteTo(packet, &net.IPAddr{IP: to.addresses[by.family].AsSlice()})
	check(s.t, err)
	return s.sent
}

func (s *survey) endpoint(pod *corev1.Pod, address netip.Addr) policy.Endpoint {
	e := policy.Endpoint{Address: address, Pod: pod}
	if pod != nil {
		e.NamespaceLabels = client.Get[*corev1.Namespace](s, object.Key{Name: pod.Namespace}).Labels
	}
	return e
}

func (s *survey) compare(outcomes map[bool]int) {
	policies := client.List[*networkingv1.NetworkPolicy](s, object.Query{})
	asked, awaited := map[uint32]policy.Connection{}, map[uint32]bool{}
	fail := func(what string, probe uint32) {
		c := asked[probe]
		var facts []any
		for _, p := range policies {
			facts = append(facts, map[string]any{p.Namespace + "/" + p.Name: p.Spec})
		}
		text, _ := yaml.Marshal(facts)
		s.t.Fatalf("%s from %s to %s, port %d, %s: %s\n%s", c.Protocol, c.From.Address, c.To.Address, c.Port, what, policy.Decide(policies, c), text)
	}
	probe := func(from, to *station, by way, port int32) {
		c := policy.Connection{
			From: s.endpoint(from.pod, from.addresses[by.family]), To: s.endpoint(to.pod, to.addresses[by.family]), Protocol: by.protocol, Port: port,
		}
		if from.place == theHost {
			c.From.Node = to.node
		}
		if netip.AddrPortFrom(c.To.Address, uint16(port)) == dnsServer && by.protocol != "SCTP" {
			if from.pod == nil {
				return
			}
			c.To, c.Port = s.endpoint(policy.DNSPod(), c.To.Address), 53
		}
		number, allowed := s.send(from, to, by, port), policy.Decide(policies, c).Allowed()
		if asked[number] = c; allowed {
			awaited[number] = true
		}
		outcomes[allowed]++
	}
	// The host always gets through, and goes last: so its probes arrive behind any strays.
	for _, from := range append(s.stations[1:], s.stations[0]) {
		for _, to := range s.stations {
			for by := range from.sockets {
				if from != to {
					probe(from, to, by, ports[s.sent%5])
					probe(from, to, by, ports[(s.sent+1)%5])
				}
				if from != to && to.place == theHost {
					probe(from, to, by, int32(dnsServer.Port()))
				}
			}
		}
	}
	for deadline := time.After(patience); len(awaited) > 0; {
		select {
		case number := <-s.arrived:
			if !awaited[number] {
				fail("got through", number)
			}
			delete(awaited, number)
		case <-deadline:
			for number := range awaited {
				fail("was lost", number)
			}
		}
	}
}

func pick[T any](s *survey, from ...T) T { return from[s.IntN(len(from))] }

// some joins up to a number of things.
func (s *survey) some(most int, one func() string) string {
	things := make([]string, s.IntN(most+1))
	for i := range things {
		things[i] = one()
	}
	return "[" + strings.Join(things, ", ") + "]"
}

func (s *survey) change() {
	at, policies := pick(s, s.stations[3:]...), client.List[*networkingv1.NetworkPolicy](s, object.Query{})
	switch draw := s.IntN(20); {
	case draw < 9:
		s.apply(fmt.Sprintf("%s/%s podSelector: %s, policyTypes: %s, ingress: %s, egress: %s",
			pick(s, namespaces...), pick(s, "x", "y", "z"), s.selector(), pick(s, "[]", "[Ingress]", "[Egress]", "[Ingress, Egress]"), s.rules("from"), s.rules("to")))
	case draw < 11 && len(policies) > 0:
		s.Write(client.Delete(pick(s, policies...)))
	case draw < 14:
		at.pod = s.label(at.pod, "colour", pick(s, "red", "blue", "")).(*corev1.Pod)
	case draw < 16:
		s.label(client.Get[*corev1.Namespace](s, object.Key{Name: pick(s, namespaces...)}), "colour", pick(s, "red", "blue", ""))
	case draw < 19:
		s.replacePod(at)
	default:
		s.bootTable(at.node)
	}
}

// replacePod hands an address on to a new Pod.
func (s *survey) replacePod(at *station) {
	if at.pod != nil {
		s.remove(at.pod)
	}
	pod := newPod(pick(s, namespaces...), fmt.Sprint("pod-", s.Uint32()), at.node,
		corev1.ContainerPort{Name: pick(s, "http", "dns"), Protocol: pick(s, protocols...), ContainerPort: pick(s, ports...)})
	pod.Labels["colour"] = pick(s, "red", "blue")
	at.pod = s.run(pod, at.addresses...)
}

func (s *survey) selector() string {
	return pick(s, "{}", "{}", "{matchLabels: {colour: red}}", "{matchLabels: {colour: blue}}",
		"{matchExpressions: [{key: colour, operator: NotIn, values: [red]}]}", "{matchExpressions: [{key: colour, operator: DoesNotExist}]}")
}

func (s *survey) rules(peers string) string {
	return s.some(3, func() string { return fmt.Sprintf("{%s: %s, ports: %s}", peers, s.some(3, s.peer), s.some(2, s.port)) })
}

func (s *survey) peer() string {
	block := func(cidr string, holes ...string) string {
		return fmt.Sprintf("ipBlock: {cidr: %q, except: %s}", cidr, s.some(3, func() string { return `"` + pick(s, holes...) + `"` }))
	}
	pods, within := "podSelector: "+s.selector(), "namespaceSelector: "+s.selector()
	return "{" + pick(s, pods, within, pods+", "+within, pick(s,
		block("0.0.0.0/0", "0.0.0.0/1", "128.0.0.0/1", "10.244.1.0/24", "10.244.1.2/31", "203.0.113.128/25", "255.255.255.255/32"),
		block("10.244.0.0/16", "10.244.0.0/24", "10.244.1.3/32", "10.244.1.4/32", "10.244.2.0/23", "10.244.128.0/17"),
		block("203.0.113.0/24", "203.0.113.0/25", "203.0.113.128/25", "203.0.113.126/32"),
		block("::/0", "8000::/1", "::/1", "fd00:1::/32", "fd00:2::3/128", "2001:db8::80/121"),
		block("fd00::/16", "fd00::/32", "fd00:1::2/127", "fd00:2::/32"))) + "}"
}

func (s *survey) port() string {
	number := fmt.Sprint(", port: ", pick(s, ports...))
	return fmt.Sprintf("{protocol: %s%s}", pick(s, protocols...),
		pick(s, "", number, ", port: 53", ", port: 80, endPort: 256", ", port: http", ", port: dns"))
}
