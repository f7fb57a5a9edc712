package explain

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/network/policy"
	"github.com/proa-project/proa/internal/object"
)

// End is one end of a connection, as a user names it.
type End struct {
	Kind string
	object.Key
	// Port is a number or a name. It may be empty if there is only one.
	Port string
}

// Connection says whether a Pod, or one of a workload's, can reach a Service or a Pod.
func Connection(ctx context.Context, source Source, now time.Time, from, to End, protocol corev1.Protocol) (*Report, error) {
	q, err := begin(ctx, source, now)
	if err != nil {
		return nil, err
	}
	caller, err := q.podAt(from)
	if err != nil {
		return nil, err
	}
	subject := fmt.Sprintf("the way from %v to %s/%s", refTo(caller), to.Kind, strings.TrimSuffix(to.Name+":"+to.Port, ":"))
	if caller.Status.PodIP == "" || podstate.Finished(caller) {
		if problems := q.explain(caller); problems != nil {
			return q.report(subject, problems)
		}
		return nil, fmt.Errorf("%v is %s, and so has no address to send from", refTo(caller), stateOf(caller))
	}
	if t, _ := q.types.Named(to.Kind); t.Resource == services {
		return q.report(subject, slices.Concat(q.resolving(caller, to.Key), q.toService(caller, to, protocol)))
	}
	callee, err := q.podAt(to)
	switch {
	case err != nil:
		return nil, err
	case to.Port == "":
		return nil, fmt.Errorf("name a port, as in %v:80", refTo(callee))
	case callee.Status.PodIP == "":
		return q.report(subject, q.explain(callee))
	}
	port := portIn(callee, intstr.Parse(to.Port), protocol)
	if port == 0 {
		return nil, fmt.Errorf("%v has no port %q", refTo(callee), to.Port)
	}
	return q.report(subject, q.passing(caller, []policy.Endpoint{q.endpointOf(callee)}, intstr.FromInt32(port), protocol, "Policy"))
}

func (q *inquiry) podAt(end End) (*corev1.Pod, error) {
	obj, err := q.named(end.Kind, end.Key)
	if pod, is := obj.(*corev1.Pod); is || err != nil {
		return pod, err
	}
	if template := templateOf(obj); template != nil {
		all := slices.DeleteFunc(q.podsWith(obj.GetNamespace(), template.Labels), func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
		if len(all) > 0 {
			return all[max(0, slices.IndexFunc(all, podstate.Ready))], nil
		}
	}
	return nil, fmt.Errorf("%v has no Pod: name a Pod, or a workload that has one", refTo(obj))
}

// portIn returns 0 for a name that a Pod does not declare.
func portIn(pod *corev1.Pod, port intstr.IntOrString, protocol corev1.Protocol) int32 {
	if pod != nil && port.Type == intstr.String {
		for _, c := range containersOf(&pod.Spec) {
			if i := slices.IndexFunc(c.Ports, func(p corev1.ContainerPort) bool { return isPort(p, port) && p.Protocol == protocol }); i >= 0 {
				return c.Ports[i].ContainerPort
			}
		}
	}
	return port.IntVal
}

func (q *inquiry) endpointOf(pod *corev1.Pod) policy.Endpoint {
	end := policy.Endpoint{Pod: pod, NamespaceLabels: map[string]string{corev1.LabelMetadataName: pod.Namespace}}
	end.Address, _ = netip.ParseAddr(pod.Status.PodIP) // the built-in DNS has none
	if namespace := client.Get[*corev1.Namespace](q, object.Key{Name: pod.Namespace}); namespace != nil {
		end.NamespaceLabels = namespace.Labels
	}
	return end
}

// endpointsOf returns where a Service leads.
func (q *inquiry) endpointsOf(service *corev1.Service) (all []policy.Endpoint) {
	if len(service.Spec.Selector) > 0 {
		for _, pod := range q.podsWith(service.Namespace, service.Spec.Selector) {
			if podstate.Ready(pod) || service.Spec.PublishNotReadyAddresses && pod.Status.PodIP != "" {
				all = append(all, q.endpointOf(pod))
			}
		}
		return all
	}
	for _, endpoint := range q.readyEndpoints(service) {
		if address, err := netip.ParseAddr(endpoint.Addresses[0]); err == nil {
			all = append(all, policy.Endpoint{Address: address})
		}
	}
	return all
}

// resolving checks that a Pod can look a Service up.
func (q *inquiry) resolving(caller *corev1.Pod, service object.Key) []Problem {
	if how := caller.Spec.DNSPolicy; how == corev1.DNSDefault || how == corev1.DNSClusterFirst && caller.Spec.HostNetwork {
		return at(caller, "uses its node's DNS", Problem{
			Cause: DNS, Summary: fmt.Sprintf("With the dnsPolicy %s and this network, the Pod asks its node's resolver, which knows no Service.", how),
			Fixes: []Fix{q.change(caller, "Have it ask the cluster's.", func(spec *corev1.PodSpec) {
				if spec.DNSPolicy = corev1.DNSClusterFirst; spec.HostNetwork {
					spec.DNSPolicy = corev1.DNSClusterFirstWithHostNet
				}
			})},
		})
	} else if how == corev1.DNSNone {
		q.note("DNS: the Pod has name servers of its own, which are not looked into.")
		return nil
	}
	if service.Namespace != caller.Namespace {
		q.note("DNS: from another namespace the name is %s.%s.", service.Name, service.Namespace)
	}
	// Proa's own server has no Pods, and where it runs no real node, no Service either.
	servers := []policy.Endpoint{q.endpointOf(policy.DNSPod())}
	key := object.Key{Namespace: metav1.NamespaceSystem, Name: "kube-dns"}
	if dns := client.Get[*corev1.Service](q, key); dns != nil && len(dns.Spec.Selector) > 0 {
		if problems := q.unserved(dns, true); problems != nil {
			return via(caller, "cannot look up names", problems)
		}
		servers = q.endpointsOf(dns)
	} else if q.lacks(services, key) {
		q.note("DNS: the cluster has no Service %v, so only the policies on the way there are checked.", key)
	}
	problems := q.passing(caller, servers, intstr.FromInt32(53), corev1.ProtocolUDP, "DNS")
	for i := range problems {
		problems[i].Cause, problems[i].Summary = DNS, "The Pod cannot look up any name. "+problems[i].Summary
	}
	return problems
}

func (q *inquiry) toService(caller *corev1.Pod, to End, protocol corev1.Protocol) []Problem {
	service := client.Get[*corev1.Service](q, to.Key)
	if service == nil {
		return q.backend(to.Key)
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		q.note("The Service is another name for %s, which is not looked into.", service.Spec.ExternalName)
		return nil
	}
	asked := intstr.Parse(to.Port)
	offered := slices.DeleteFunc(slices.Clone(service.Spec.Ports), func(p corev1.ServicePort) bool { return p.Protocol != protocol })
	port, has := servicePort(&corev1.Service{Spec: corev1.ServiceSpec{Ports: offered}}, asked)
	switch headless := service.Spec.ClusterIP == corev1.ClusterIPNone; {
	case to.Port == "" && len(offered) > 0:
		port = offered[0]
	case headless && asked.IntVal > 0: // its name leads straight to the Pods
		port = corev1.ServicePort{Port: asked.IntVal, TargetPort: asked}
	case !has:
		var numbers []string
		for _, p := range service.Spec.Ports {
			numbers = append(numbers, fmt.Sprintf("%d/%s", p.Port, p.Protocol))
		}
		problem := Problem{Cause: WrongPort, Summary: fmt.Sprintf("The Service has no port %s/%s. It has [%s].", to.Port, protocol, some(numbers)), Fixes: []Fix{fix("Connect to one of those.")}}
		if len(offered) > 0 && asked.IntVal > 0 {
			more := tree{"name": fmt.Sprint("port-", asked.IntVal), "port": asked.IntVal, "protocol": protocol, "targetPort": offered[0].TargetPort}
			first := tree{"port": offered[0].Port, "name": cmp.Or(offered[0].Name, fmt.Sprint("port-", offered[0].Port))}
			problem.Fixes = append(problem.Fixes, fix("Add it.", on(service, "patch", "-p", compact(nested([]tree{first, more}, "spec", "ports")))))
		}
		return at(service, "has no such port", problem)
	}
	if problems := q.unserved(service, true); problems != nil {
		return problems
	}
	ends := q.endpointsOf(service)
	if ptr.Deref(service.Spec.InternalTrafficPolicy, "") == corev1.ServiceInternalTrafficPolicyLocal {
		ends = slices.DeleteFunc(ends, func(end policy.Endpoint) bool { return end.Pod != nil && end.Pod.Spec.NodeName != caller.Spec.NodeName })
	}
	if len(ends) == 0 {
		problem := Problem{Cause: NoEndpoints, Summary: "No endpoint of the Service is ready for this Pod now.", Fixes: []Fix{fix("Wait for its Pods to start.")}}
		if len(q.endpointsOf(service)) > 0 {
			problem.Summary = fmt.Sprintf("Its internalTrafficPolicy is Local, and none of its Pods is on %s.", caller.Spec.NodeName)
			problem.Fixes = []Fix{fix("Let it use all.", patch(service, corev1.ServiceInternalTrafficPolicyCluster, "spec", "internalTrafficPolicy"))}
		}
		return at(service, "has no endpoint for it", problem)
	}
	q.note("Endpoints: port %d leads to port %v of %s.", port.Port, &port.TargetPort, counted(len(ends), "ready endpoint"))
	return q.passing(caller, ends, port.TargetPort, protocol, "Policy")
}

// passing judges both halves of the connection to each of some ends.
func (q *inquiry) passing(caller *corev1.Pod, ends []policy.Endpoint, port intstr.IntOrString, protocol corev1.Protocol, step string) (problems []Problem) {
	blocked := 0
	for _, end := range ends {
		var policies []*networkingv1.NetworkPolicy
		seen := q.sees(func() {
			policies = client.List[*networkingv1.NetworkPolicy](q, object.Query{Namespace: caller.Namespace})
			if end.Pod != nil && end.Pod.Namespace != caller.Namespace {
				policies = append(policies, client.List[*networkingv1.NetworkPolicy](q, object.Query{Namespace: end.Pod.Namespace})...)
			}
		})
		c := policy.Connection{From: q.endpointOf(caller), To: end, Protocol: protocol, Port: portIn(end.Pod, port, protocol)}
		switch verdict := policy.Decide(policies, c); {
		case !verdict.Allowed() && slices.ContainsFunc(policies, goesByNamespaceLabels) && !q.sees(func() { q.endpointOf(caller); q.endpointOf(cmp.Or(end.Pod, caller)) }):
			q.note("%s: that depends on the labels of a namespace.", step)
		case !verdict.Allowed():
			if blocked++; blocked == 1 {
				problems = q.blocked(c, verdict)
			}
		case seen:
			q.note("%s: %v.", step, verdict)
		}
	}
	for i := range problems {
		if blocked < len(ends) {
			problems[i].Evidence = append(problems[i].Evidence, fmt.Sprintf("That holds for %d of the %d endpoints, so only some connections fail.", blocked, len(ends)))
		}
	}
	return problems
}

// goesByNamespaceLabels reports whether a policy asks more of some namespace than its name.
func goesByNamespaceLabels(p *networkingv1.NetworkPolicy) bool {
	var peers []networkingv1.NetworkPolicyPeer
	for _, rule := range p.Spec.Ingress {
		peers = append(peers, rule.From...)
	}
	for _, rule := range p.Spec.Egress {
		peers = append(peers, rule.To...)
	}
	return slices.ContainsFunc(peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		selector := ptr.Deref(peer.NamespaceSelector, metav1.LabelSelector{})
		_, named := selector.MatchLabels[corev1.LabelMetadataName]
		return len(selector.MatchExpressions) > 0 || len(selector.MatchLabels) > 1 || len(selector.MatchLabels) == 1 && !named
	})
}

// lasting returns the selector of a Pod and its successors. One without labels is given one first,
// since an empty selector takes in the whole namespace.
func (q *inquiry) lasting(pod *corev1.Pod, first *[]Command) tree {
	if template := templateOf(q.workloadOf(pod)); template != nil && len(template.Labels) > 0 {
		return tree{"matchLabels": template.Labels}
	}
	if len(pod.Labels) > 0 {
		return tree{"matchLabels": pod.Labels}
	}
	const key = "network-peer"
	*first = append(*first, on(pod, "label", "--overwrite", key+"="+string(pod.UID)))
	return nested(pod.UID, "matchLabels", key)
}

func (q *inquiry) blocked(c policy.Connection, verdict policy.Verdict) (problems []Problem) {
	ports := []tree{{"port": c.Port, "protocol": c.Protocol}}
	if c.Port == 53 && c.Protocol == corev1.ProtocolUDP {
		ports = append(ports, tree{"port": c.Port, "protocol": corev1.ProtocolTCP}) // for long answers
	}
	for _, side := range []struct {
		half             policy.Half
		own, other       policy.Endpoint
		direction, peers string
	}{{verdict.Egress, c.From, c.To, "Egress", "to"}, {verdict.Ingress, c.To, c.From, "Ingress", "from"}} {
		if side.half.Allowed {
			continue
		}
		var commands []Command
		peer, other := tree{"ipBlock": tree{"cidr": netip.PrefixFrom(side.other.Address, side.other.Address.BitLen()).String()}}, side.other.Address.String()
		if pod := side.other.Pod; pod != nil && !pod.Spec.HostNetwork {
			peer, other = tree{"namespaceSelector": nested(pod.Namespace, "matchLabels", corev1.LabelMetadataName), "podSelector": q.lasting(pod, &commands)}, q.workloadOf(pod).GetName()
		}
		own, direction := side.own.Pod, strings.ToLower(side.direction)
		name := fmt.Sprintf("%s-%s-%s-%d", q.workloadOf(own).GetName(), side.peers, strings.ReplaceAll(other, ":", "-"), c.Port)
		allow := create("networking.k8s.io/v1", "NetworkPolicy", object.Key{Namespace: own.Namespace, Name: name}, tree{"spec": tree{
			"podSelector": q.lasting(own, &commands), "policyTypes": []string{side.direction}, direction: []tree{{side.peers: []tree{peer}, "ports": ports}},
		}})
		first := side.half.Isolating[0]
		problems = append(problems, at(own, "is isolated for "+direction, Problem{
			Cause: NetworkPolicy, Chain: []Link{{Ref{networkingv1.GroupName, "NetworkPolicy", first.Namespace, first.Name}, "does not allow it"}},
			Summary:  fmt.Sprintf("The NetworkPolicy %s blocks %s %s %s at port %d/%s.", some(side.half.Isolating), direction, side.peers, other, c.Port, c.Protocol),
			Evidence: []string{verdict.String() + "."},
			Fixes:    []Fix{fix("Allow that port, between Pods with their labels. Policies only add to each other.", append(commands, allow)...)},
		})...)
	}
	return problems
}
