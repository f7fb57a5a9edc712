package policy

import (
	"fmt"
	"math"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

type direction string

const ingress, egress direction = "ingress", "egress"

// grant is a rule of either direction. An empty list of peers or of ports stands for all.
type grant struct {
	namespace string
	peers     []networkingv1.NetworkPolicyPeer
	ports     []networkingv1.NetworkPolicyPort
}

func (d direction) listedIn(policy *networkingv1.NetworkPolicy) bool {
	if d == egress {
		return slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeEgress)
	}
	return slices.Contains(policy.Spec.PolicyTypes, networkingv1.PolicyTypeIngress)
}

func (d direction) isolates(policy *networkingv1.NetworkPolicy, pod *corev1.Pod) bool {
	return policy.Namespace == pod.Namespace && d.listedIn(policy) && selector(&policy.Spec.PodSelector).Matches(labels.Set(pod.Labels))
}

func (d direction) grants(policy *networkingv1.NetworkPolicy) (grants []grant) {
	if d == egress {
		for _, rule := range policy.Spec.Egress {
			grants = append(grants, grant{policy.Namespace, rule.To, rule.Ports})
		}
		return grants
	}
	for _, rule := range policy.Spec.Ingress {
		grants = append(grants, grant{policy.Namespace, rule.From, rule.Ports})
	}
	return grants
}

func (g grant) hasPeer(other Endpoint) bool {
	return len(g.peers) == 0 || slices.ContainsFunc(g.peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		if peer.IPBlock == nil {
			return g.podsOf(peer).has(other)
		}
		holds := func(cidr string) bool { return prefix(cidr).Contains(other.Address) }
		return holds(peer.IPBlock.CIDR) && !slices.ContainsFunc(peer.IPBlock.Except, holds)
	})
}

func (g grant) hasPort(c Connection) bool {
	return len(g.ports) == 0 || slices.ContainsFunc(g.ports, func(port networkingv1.NetworkPolicyPort) bool {
		if *port.Protocol != c.Protocol {
			return false
		}
		if isNamed(port) {
			return slices.Contains(namedPorts(c.To.pod(), port), c.Port)
		}
		first, last := portRange(port)
		return first <= c.Port && c.Port <= last
	})
}

func isNamed(port networkingv1.NetworkPolicyPort) bool {
	return port.Port != nil && port.Port.Type == intstr.String
}

func portRange(port networkingv1.NetworkPolicyPort) (first, last int32) {
	if port.Port == nil {
		return 0, math.MaxUint16
	}
	return port.Port.IntVal, ptr.Deref(port.EndPort, port.Port.IntVal)
}

// namedPorts returns what a name means in the receiving Pod's containers and sidecars.
func namedPorts(pod *corev1.Pod, named networkingv1.NetworkPolicyPort) (numbers []int32) {
	if pod == nil {
		return nil
	}
	gather := func(container *corev1.Container) {
		for _, port := range container.Ports {
			if port.Name == named.Port.StrVal && port.Protocol == *named.Protocol && !slices.Contains(numbers, port.ContainerPort) {
				numbers = append(numbers, port.ContainerPort)
			}
		}
	}
	for i := range pod.Spec.Containers {
		gather(&pod.Spec.Containers[i])
	}
	for i := range pod.Spec.InitContainers {
		if container := &pod.Spec.InitContainers[i]; ptr.Deref(container.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways {
			gather(container)
		}
	}
	return numbers
}

// selection is some Pods: those of one namespace, or else of the namespaces with some labels.
type selection struct {
	namespace        string
	namespaces, pods labels.Selector
}

func (g grant) podsOf(peer networkingv1.NetworkPolicyPeer) selection {
	s := selection{namespaces: selector(peer.NamespaceSelector), pods: selector(peer.PodSelector)}
	if peer.NamespaceSelector == nil {
		s.namespace = g.namespace
	}
	return s
}

func (s selection) hasNamespace(name string, itsLabels map[string]string) bool {
	return (s.namespace == "" || s.namespace == name) && s.namespaces.Matches(labels.Set(itsLabels))
}

func (s selection) has(e Endpoint) bool {
	return e.pod() != nil && s.hasNamespace(e.Pod.Namespace, e.NamespaceLabels) && s.pods.Matches(labels.Set(e.Pod.Labels))
}

func (s selection) String() string { return fmt.Sprintf("%q %q %q", s.namespace, s.namespaces, s.pods) }

// selector takes nil to select everything.
func selector(from *metav1.LabelSelector) labels.Selector {
	if from == nil {
		return labels.Everything()
	}
	parsed, err := metav1.LabelSelectorAsSelector(from)
	if err != nil {
		return labels.Nothing() // the API stores none such
	}
	return parsed
}

func prefix(cidr string) netip.Prefix {
	parsed, _ := netip.ParsePrefix(cidr) // the API has checked it
	return parsed.Masked()
}
