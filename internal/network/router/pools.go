package router

import (
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/proa-project/proa/internal/network/router/engine"
	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/object"
)

// pool is the engine's, with a count of the fronts that lead to it.
type pool struct {
	engine.Pool
	users int
}

var byService = &object.Index{Values: func(obj object.Object) []string {
	return []string{object.Key{Namespace: obj.GetNamespace(), Name: obj.GetLabels()[discoveryv1.LabelServiceName]}.String()}
}}

// fill gives a Service's pool its endpoints, which takes effect with the next request.
func (r *router) fill(view *view, service object.Key) {
	if p := r.pools[service]; p != nil {
		p.Set(refs.Endpoints(refs.List[*discoveryv1.EndpointSlice](view, object.Query{Index: byService, Value: service.String()})))
	}
}

// usePools trades the pools that a front had for those of the Services that it needs now.
func (r *router) usePools(had map[object.Key]*engine.Pool, needed map[object.Key]bool) map[object.Key]*engine.Pool {
	pools := make(map[object.Key]*engine.Pool, len(needed))
	for service := range needed {
		if r.pools[service] == nil {
			r.pools[service] = &pool{}
			r.fill(r.reads.begin(task{Resource: endpointSlices, Key: service}), service)
		}
		r.pools[service].users++
		pools[service] = &r.pools[service].Pool
	}
	for service := range had {
		if r.pools[service].users--; r.pools[service].users == 0 {
			delete(r.pools, service)
			r.reads.forget(task{Resource: endpointSlices, Key: service})
		}
	}
	return pools
}
