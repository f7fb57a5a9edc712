package gateway

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/network/router/table"
	"github.com/proa-project/proa/internal/object"
)

// byParent gives the key of each of a route's parents, whatever its kind.
var byParent = &object.Index{Values: func(obj object.Object) (keys []string) {
	field, _, _ := unstructured.NestedFieldNoCopy(obj.(*object.Custom).Content, "spec", "parentRefs")
	parents, _ := field.([]any)
	for _, parent := range parents {
		ref, _ := parent.(map[string]any)
		namespace, _ := ref["namespace"].(string)
		name, _ := ref["name"].(string)
		keys = append(keys, object.Key{Namespace: cmp.Or(namespace, obj.GetNamespace()), Name: name}.String())
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}}

// attached is a route on a listener, with the hosts that the two have in common.
type attached struct {
	*route
	hosts []string
}

// gatewayOf returns the key of the Gateway that a reference names, or false for another kind.
func (r *route) gatewayOf(ref v1.ParentReference) (object.Key, bool) {
	key := object.Key{Namespace: cmp.Or(string(ptr.Deref(ref.Namespace, "")), r.namespace), Name: string(ref.Name)}
	return key, ptr.Deref(ref.Group, v1.GroupName) == v1.GroupName && ptr.Deref(ref.Kind, "Gateway") == "Gateway"
}

// attachRoutes gives each listener its routes, in the order in which they win a tie.
func (w World) attachRoutes(g *v1.Gateway, listeners []*listener) {
	children := object.Query{Index: byParent, Value: object.KeyOf(g).String()}
	all := slices.Concat(w.List(HTTPRoutes, children), w.List(GRPCRoutes, children))
	slices.SortStableFunc(all, refs.ByAge)
	for _, obj := range all {
		r, err := w.route(obj)
		if err != nil || r.refusal() != nil {
			continue
		}
		for _, l := range listeners {
			if slices.ContainsFunc(r.parents, func(ref v1.ParentReference) bool {
				key, isGateway := r.gatewayOf(ref)
				return isGateway && key == object.KeyOf(g) && selects(ref, l.Listener)
			}) && w.refusalBy(g, l.Listener, r) == nil {
				l.routes = append(l.routes, attached{r, r.hostsOn(l.Listener)})
			}
		}
	}
}

func selects(ref v1.ParentReference, l *v1.Listener) bool {
	return ptr.Deref(ref.SectionName, l.Name) == l.Name && ptr.Deref(ref.Port, l.Port) == l.Port
}

// refusalBy says why a listener does not take a route.
func (w World) refusalBy(g *v1.Gateway, l *v1.Listener, r *route) *flaw {
	switch kinds, _ := kindsOf(l); {
	case !hasKind(kinds, r.kind):
		return flawed(v1.RouteReasonNotAllowedByListeners, "the listener %s takes no %s", l.Name, r.kind)
	case !w.allows(g, l, r.namespace):
		return flawed(v1.RouteReasonNotAllowedByListeners, "the allowedRoutes of the listener %s leave out the namespace %s", l.Name, r.namespace)
	case len(r.hostsOn(l)) == 0:
		return flawed(v1.RouteReasonNoMatchingListenerHostname, "the listener %s serves only %s", l.Name, hostOf(l))
	}
	return nil
}

func (w World) allows(g *v1.Gateway, l *v1.Listener, namespace string) bool {
	allowed := ptr.Deref(ptr.Deref(l.AllowedRoutes, v1.AllowedRoutes{}).Namespaces, v1.RouteNamespaces{})
	switch ptr.Deref(allowed.From, v1.NamespacesFromSame) {
	case v1.NamespacesFromAll:
		return true
	case v1.NamespacesFromSame:
		return namespace == g.Namespace
	case v1.NamespacesFromSelector:
		selector, err := metav1.LabelSelectorAsSelector(allowed.Selector)
		found := refs.Get[*corev1.Namespace](w, object.Key{Name: namespace})
		return err == nil && found != nil && selector.Matches(labels.Set(found.Labels))
	}
	return false
}

func (r *route) hostsOn(l *v1.Listener) (hosts []string) {
	if len(r.hostnames) == 0 {
		return []string{hostOf(l)}
	}
	for _, name := range r.hostnames {
		if host, overlaps := table.Overlap(hostOf(l), string(name)); overlaps && !slices.Contains(hosts, host) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// refusalOf says why none of the listeners that a reference selects takes a route.
func (w World) refusalOf(g *v1.Gateway, ref v1.ParentReference, r *route) (all *flaw) {
	for i := range g.Spec.Listeners {
		if l := &g.Spec.Listeners[i]; selects(ref, l) {
			switch refusal := w.refusalBy(g, l, r); {
			case refusal == nil:
				return nil
			case refusal.reason == string(v1.RouteReasonNoMatchingListenerHostname): // The nearest miss gives the reason.
				all = refusal.and(all)
			default:
				all = all.and(refusal)
			}
		}
	}
	return cmp.Or(all, flawed(v1.RouteReasonNoMatchingParent, "the Gateway has no listener with that sectionName and port"))
}

// Route judges an HTTPRoute or a GRPCRoute. It leaves what other controllers say of it.
func (w World) Route(obj object.Object) Report {
	r, err := w.route(obj)
	if err != nil {
		return unreadable(obj, err)
	}
	var ours []v1.RouteParentStatus
	for _, ref := range r.parents {
		key, isGateway := r.gatewayOf(ref)
		g := get[v1.Gateway](w, Gateways, key)
		if !isGateway || g == nil || w.classOf(g) == nil {
			continue
		}
		refusal := cmp.Or(w.refusalOf(g, ref, r), r.refusal())
		conditions := []metav1.Condition{holds(accepted, refusal), holds(resolvedRefs, r.unresolved)}
		if refusal == nil && r.dropped != nil {
			conditions = append(conditions, r.dropped.condition(partiallyInvalid, metav1.ConditionTrue))
		}
		ours = append(ours, v1.RouteParentStatus{ParentRef: ref, ControllerName: refs.Controller, Conditions: conditions})
	}
	var warnings []refs.Warning
	if len(ours) > 0 {
		warnings = ignored(obj, r.ignored)
	}
	return report(&v1.RouteStatus{Parents: w.merge(obj.GetGeneration(), r.status.Parents, ours)}, r.status, warnings)
}

// merge keeps entries where they stand, or two controllers would reorder them for ever.
func (w World) merge(generation int64, before, ours []v1.RouteParentStatus) []v1.RouteParentStatus {
	merged := []v1.RouteParentStatus{}
	add := func(entry v1.RouteParentStatus, old []metav1.Condition) {
		entry.Conditions = w.stamp(generation, old, entry.Conditions...)
		merged = append(merged, entry)
	}
	for _, old := range before {
		i := slices.IndexFunc(ours, func(entry v1.RouteParentStatus) bool {
			return object.Equal(entry.ParentRef, old.ParentRef)
		})
		if old.ControllerName != refs.Controller {
			merged = append(merged, old)
		} else if i >= 0 {
			add(ours[i], old.Conditions)
			ours = slices.Delete(ours, i, i+1)
		}
	}
	for _, entry := range ours {
		add(entry, nil)
	}
	return merged
}
