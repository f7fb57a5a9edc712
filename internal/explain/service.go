package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
)

var services = corev1.Resource("services")

func (q *inquiry) podsWith(namespace string, set map[string]string) []*corev1.Pod {
	return slices.DeleteFunc(client.Matching[*corev1.Pod](q, namespace, labels.SelectorFromValidatedSet(set)), podstate.Finished)
}

// backend returns why a Service that something depends on cannot answer.
func (q *inquiry) backend(key object.Key) []Problem {
	if q.lacks(services, key) {
		return []Problem{{
			Cause: MissingService, Chain: absent("", "Service", key), Summary: fmt.Sprintf("The Service %v does not exist.", key),
			Evidence: nonEmpty(strings.TrimPrefix(nearest.Hint(key.Name, q.names(services, key.Namespace)), ": ")), Fixes: []Fix{fix("Create it.")},
		}}
	}
	if service := client.Get[*corev1.Service](q, key); service != nil {
		return q.unserved(service, true)
	}
	return nil
}

func (q *inquiry) service(service *corev1.Service, needed bool) []Problem {
	problems := q.unserved(service, needed)
	if service.Spec.Type != corev1.ServiceTypeLoadBalancer || len(service.Status.LoadBalancer.Ingress) > 0 || q.now.Sub(lastChange(service)) < 3*patience {
		return problems
	}
	problem := Problem{
		Cause: NoLoadBalancer, Summary: "Nothing has given the Service a load balancer.", Evidence: q.quote(q.event(service, "", "SyncLoadBalancerFailed", "AllocationFailed")),
		Fixes: []Fix{fix("Install or mend a controller for load balancers, or use the node ports.", patch(service, corev1.ServiceTypeNodePort, "spec", "type"))},
	}
	if class := service.Spec.LoadBalancerClass; class != nil {
		problem.Evidence = append(problem.Evidence, "Only a controller of the class "+*class+" may.")
	}
	return append(problems, at(service, "has no address", problem)...)
}

func (q *inquiry) readyEndpoints(service *corev1.Service) (ready []discoveryv1.Endpoint) {
	for _, slice := range client.List[*discoveryv1.EndpointSlice](q, client.Labelled(service.Namespace, discoveryv1.LabelServiceName, service.Name)) {
		for _, endpoint := range slice.Endpoints {
			if ptr.Deref(endpoint.Conditions.Ready, true) {
				ready = append(ready, endpoint)
			}
		}
	}
	return ready
}

// unserved returns why connections to a Service would fail. One that was left without Pods on
// purpose is a problem only if it is needed.
func (q *inquiry) unserved(service *corev1.Service, needed bool) []Problem {
	var selected []*corev1.Pod
	switch {
	case service.Spec.Type == corev1.ServiceTypeExternalName:
		return nil
	case len(service.Spec.Selector) == 0:
		var ready []discoveryv1.Endpoint
		if !needed || !q.sees(func() { ready = q.readyEndpoints(service) }) || len(ready) > 0 {
			return nil
		}
		return at(service, "has no endpoints", Problem{
			Cause: NoEndpoints, Summary: "The Service has no selector, and nobody has given it endpoints.",
			Fixes: []Fix{fix("Select its Pods, or create an EndpointSlice for it.", on(service, "set selector", "<LABELS>"))},
		})
	case !q.sees(func() { selected = q.podsWith(service.Namespace, service.Spec.Selector) }):
		return nil
	case len(selected) == 0:
		return via(service, "has no endpoints", q.unselected(service, needed))
	}
	if problems := q.wrongPorts(service, selected); problems != nil {
		return at(service, "has a wrong port", problems[0])
	}
	if slices.ContainsFunc(selected, func(pod *corev1.Pod) bool {
		return podstate.Ready(pod) || service.Spec.PublishNotReadyAddresses && pod.Status.PodIP != ""
	}) {
		return nil
	}
	return via(service, "has no ready endpoints", q.pods(selected))
}

// workloadsIn returns those of a namespace that no other owns.
func (q *inquiry) workloadsIn(namespace string) (all []object.Object) {
	for _, resource := range surveyed[:slices.Index(surveyed, pods)] {
		all = append(all, slices.DeleteFunc(q.List(resource, object.Query{Namespace: namespace}), q.seenThroughOwner)...)
	}
	return all
}

// unselected is for a Service whose selector matches no Pod.
func (q *inquiry) unselected(service *corev1.Service, needed bool) []Problem {
	selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
	for _, workload := range q.workloadsIn(service.Namespace) {
		if template := templateOf(workload); template == nil || !selector.Matches(labels.Set(template.Labels)) {
			continue
		}
		if replicas, scales := replicasOf(workload); scales && replicas == 0 {
			return q.scaledToZero(workload, needed, "")
		}
		return q.explain(workload)
	}
	if !needed && !q.longSince(lastChange(service)) {
		return nil
	}
	problem := Problem{Cause: SelectorMatchesNothing, Summary: fmt.Sprintf("No Pod in %s has the labels %v.", service.Namespace, selector)}
	best, bestScore := (*corev1.Pod)(nil), 0
	for _, pod := range q.podsWith(service.Namespace, nil) {
		if _, score := nearestSelector(service, pod); score > bestScore {
			best, bestScore = pod, score
		}
	}
	if best == nil {
		problem.Fixes = []Fix{fix("Start its Pods, or select others.", on(service, "set selector", "<LABELS>"))}
		return []Problem{problem}
	}
	meant, _ := nearestSelector(service, best)
	problem.Evidence = []string{fmt.Sprintf("The nearest is %v, with %s.", refTo(best), labelsText(best.Labels))}
	problem.Fixes = []Fix{fix(fmt.Sprintf("If the Pods with %s were meant, select those.", labelsText(meant)), on(service, "set selector", labelsText(meant)))}
	return []Problem{problem}
}

// nearestSelector returns what is left of a Service's if it is to match a Pod, and how like it that is.
func nearestSelector(service *corev1.Service, pod *corev1.Pod) (selector map[string]string, score int) {
	selector = map[string]string{}
	keys := slices.Sorted(maps.Keys(pod.Labels))
	for key, value := range service.Spec.Selector {
		for _, has := range slices.Concat(nearest.Matches(key, keys), keys) {
			sameKey, sameValue := has == key, pod.Labels[has] == value
			if sameValue || sameKey && (nearest.Matches(value, []string{pod.Labels[has]}) != nil || pod.Labels[has] == service.Name) {
				if selector[has], score = pod.Labels[has], score+1; sameKey && sameValue {
					score++
				}
				break
			}
		}
	}
	return selector, score
}

// wrongPorts finds a targetPort that no Pod has. A program may listen on a number that it does not
// declare, so numbers count as wrong only if none of them is declared, and each container declares others.
func (q *inquiry) wrongPorts(service *corev1.Service, selected []*corev1.Pod) (problems []Problem) {
	var declared []corev1.ContainerPort
	var shown []string
	silent := false
	for _, pod := range selected {
		silent = silent || slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return len(c.Ports) == 0 })
		for _, c := range containersOf(&pod.Spec) {
			for _, port := range c.Ports {
				if port.HostPort = 0; !slices.Contains(declared, port) {
					declared, shown = append(declared, port), append(shown, strings.TrimSpace(fmt.Sprintf("%s %d/%s", port.Name, port.ContainerPort, port.Protocol)))
				}
			}
		}
	}
	reaches := func(port corev1.ServicePort) bool {
		return slices.ContainsFunc(declared, func(d corev1.ContainerPort) bool { return isPort(d, port.TargetPort) && d.Protocol == port.Protocol })
	}
	for i, port := range service.Spec.Ports {
		named := port.TargetPort.Type == intstr.String
		if reaches(port) || !named && len(declared) == 0 {
			continue
		}
		problem := Problem{
			Cause: WrongPort, Summary: fmt.Sprintf("Port %d of the Service leads to %v/%s, which its Pods do not declare.", port.Port, &port.TargetPort, port.Protocol),
			Evidence: []string{fmt.Sprintf("They declare [%s].", some(shown))},
		}
		if !named && (silent || slices.ContainsFunc(service.Spec.Ports, reaches) || slices.ContainsFunc(selected, func(pod *corev1.Pod) bool { return probedAt(pod, port.TargetPort) })) {
			if service.UID == q.subject {
				q.note("%s They may listen there all the same.", problem.Summary)
			}
			continue
		}
		if !named {
			problem.Evidence = append(problem.Evidence, "If they listen there all the same, this is no fault.")
		}
		for _, other := range declared {
			if other.Protocol == port.Protocol {
				problem.Fixes = append(problem.Fixes, fix(fmt.Sprintf("Lead it to %d.", other.ContainerPort), replace(service, fmt.Sprintf("/spec/ports/%d/targetPort", i), other.ContainerPort)))
			}
		}
		if problem.Fixes == nil {
			problem.Fixes = []Fix{fix("Lead it to the number that they listen on.", on(service, "patch", "--type=json", "-p", fmt.Sprintf(`[{"op":"add","path":"/spec/ports/%d/targetPort","value":<PORT>}]`, i)))}
		}
		problems = append(problems, problem)
	}
	return problems
}

// probedAt reports whether a Pod is known to listen at a port.
func probedAt(pod *corev1.Pod, port intstr.IntOrString) bool {
	return podstate.Ready(pod) && slices.ContainsFunc(containersOf(&pod.Spec), func(c *corev1.Container) bool {
		return ptr.Deref(portOf(c.ReadinessProbe), intstr.IntOrString{}) == port || ptr.Deref(portOf(c.LivenessProbe), intstr.IntOrString{}) == port
	})
}

// backendAt is backend for one that a route names at some place in its spec, with a port.
func (q *inquiry) backendAt(route object.Object, key object.Key, port intstr.IntOrString, namePlace string, setPort func(int32) Command) []Problem {
	service := client.Get[*corev1.Service](q, key)
	if service == nil {
		problems := q.backend(key)
		for _, near := range nearest.Matches(key.Name, q.names(services, key.Namespace)) {
			if len(problems) > 0 {
				problems[0].Fixes = slices.Insert(problems[0].Fixes, len(problems[0].Fixes)-1, fix("If "+near+" was meant, name that.", replace(route, namePlace, near)))
			}
		}
		return problems
	}
	if _, has := servicePort(service, port); has || len(service.Spec.Ports) == 0 {
		return q.unserved(service, route.GetUID() == q.subject)
	}
	first := service.Spec.Ports[0].Port
	return at(service, fmt.Sprint("has no port ", &port), Problem{
		Cause: WrongPort, Summary: fmt.Sprintf("The Service %s has no port %v.", key.Name, &port), Fixes: []Fix{fix(fmt.Sprintf("Use its port %d.", first), setPort(first))},
	})
}

func servicePort(service *corev1.Service, port intstr.IntOrString) (corev1.ServicePort, bool) {
	for _, has := range service.Spec.Ports {
		if isPort(corev1.ContainerPort{Name: has.Name, ContainerPort: has.Port}, port) {
			return has, true
		}
	}
	return corev1.ServicePort{}, false
}
