package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

var (
	gateways       = object.Resource{Group: gatewayv1.GroupName, Resource: "gateways"}
	gatewayClasses = object.Resource{Group: gatewayv1.GroupName, Resource: "gatewayclasses"}
)

// anyRoute is what the kinds of route have in common.
type anyRoute struct {
	Spec struct {
		gatewayv1.CommonRouteSpec
		Rules []struct {
			BackendRefs []gatewayv1.BackendObjectReference
		}
	}
	Status gatewayv1.RouteStatus
}

func failing(conditions []metav1.Condition, kinds ...string) (metav1.Condition, bool) {
	for _, condition := range conditions {
		if condition.Status == metav1.ConditionFalse && slices.Contains(kinds, condition.Type) {
			return condition, true
		}
	}
	return metav1.Condition{}, false
}

func (q *inquiry) route(obj *object.Custom) (problems []Problem) {
	route := ptr.Deref(wire.As[anyRoute](obj), anyRoute{})
	if len(route.Spec.ParentRefs) == 0 {
		problems = []Problem{{Cause: RouteNotAccepted, Summary: "The route names no Gateway.", Fixes: []Fix{fix("Name one.", patch(obj, []tree{{"name": "<GATEWAY>"}}, "spec", "parentRefs"))}}}
	}
	for i, parent := range route.Spec.ParentRefs {
		if ptr.Deref(parent.Kind, "Gateway") == "Gateway" {
			problems = append(problems, q.attachment(obj, route, i)...)
		}
	}
	forbidden := slices.ContainsFunc(route.Status.Parents, func(status gatewayv1.RouteParentStatus) bool {
		condition, _ := failing(status.Conditions, string(gatewayv1.RouteConditionResolvedRefs))
		return condition.Reason == string(gatewayv1.RouteReasonRefNotPermitted)
	})
	for i, rule := range route.Spec.Rules {
		for j, backend := range rule.BackendRefs {
			key, place := object.Key{Namespace: cmp.Or(string(ptr.Deref(backend.Namespace, "")), obj.Namespace), Name: string(backend.Name)}, fmt.Sprintf("/spec/rules/%d/backendRefs/%d", i, j)
			if ptr.Deref(backend.Kind, "Service") != "Service" {
				continue
			}
			if forbidden && key.Namespace != obj.Namespace {
				problems = append(problems, q.ungranted(obj, key))
				continue
			}
			problems = append(problems, q.backendAt(obj, key, intstr.FromInt32(ptr.Deref(backend.Port, 0)), place+"/name", func(port int32) Command { return replace(obj, place+"/port", port) })...)
		}
	}
	return via(obj, "does not serve all", problems)
}

func (q *inquiry) ungranted(route *object.Custom, service object.Key) Problem {
	grants, _ := q.types.Of(object.Resource{Group: gatewayv1.GroupName, Resource: "referencegrants"})
	return Problem{
		Cause: ReferenceNotPermitted, Summary: fmt.Sprintf("The Service %v is in another namespace, which has not allowed routes of %s to use it.", service, route.Namespace),
		Fixes: []Fix{fix("Allow it.", create(gatewayv1.GroupName+"/"+grants.Version, "ReferenceGrant", object.Key{Namespace: service.Namespace, Name: service.Name + "-for-" + route.Namespace}, tree{"spec": tree{
			"from": []tree{{"group": gatewayv1.GroupName, "kind": route.Kind, "namespace": route.Namespace}}, "to": []tree{{"group": "", "kind": "Service", "name": service.Name}},
		}}))},
	}
}

// attachment returns why one of a route's parents has not accepted it.
func (q *inquiry) attachment(obj *object.Custom, route anyRoute, i int) []Problem {
	parent := route.Spec.ParentRefs[i]
	key := object.Key{Namespace: cmp.Or(string(ptr.Deref(parent.Namespace, "")), obj.Namespace), Name: string(parent.Name)}
	if q.lacks(gateways, key) {
		problem := Problem{Cause: MissingGateway, Chain: absent(gatewayv1.GroupName, "Gateway", key), Summary: fmt.Sprintf("The Gateway %v does not exist.", key)}
		for _, other := range q.List(gateways, object.Query{}) {
			if nearest.Matches(key.Name, []string{other.GetName()}) != nil {
				problem.Fixes = append(problem.Fixes, fix(fmt.Sprintf("If %v was meant, name that.", object.KeyOf(other)),
					replace(obj, fmt.Sprint("/spec/parentRefs/", i), tree{"namespace": other.GetNamespace(), "name": other.GetName()})))
			}
		}
		problem.Fixes = append(problem.Fixes, fix("Create it."))
		return []Problem{problem}
	}
	found := q.Get(gateways, key)
	if found != nil && q.explain(found) != nil {
		return q.explain(found)
	}
	listeners := ptr.Deref(wire.As[gatewayv1.Gateway](found), gatewayv1.Gateway{}).Spec.Listeners
	for _, status := range route.Status.Parents {
		if status.ParentRef.Name != parent.Name || !ptr.Equal(status.ParentRef.SectionName, parent.SectionName) {
			continue
		}
		condition, refused := failing(status.Conditions, string(gatewayv1.RouteConditionAccepted))
		if !refused {
			return nil
		}
		problem := fromCondition(RouteNotAccepted, condition)
		if found == nil {
			return []Problem{problem}
		}
		for n, listener := range listeners {
			problem.Fixes = append(problem.Fixes, attachTo(obj, i, found, n, listener, gatewayv1.RouteConditionReason(condition.Reason))...)
			problem.Evidence = append(problem.Evidence, "The Gateway has the listener "+compact(listener))
		}
		return at(found, "has not accepted it", problem)
	}
	if !q.longSince(lastChange(obj)) {
		return nil
	}
	return []Problem{{Cause: NoController, Summary: fmt.Sprintf("The controller of the Gateway %v has said nothing of the route.", key), Fixes: []Fix{fix("Check that it runs, and serves this kind of route.")}}}
}

// attachTo returns the change by which a listener would take a route.
func attachTo(route object.Object, parent int, gateway object.Object, n int, listener gatewayv1.Listener, reason gatewayv1.RouteConditionReason) []Fix {
	switch reason {
	case gatewayv1.RouteReasonNotAllowedByListeners:
		allowed := ptr.Deref(ptr.Deref(listener.AllowedRoutes, gatewayv1.AllowedRoutes{}).Namespaces, gatewayv1.RouteNamespaces{})
		if allowed.Selector != nil && len(allowed.Selector.MatchExpressions) == 0 {
			return []Fix{fix(fmt.Sprintf("Give the namespace the labels that the listener %s selects.", listener.Name),
				kubectl("", append([]string{"label", "--overwrite", "namespace", route.GetNamespace()}, strings.Split(labelsText(allowed.Selector.MatchLabels), ",")...)...))}
		}
		if ptr.Deref(allowed.From, gatewayv1.NamespacesFromSame) == gatewayv1.NamespacesFromSame && route.GetNamespace() != gateway.GetNamespace() {
			both := metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpIn, Values: []string{gateway.GetNamespace(), route.GetNamespace()}}
			return []Fix{fix(fmt.Sprintf("Open the listener %s to the route's namespace.", listener.Name),
				replace(gateway, fmt.Sprintf("/spec/listeners/%d/allowedRoutes/namespaces", n), tree{"from": "Selector", "selector": tree{"matchExpressions": []any{both}}}))}
		}
	case gatewayv1.RouteReasonNoMatchingListenerHostname:
		return []Fix{fix(fmt.Sprintf("Take the host name of the listener %s.", listener.Name), patch(route, nil, "spec", "hostnames"))}
	case gatewayv1.RouteReasonNoMatchingParent:
		return []Fix{fix(fmt.Sprintf("Attach it to the listener %s.", listener.Name),
			replace(route, fmt.Sprint("/spec/parentRefs/", parent), tree{"namespace": gateway.GetNamespace(), "name": gateway.GetName(), "sectionName": listener.Name}))}
	}
	return nil
}

func (q *inquiry) gateway(obj *object.Custom) []Problem {
	gateway := ptr.Deref(wire.As[gatewayv1.Gateway](obj), gatewayv1.Gateway{})
	key := object.Key{Name: string(gateway.Spec.GatewayClassName)}
	if q.lacks(gatewayClasses, key) {
		problem := Problem{Cause: MissingClass, Chain: absent(gatewayv1.GroupName, "GatewayClass", key), Summary: fmt.Sprintf("The GatewayClass %s does not exist.", key.Name)}
		for _, name := range q.names(gatewayClasses, "") {
			problem.Fixes = append(problem.Fixes, fix("Use the class "+name+".", patch(obj, name, "spec", "gatewayClassName")))
		}
		problem.Fixes = append(problem.Fixes, fix("Install the controller that brings it."))
		return at(obj, "is not served", problem)
	}
	if class := q.Get(gatewayClasses, key); class != nil && q.explain(class) != nil {
		return via(obj, "is not served", q.explain(class))
	}
	conditions := gateway.Status.Conditions
	for _, listener := range gateway.Status.Listeners {
		conditions = append(slices.Clone(listener.Conditions), conditions...)
	}
	if condition, fails := failing(conditions, "Accepted", "ResolvedRefs", "Programmed"); fails && q.longSince(lastChange(obj)) {
		return at(obj, "is not served", fromCondition(ReportedByController, condition))
	}
	return nil
}

func (q *inquiry) gatewayClass(obj *object.Custom) []Problem {
	class := ptr.Deref(wire.As[gatewayv1.GatewayClass](obj), gatewayv1.GatewayClass{})
	if condition, fails := failing(class.Status.Conditions, "Accepted"); fails {
		return at(obj, "is not accepted", fromCondition(ReportedByController, condition))
	}
	if slices.ContainsFunc(class.Status.Conditions, func(c metav1.Condition) bool { return c.Status == metav1.ConditionTrue }) || !q.longSince(lastChange(obj)) {
		return nil
	}
	return at(obj, "is not accepted", Problem{
		Cause: NoController, Summary: fmt.Sprintf("The controller %s has not accepted the class.", class.Spec.ControllerName), Fixes: []Fix{fix("Install or start it.")},
	})
}
