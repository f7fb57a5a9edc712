package network_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/internal/testapi"
	"github.com/proa-project/proa/internal/testhost"
)

const nodePort, balancer, external, healthPort = testhost.Address + ":30080", "10.97.0.1:80", "203.0.113.9:80", testhost.Address + ":30081"

// stage is a node with a proxy, some Pods, and a machine outside.
type stage struct {
	*testapi.API
	config                network.Config
	host                  *network.Host
	gateway               string
	a, b, caller, outside place
}

func newStage(t *testing.T, exposed bool) *stage {
	config := newConfig(t, "a1")
	config.Exposed = exposed
	s := &stage{config: config, outside: newMachine(t, "out", hostOutside, outsideAddress), host: open(t, config), API: testapi.Start(t)}
	s.gateway, s.a, s.b, s.caller = s.host.Gateways()[0].String(), newPod(t, s.host, "a"), newPod(t, s.host, "b"), newPod(t, s.host, "caller")
	s.a.serve(t, "a")
	s.b.serve(t, "b")
	s.Run("proxy", proxyOf(t, s.host, "node"))
	return s
}

// balance makes the Service web a load balancer, with any further changes.
func (s *stage) balance(change func(*corev1.ServiceSpec)) {
	service := webService()
	service.Spec.Type, service.Spec.ExternalIPs = corev1.ServiceTypeLoadBalancer, []string{strings.TrimSuffix(external, ":80")}
	service.Spec.Ports[0].NodePort, service.Spec.Ports[1].NodePort = 30080, 30080
	change(&service.Spec)
	service = s.Write(client.Create(service)).(*corev1.Service).DeepCopy()
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: strings.TrimSuffix(balancer, ":80")}}
	s.Write(client.UpdateStatus(service))
}

func onNode(node string, slice *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	for i := range slice.Endpoints {
		slice.Endpoints[i].NodeName = &node
	}
	return slice
}

func TestOuterFrontendsAreForThisHostUnlessExposed(t *testing.T) {
	for _, exposed := range []bool{false, true} {
		t.Run(fmt.Sprint(exposed), func(t *testing.T) {
			s := newStage(t, exposed)
			s.balance(func(*corev1.ServiceSpec) {})
			s.Write(client.Create(webSlice(s.a)))
			for _, address := range []string{nodePort, balancer, external} {
				for _, transport := range []string{"tcp", "udp"} {
					for _, from := range []place{theHost, s.caller, s.a} {
						from.expect(t, transport, address, "a "+s.gateway)
					}
					if exposed {
						s.outside.expect(t, transport, address, "a "+s.gateway)
					}
				}
				if !exposed {
					s.outside.expectNothing(t, address)
				}
			}
			s.outside.expectNothing(t, web)

			s.Write(client.Update(webSlice()))
			for _, address := range []string{nodePort, balancer, external} {
				theHost.expectRefusal(t, address)
				if s.caller.expectRefusal(t, address); exposed {
					s.outside.expectRefusal(t, address)
				}
			}
		})
	}
}

func TestLocalPolicyKeepsTheClientAndTellsHealth(t *testing.T) {
	s := newStage(t, true)
	s.balance(func(spec *corev1.ServiceSpec) {
		spec.ExternalTrafficPolicy, spec.HealthCheckNodePort = corev1.ServiceExternalTrafficPolicyLocal, 30081
		spec.InternalTrafficPolicy = new(corev1.ServiceInternalTrafficPolicyLocal)
	})
	expectHealth := func(status, count int) {
		t.Helper()
		conn, err := s.outside.dial("tcp", healthPort, patience)
		check(t, err)
		defer func() { _ = conn.Close() }()
		_, err = io.WriteString(conn, "GET /healthz HTTP/1.0\r\n\r\n")
		check(t, err)
		answer, err := io.ReadAll(conn)
		if text := string(answer); !strings.HasPrefix(text, fmt.Sprint("HTTP/1.0 ", status)) || !strings.Contains(text, fmt.Sprintf(`"localEndpoints":%d`, count)) {
			t.Errorf("want %d with %d endpoints, got %s, %v", status, count, text, err)
		}
	}

	s.Write(client.Create(onNode("node", webSlice(s.a))))
	expectHealth(http.StatusOK, 1)
	for _, address := range []string{nodePort, balancer, external} {
		s.outside.expect(t, "tcp", address, "a "+outsideAddress)
		s.caller.expect(t, "tcp", address, "a "+s.caller.address)
	}

	s.Write(client.Update(onNode("other", webSlice(s.a))))
	expectHealth(http.StatusServiceUnavailable, 0)
	s.caller.expectSilence(t, web)
	theHost.expectSilence(t, web)
	for _, address := range []string{nodePort, balancer} {
		s.outside.expectSilence(t, address)
		s.caller.expect(t, "tcp", address, "a "+s.caller.address)
		theHost.expect(t, "tcp", address, "a "+s.gateway)
	}
}

func TestSourceRangesGuardOnlyTheLoadBalancer(t *testing.T) {
	s := newStage(t, true)
	stranger := newMachine(t, "far", "198.51.101.1", "198.51.101.2")
	s.balance(func(spec *corev1.ServiceSpec) {
		spec.LoadBalancerSourceRanges = []string{"198.51.100.0/24", outsideAddress + "/32", testhost.Address + "/32"}
	})
	s.Write(client.Create(webSlice(s.a)))
	s.outside.expect(t, "tcp", balancer, "a "+s.gateway)
	theHost.expect(t, "tcp", balancer, "a "+s.gateway)
	stranger.expectSilence(t, balancer)
	s.caller.expectSilence(t, balancer)
	stranger.expect(t, "tcp", external, "a "+s.gateway)
}

func TestAffinityLastsAsLongAsTheEndpoint(t *testing.T) {
	s := newStage(t, true)
	s.balance(func(spec *corev1.ServiceSpec) { spec.SessionAffinity = corev1.ServiceAffinityClientIP })
	s.Write(client.Create(webSlice(s.a, s.b)))
	served := func(from place, address string) (names string) {
		for range 30 {
			got, err := from.ask("tcp", address, patience)
			if check(t, err); !strings.Contains(names, got[:1]) {
				names += got[:1]
			}
		}
		return names
	}
	for from, address := range map[place]string{s.caller: web, theHost: web, s.outside: nodePort} {
		first := served(from, address)
		check(t, s.host.Close())
		s.host = open(t, s.config)
		s.Run("proxy", proxyOf(t, s.host, "node"))
		if again := served(from, address); len(first) != 1 || again != first {
			t.Fatalf("%q was served by %q, and after a restart by %q", from.address, first, again)
		}
		other := map[string]place{"a": s.b, "b": s.a}[first]
		s.Write(client.Update(webSlice(other)))
		moved := served(from, address)
		s.Write(client.Update(webSlice(s.a, s.b)))
		if after := served(from, address); moved == first || after != moved {
			t.Errorf("%q moved from %q to %q, and then to %q", from.address, first, moved, after)
		}
	}

	service := client.Get[*corev1.Service](s, client.Create(webService()).Key).DeepCopy()
	service.Spec.SessionAffinity, service.Spec.SessionAffinityConfig = corev1.ServiceAffinityNone, nil
	if s.Write(client.Update(service)); len(served(s.caller, web)) != 2 {
		t.Error("the client stayed pinned")
	}
}

func TestAnExternalAddressCannotTakeAClusterAddress(t *testing.T) {
	s := newStage(t, false)
	thief, slice := webService(), webSlice(s.b)
	thief.Name, thief.Spec.ClusterIP, thief.Spec.ExternalIPs = "a-thief", "", []string{"10.96.0.80"}
	slice.Name, slice.Labels[discoveryv1.LabelServiceName] = "thief", thief.Name
	for _, write := range []client.Write{client.Create(webService()), client.Create(webSlice(s.a)), client.Create(slice)} {
		s.Write(write)
	}
	made := s.Write(client.Create(thief))
	s.caller.expect(t, "tcp", web, "a "+s.caller.address)
	s.Write(client.Delete(made))
	s.caller.expect(t, "tcp", web, "a "+s.caller.address)
}

func TestAHostPortLeadsToItsPodUntilThatEnds(t *testing.T) {
	s := newStage(t, true)
	s.Write(client.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "default"}}))
	pod := s.Write(client.Create(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"},
		Spec: corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "a", Image: "a", Ports: []corev1.ContainerPort{
			{ContainerPort: 8080, HostPort: 80, Protocol: corev1.ProtocolUDP}, {ContainerPort: 8080, HostPort: 80, HostIP: hostOutside},
		}}}},
	})).(*corev1.Pod).DeepCopy()
	// This flow begins before there is anything to lead it to.
	flow, err := s.outside.dial("udp", testhost.Address+":80", patience)
	check(t, err)
	defer func() { _ = flow.Close() }()
	_, _ = converse(flow, silence)

	pod.Status.PodIP = s.a.address
	pod = s.Write(client.UpdateStatus(pod)).(*corev1.Pod).DeepCopy()
	if got, err := converse(flow, patience); got != "a "+outsideAddress {
		t.Errorf("an earlier UDP flow got %q, %v", got, err)
	}
	s.outside.expect(t, "tcp", hostOutside+":80", "a "+outsideAddress)
	s.a.expect(t, "tcp", hostOutside+":80", "a "+s.gateway)
	s.outside.expectRefusal(t, testhost.Address+":80")

	pod.Status.Phase = corev1.PodFailed
	s.Write(client.UpdateStatus(pod))
	s.outside.expectRefusal(t, hostOutside+":80")
}
