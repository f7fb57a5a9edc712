// Package router routes HTTP by Ingresses and by Gateway API. Its packages ingress and gateway
// turn objects into tables, engine serves those, and this one keeps it all in step.
package router

import (
	"cmp"
	"iter"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/router/engine"
	"github.com/proa-project/proa/internal/network/router/gateway"
	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/object"
)

// Name labels the router's Services, and must be the manager that the component writes as.
const Name = "proa-router"

// retryAfter is the longest wait after a failure, whose cause may end unannounced.
const retryAfter = 10 * time.Second

var (
	ingresses      = client.ResourceOf[*networkingv1.Ingress]()
	ingressClasses = client.ResourceOf[*networkingv1.IngressClass]()
	services       = client.ResourceOf[*corev1.Service]()
	endpointSlices = client.ResourceOf[*discoveryv1.EndpointSlice]()
	secrets        = client.ResourceOf[*corev1.Secret]()
)

// task is mostly to look after the object that it names. Under services it is to serve all
// Ingresses, and under endpointSlices to fill the pool of the Service with that key.
type task = engine.Owner

type router struct {
	env    *loop.Env
	engine *engine.Engine
	// address is where the engine listens.
	address netip.Addr
	queue   *loop.Queue[task]
	reads   *reads

	keys    refs.Keys
	decoded gateway.Decoded
	fronts  map[task]*frontState
	pools   map[object.Key]*pool
	// said holds the warnings that each task gave last.
	said map[task]map[warning]bool
}

// Component returns the router for an engine that listens at an address which all nodes reach.
func Component(e *engine.Engine, address netip.Addr) loop.Component {
	return func(env *loop.Env) {
		env.SetEventSource(corev1.EventSource{Component: Name})
		r := &router{
			env: env, engine: e, address: address, keys: refs.Keys{}, decoded: gateway.Decoded{},
			fronts: map[task]*frontState{}, pools: map[object.Key]*pool{}, said: map[task]map[warning]bool{},
		}
		r.queue = loop.NewQueue(env, r.decide)
		r.queue.MaxBackOff = retryAfter
		r.reads = newReads(env, r.queue.Add, r.changed)
		r.watchIngresses()
		r.watchDefinitions()
		// The engine outlives the component, and may serve what has gone meanwhile.
		for _, resource := range []object.Resource{services, gateway.Gateways} {
			for _, key := range e.Serving(resource) {
				r.queue.Add(task{Resource: resource, Key: key})
			}
		}
	}
}

// changed wakes an object's own task, and reports whether the change can matter to others.
func (r *router) changed(resource object.Resource, old, obj object.Object) bool {
	key := object.KeyOf(loop.Latest(old, obj))
	if old != nil {
		delete(r.decoded, old.GetUID())
	}
	switch resource {
	case secrets:
		delete(r.keys, key)
	case ingresses, gateway.Classes, gateway.Gateways, gateway.HTTPRoutes, gateway.GRPCRoutes:
		r.queue.Add(task{Resource: resource, Key: key})
		if old != nil && obj != nil && old.GetGeneration() == obj.GetGeneration() && object.Equal(old.GetAnnotations(), obj.GetAnnotations()) {
			return false
		}
		if resource == ingresses {
			r.queue.Add(ingressFront)
		}
	}
	return true
}

func (r *router) decide(t task) loop.Plan {
	view := r.reads.begin(t)
	defer view.end()
	resolver := refs.Resolver{Reader: view, Keys: r.keys}
	world := gateway.World{Resolver: resolver, Now: r.env.Now(), Decoded: r.decoded}
	var plan loop.Plan
	switch t.Resource {
	case endpointSlices:
		r.fill(view, t.Key)
	case ingressClasses:
		plan = mendIngressClass(view)
	case services:
		plan = r.serveIngresses(view, resolver)
	case ingresses:
		plan = addressIngress(view)
	case gateway.Classes:
		plan = r.judgeClass(view, world)
	case gateway.Gateways:
		plan = r.serveGateway(view, world)
	default:
		plan = r.judgeRoute(view, world)
	}
	if view.early {
		return loop.Plan{}
	}
	return plan
}

// warning is a refs.Warning that holds on to no object.
type warning struct {
	uid, reason, message string
}

// warn records the warnings that a task did not give last time.
func (r *router) warn(view *view, warnings []refs.Warning) {
	if view.early {
		return
	}
	before, now := r.said[view.task], map[warning]bool{}
	for _, w := range warnings {
		same := warning{string(w.Object.GetUID()), w.Reason, w.Message}
		if !before[same] && !now[same] {
			r.env.Record(loop.Warning(w.Object, w.Reason, "%s", w.Message))
		}
		now[same] = true
	}
	if r.said[view.task] = now; len(now) == 0 {
		delete(r.said, view.task)
	}
}

// sorted puts tasks in an order that does not depend on that of a map.
func sorted(tasks iter.Seq[task]) []task {
	return slices.SortedFunc(tasks, func(a, b task) int {
		return cmp.Or(cmp.Compare(a.Resource.Resource, b.Resource.Resource), cmp.Compare(a.Key.Namespace, b.Key.Namespace), cmp.Compare(a.Key.Name, b.Key.Name))
	})
}
