package gateway

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/utils/ptr"
	v1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/network/router/table"
	"github.com/proa-project/proa/internal/object"
)

// route is an HTTPRoute or a GRPCRoute in the terms of a table.
type route struct {
	referrer
	world     World
	parents   []v1.ParentReference
	hostnames []v1.Hostname
	status    *v1.RouteStatus

	entries []entry
	// sound is whether any rule is valid.
	sound               bool
	dropped, unresolved *flaw
	ignored             []string
}

// entry is one match of a rule. The greatest rank is tried first.
type entry struct {
	table.Route
	rank []int
}

// errExtension is the one way for a valid rule to have filters that cannot be run.
var errExtension = errors.New("the router knows no extensions, so the filter's requests get 500")

func (w World) route(obj object.Object) (*route, error) {
	if obj.(*object.Custom).Resource == GRPCRoutes {
		typed, err := decode[v1.GRPCRoute](w, obj)
		if err != nil {
			return nil, err
		}
		r := &route{referrer: referrer{grpcKind, typed.Namespace}, world: w, parents: typed.Spec.ParentRefs, hostnames: typed.Spec.Hostnames, status: &typed.Status.RouteStatus}
		for i, rule := range orOne(typed.Spec.Rules) {
			entries, err := compile(rule.Matches, grpcEntry)
			r.addRule(i, asHTTP(rule), entries, err)
		}
		return r, nil
	}
	typed, err := decode[v1.HTTPRoute](w, obj)
	if err != nil {
		return nil, err
	}
	r := &route{referrer: referrer{httpKind, typed.Namespace}, world: w, parents: typed.Spec.ParentRefs, hostnames: typed.Spec.Hostnames, status: &typed.Status.RouteStatus}
	for i, rule := range orOne(typed.Spec.Rules) {
		entries, err := compile(rule.Matches, httpEntry)
		r.addRule(i, rule, entries, err)
	}
	return r, nil
}

// orOne gives an empty list the zero value, which for rules and matches means every request.
func orOne[T any](list []T) []T {
	if len(list) == 0 {
		return make([]T, 1)
	}
	return list
}

func compile[M any](matches []M, one func(M) (entry, error)) (entries []entry, err error) {
	for _, match := range orOne(matches) {
		e, err := one(match)
		if err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	return entries, nil
}

// asHTTP returns all of a rule but its matches.
func asHTTP(rule v1.GRPCRouteRule) v1.HTTPRouteRule {
	filters := func(given []v1.GRPCRouteFilter) (filters []v1.HTTPRouteFilter) {
		for _, f := range given {
			filters = append(filters, v1.HTTPRouteFilter{
				Type: v1.HTTPRouteFilterType(f.Type), RequestHeaderModifier: f.RequestHeaderModifier,
				ResponseHeaderModifier: f.ResponseHeaderModifier, RequestMirror: f.RequestMirror, ExtensionRef: f.ExtensionRef,
			})
		}
		return filters
	}
	converted := v1.HTTPRouteRule{Filters: filters(rule.Filters), SessionPersistence: rule.SessionPersistence}
	for _, ref := range rule.BackendRefs {
		converted.BackendRefs = append(converted.BackendRefs, v1.HTTPBackendRef{BackendRef: ref.BackendRef, Filters: filters(ref.Filters)})
	}
	return converted
}

// addRule has a rule that cannot be carried out answer 500. Its filters might have been a
// guard, so its requests must neither pass without them nor fall to a wider rule.
func (r *route) addRule(i int, rule v1.HTTPRouteRule, entries []entry, badMatch error) {
	action, err := r.action(rule)
	if err != nil {
		action = &table.Action{}
	}
	if errors.Is(err, errExtension) {
		r.unresolved, err = r.unresolved.and(flawed(v1.RouteReasonInvalidKind, "%v", err)), nil
	}
	if err = errors.Join(badMatch, err); err != nil {
		r.dropped = r.dropped.and(flawed(v1.RouteReasonUnsupportedValue, "Dropped Rule %d: %v", i, err))
	}
	r.sound = r.sound || err == nil
	for _, e := range entries {
		e.Action = action
		r.entries = append(r.entries, e)
	}
	if rule.Retry != nil {
		r.ignored = append(r.ignored, fmt.Sprintf("rules[%d].retry", i))
	}
	if rule.SessionPersistence != nil {
		r.ignored = append(r.ignored, fmt.Sprintf("rules[%d].sessionPersistence", i))
	}
}

// refusal says why no Gateway can take the route.
func (r *route) refusal() *flaw {
	if r.sound {
		return nil
	}
	return r.dropped
}

func (r *route) action(rule v1.HTTPRouteRule) (action *table.Action, err error) {
	action = &table.Action{}
	if action.Filters, err = r.filters(rule.Filters); err != nil {
		return nil, err
	}
	for _, ref := range rule.BackendRefs {
		backend := table.Backend{Weight: int(ptr.Deref(ref.Weight, 1))}
		if backend.Filters, err = r.filters(ref.Filters); err != nil {
			return nil, err
		}
		var found bool
		if backend.Target, found = r.target(ref.BackendObjectReference); !found {
			backend.Refusal = http.StatusInternalServerError
		}
		action.Backends = append(action.Backends, backend)
	}
	// There is one try for a request, so the shorter limit is the one that strikes.
	timeouts := ptr.Deref(rule.Timeouts, v1.HTTPRouteTimeouts{})
	for _, text := range []*v1.Duration{timeouts.Request, timeouts.BackendRequest} {
		if limit, err := time.ParseDuration(string(ptr.Deref(text, "0s"))); err != nil {
			return nil, err
		} else if limit > 0 && (action.Timeout == 0 || limit < action.Timeout) {
			action.Timeout = limit
		}
	}
	return action, nil
}

// target follows a reference to a backend, or notes why it cannot.
func (r *route) target(ref v1.BackendObjectReference) (target table.Target, found bool) {
	fail := func(reason v1.RouteConditionReason, err error) (table.Target, bool) {
		r.unresolved = r.unresolved.and(flawed(reason, "%v", err))
		return table.Target{}, false
	}
	if ptr.Deref(ref.Group, "") != "" || ptr.Deref(ref.Kind, "Service") != "Service" {
		return fail(v1.RouteReasonInvalidKind, fmt.Errorf("%s: %w", ref.Name, refs.ErrKind))
	}
	key, err := r.world.follow(r.referrer, "Service", ref.Namespace, ref.Name)
	if err != nil {
		return fail(v1.RouteReasonRefNotPermitted, err)
	}
	switch target, err = r.world.Target(key, "", ptr.Deref(ref.Port, 0)); {
	case errors.Is(err, refs.ErrProtocol):
		return fail(v1.RouteReasonUnsupportedProtocol, err)
	case errors.Is(err, refs.ErrExternalName):
		return fail(v1.RouteReasonInvalidKind, err)
	case err != nil:
		return fail(v1.RouteReasonBackendNotFound, err)
	}
	target.H2C = target.H2C || r.kind == grpcKind
	return target, true
}

// siteOf takes routes in the order in which they win a tie.
func siteOf(routes []attached) *table.Site {
	byHost := map[string][]entry{}
	for _, r := range routes {
		for _, host := range r.hosts {
			byHost[host] = append(byHost[host], r.entries...)
		}
	}
	site := &table.Site{Routes: table.Hosts[[]table.Route]{}}
	for host, entries := range byHost {
		slices.SortStableFunc(entries, func(a, b entry) int { return slices.Compare(b.rank, a.rank) })
		for _, e := range entries {
			site.Routes[host] = append(site.Routes[host], e.Route)
		}
	}
	return site
}
