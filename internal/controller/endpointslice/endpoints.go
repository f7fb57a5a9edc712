package endpointslice

import (
	"net/netip"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/controller/podstate"
)

// group is the endpoints that may share a slice.
type group struct {
	family    discoveryv1.AddressType
	ports     []discoveryv1.EndpointPort
	endpoints []discoveryv1.Endpoint
}

func (g *group) suits(family discoveryv1.AddressType, ports []discoveryv1.EndpointPort) bool {
	return g.family == family && (len(g.ports)+len(ports) == 0 || reflect.DeepEqual(g.ports, ports))
}

type groups []*group

// add files a Pod under each of the Service's families. node may be nil.
func (gs *groups) add(service *corev1.Service, pod *corev1.Pod, node *corev1.Node) {
	ports := portsOf(service, pod)
	for _, family := range familiesOf(service) {
		if address := addressOf(pod, family); address != "" {
			gs.put(family, ports, endpointOf(service, pod, node, address))
		}
	}
}

func (gs *groups) put(family discoveryv1.AddressType, ports []discoveryv1.EndpointPort, e discoveryv1.Endpoint) {
	i := slices.IndexFunc(*gs, func(g *group) bool { return g.suits(family, ports) })
	if i < 0 {
		i, *gs = len(*gs), append(*gs, &group{family: family, ports: ports})
	}
	g := (*gs)[i]
	g.endpoints = append(g.endpoints, e)
}

// familyOf returns "" for what is no address.
func familyOf(text string) discoveryv1.AddressType {
	switch address, err := netip.ParseAddr(text); {
	case err != nil:
		return ""
	case address.Is4():
		return discoveryv1.AddressTypeIPv4
	}
	return discoveryv1.AddressTypeIPv6
}

func addressOf(pod *corev1.Pod, family discoveryv1.AddressType) string {
	for _, ip := range pod.Status.PodIPs {
		if familyOf(ip.IP) == family {
			return ip.IP
		}
	}
	return ""
}

func familiesOf(service *corev1.Service) []discoveryv1.AddressType {
	var families []discoveryv1.AddressType
	for _, family := range service.Spec.IPFamilies {
		families = append(families, discoveryv1.AddressType(family))
	}
	return families
}

func endpointOf(service *corev1.Service, pod *corev1.Pod, node *corev1.Node, address string) discoveryv1.Endpoint {
	serving, terminating := podstate.Ready(pod), pod.DeletionTimestamp != nil
	e := discoveryv1.Endpoint{
		Addresses: []string{address},
		Conditions: discoveryv1.EndpointConditions{
			Ready: new(service.Spec.PublishNotReadyAddresses || serving && !terminating), Serving: &serving, Terminating: &terminating,
		},
		TargetRef: &corev1.ObjectReference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
	}
	if pod.Spec.NodeName != "" {
		e.NodeName = new(pod.Spec.NodeName)
	}
	if node != nil && node.Labels[corev1.LabelTopologyZone] != "" {
		e.Zone = new(node.Labels[corev1.LabelTopologyZone])
	}
	if pod.Spec.Hostname != "" && pod.Spec.Subdomain == service.Name {
		e.Hostname = new(pod.Spec.Hostname)
	}
	e.Hints = hintsFor(ptr.Deref(service.Spec.TrafficDistribution, ""), e)
	return e
}

// hintsFor tells proxies whose traffic an endpoint should get first.
func hintsFor(distribution string, e discoveryv1.Endpoint) *discoveryv1.EndpointHints {
	var hints discoveryv1.EndpointHints
	if distribution != "" && e.Zone != nil {
		hints.ForZones = []discoveryv1.ForZone{{Name: *e.Zone}}
	}
	if distribution == corev1.ServiceTrafficDistributionPreferSameNode && e.NodeName != nil {
		hints.ForNodes = []discoveryv1.ForNode{{Name: *e.NodeName}}
	}
	if hints.ForZones == nil && hints.ForNodes == nil {
		return nil
	}
	return &hints
}

// portsOf leaves out a port whose named target the Pod lacks.
func portsOf(service *corev1.Service, pod *corev1.Pod) []discoveryv1.EndpointPort {
	var ports []discoveryv1.EndpointPort
	for i := range service.Spec.Ports {
		port := &service.Spec.Ports[i]
		if number := targetOf(port, pod); number != 0 {
			ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &number, AppProtocol: port.AppProtocol})
		}
	}
	return ports
}

func targetOf(port *corev1.ServicePort, pod *corev1.Pod) int32 {
	if port.TargetPort.Type == intstr.Int {
		return port.TargetPort.IntVal
	}
	for group, containers := range [...][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i := range containers {
			c := &containers[i]
			if isInit := group == 1; isInit && (c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways) {
				continue
			}
			for _, offered := range c.Ports {
				if offered.Name == port.TargetPort.StrVal && offered.Protocol == port.Protocol {
					return offered.ContainerPort
				}
			}
		}
	}
	return 0
}
