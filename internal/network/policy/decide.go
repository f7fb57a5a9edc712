// Package policy is NetworkPolicy: Decide says whether a connection is allowed and why, and an
// Enforcer has a node's kernel give the same answers.
package policy

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
)

// Endpoint is one end of a connection.
type Endpoint struct {
	Address netip.Addr
	// Pod is nil for whatever is not one. A Pod on the host's network stands for its node.
	Pod *corev1.Pod
	// NamespaceLabels are those of the Pod's namespace.
	NamespaceLabels map[string]string
	// Node, without a Pod, names the node whose own traffic this is.
	Node string
}

// Connection is described as it is after any Service's address and port have been translated.
type Connection struct {
	From, To Endpoint
	Protocol corev1.Protocol
	Port     int32
}

// Verdict has the two halves of a decision: the sender's and the receiver's.
type Verdict struct{ Egress, Ingress Half }

// Half is what the policies of one end say.
type Half struct {
	Allowed bool
	// Isolating lists the policies that isolate the Pod. Without any, all is allowed.
	Isolating []object.Key
	// Exempt says why no rule is needed, if the Pod is isolated and none is.
	Exempt string
	// Policy and Rule, an index into its ingress or egress, name the first rule that allows it.
	Policy object.Key
	Rule   int
}

// DNSPod is what policies take the built-in DNS server for.
func DNSPod() *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-dns", Labels: map[string]string{"k8s-app": "kube-dns"}},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Ports: []corev1.ContainerPort{
			{Name: "dns", Protocol: corev1.ProtocolUDP, ContainerPort: dnsPort},
			{Name: "dns-tcp", Protocol: corev1.ProtocolTCP, ContainerPort: dnsPort},
		}}}},
	}
}

const dnsPort = 53

var dnsProtocols = []corev1.Protocol{corev1.ProtocolUDP, corev1.ProtocolTCP}

// Decide judges a connection. The policies, as the API stores them, must include those of both
// ends' namespaces.
func Decide(policies []*networkingv1.NetworkPolicy, c Connection) Verdict {
	return Verdict{Egress: egress.judge(policies, c), Ingress: ingress.judge(policies, c)}
}

func (d direction) judge(policies []*networkingv1.NetworkPolicy, c Connection) (half Half) {
	subject, other := c.To, c.From
	if d == egress {
		subject, other = other, subject
	}
	pod := subject.pod()
	for _, policy := range policies {
		if pod == nil || !d.isolates(policy, pod) {
			continue
		}
		half.Isolating = append(half.Isolating, object.KeyOf(policy))
		if half.Allowed {
			continue
		}
		if i := slices.IndexFunc(d.grants(policy), func(g grant) bool { return g.hasPeer(other) && g.hasPort(c) }); i >= 0 {
			half.Allowed, half.Policy, half.Rule = true, object.KeyOf(policy), i
		}
	}
	switch {
	case half.Allowed, half.Isolating == nil:
	case other.pod() != nil && object.KeyOf(other.Pod) == object.KeyOf(pod):
		half.Exempt = "a Pod can always reach itself"
	case d == ingress && other.node() != "" && other.node() == pod.Spec.NodeName:
		half.Exempt = "a Pod's own node can always reach it"
	default:
		return half
	}
	half.Allowed = true
	return half
}

// pod returns the Pod, if it is one that selectors see.
func (e Endpoint) pod() *corev1.Pod {
	if e.Pod == nil || e.Pod.Spec.HostNetwork {
		return nil
	}
	return e.Pod
}

func (e Endpoint) node() string {
	if e.Pod != nil && e.Pod.Spec.HostNetwork {
		return e.Pod.Spec.NodeName
	}
	return e.Node
}

// Allowed reports whether both halves allow the connection.
func (v Verdict) Allowed() bool { return v.Egress.Allowed && v.Ingress.Allowed }

// String gives the reasons of both halves.
func (v Verdict) String() string { return v.Egress.reason(egress) + "; " + v.Ingress.reason(ingress) }

func (h Half) reason(d direction) string {
	switch {
	case h.Isolating == nil:
		return fmt.Sprintf("%s is allowed: no policy restricts it", d)
	case h.Exempt != "":
		return fmt.Sprintf("%s is allowed: %s", d, h.Exempt)
	case h.Allowed:
		return fmt.Sprintf("%s is allowed by spec.%[1]s[%d] of %s", d, h.Rule, h.Policy)
	}
	var names []string
	for _, key := range h.Isolating {
		names = append(names, key.String())
	}
	return fmt.Sprintf("%s is denied: no rule of %s allows it", d, strings.Join(names, " or "))
}
