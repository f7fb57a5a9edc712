package router

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/router/engine"
	"github.com/proa-project/proa/internal/network/router/refs"
	"github.com/proa-project/proa/internal/network/router/table"
	"github.com/proa-project/proa/internal/object"
)

// frontState is what has become of a front.
type frontState struct {
	pools map[object.Key]*engine.Pool
	// asked holds the numbers of the ports that the engine was last given, and sockets its answer.
	asked   []int32
	sockets map[int32]int32
	// deaf is why a port has no socket, and refused why the API took no Service or slice.
	deaf, refused error
}

// outcome is how far a front has come.
type outcome struct {
	plan loop.Plan
	// known is false while there is nothing to tell yet. The task is woken when there is.
	known     bool
	addresses []string
	failure   error
}

// serve has the engine serve a front's ports, and then leads its Service to them. With no
// ports it takes the front down.
func (r *router) serve(view *view, f front) outcome {
	service, slice := refs.Get[*corev1.Service](view, f.key), refs.Get[*discoveryv1.EndpointSlice](view, f.key)
	if view.early {
		return outcome{}
	}
	state := cmp.Or(r.fronts[view.task], &frontState{})
	state.pools = r.usePools(state.pools, table.Services(f.ports))
	if len(f.ports) == 0 {
		delete(r.fronts, view.task)
		// The Service goes first, so that nothing leads to a socket that another front may get.
		gone := loop.Do(f.remove(service, slice)...)
		return outcome{known: true, plan: gone.Then(loop.Effect(func(context.Context) error {
			_, err := r.engine.Serve(view.task, engine.Program{})
			return err
		}))}
	}
	r.fronts[view.task] = state
	o := outcome{plan: loop.Do(r.program(view.task, f, slice, state))}
	if !slices.Equal(state.asked, numbers(f.ports)) {
		return o
	}
	if o.failure = cmp.Or(f.obstacle(service, slice), state.deaf); o.failure != nil {
		o.known, o.plan.WakeAt = true, r.env.Now().Add(retryAfter)
	}
	if f.obstacle(service, slice) != nil || len(state.sockets) == 0 {
		return o
	}
	writes := f.publish(service, slice, r.address, state.sockets)
	if len(writes) == 0 {
		state.refused = nil
	}
	o.failure = cmp.Or(o.failure, state.refused)
	o.known, o.addresses = len(writes) == 0 || o.failure != nil, addressesOf(service)
	var steps []loop.Step
	for _, write := range writes {
		steps = append(steps, r.attempt(view.task, write, state))
	}
	o.plan = o.plan.Then(steps...)
	return o
}

func numbers(ports []*table.Port) (numbers []int32) {
	for _, port := range ports {
		numbers = append(numbers, port.Number)
	}
	return numbers
}

// program returns the step that gives the engine a front's tables. Its failure fails no plan,
// since the ports that did open are to be published.
func (r *router) program(t task, f front, slice *discoveryv1.EndpointSlice, state *frontState) loop.Step {
	program := engine.Program{Ports: f.ports, Pools: state.pools, Earlier: socketsOf(slice), Reserved: map[int32]bool{}}
	asked := numbers(f.ports)
	if len(state.sockets) != len(asked) || !slices.Equal(state.asked, asked) {
		// After a restart, other fronts have yet to take back the sockets that their Services lead to.
		for _, other := range client.List[*discoveryv1.EndpointSlice](r.env, client.Labelled("", nameLabel, Name)) {
			for _, socket := range socketsOf(other) {
				program.Reserved[socket] = true
			}
		}
	}
	var sockets map[int32]int32
	var deaf error
	return loop.Effect(func(context.Context) error {
		sockets, deaf = r.engine.Serve(t, program)
		return nil
	}).Done(func(result client.Result) {
		if result.Err != nil {
			return
		}
		if !slices.Equal(state.asked, asked) || !maps.Equal(state.sockets, sockets) {
			r.queue.Add(t)
		}
		state.asked, state.sockets, state.deaf = asked, sockets, deaf
	})
}

// attempt remembers a refusal, such as a quota's, for the owner of the front to be told.
func (r *router) attempt(t task, write client.Write, state *frontState) loop.Step {
	return loop.Write(write).Done(func(result client.Result) {
		err := result.Err
		if !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) {
			return
		}
		if state.refused == nil {
			r.queue.Add(t)
		}
		state.refused = fmt.Errorf("cannot write %s %s: %w", write.Resource.Resource, write.Key, err)
	})
}

// tell has a status written beside the Service and not after it, since that may be refused again.
func (o outcome) tell(steps ...loop.Step) loop.Plan {
	if len(o.plan.Stages) < 2 {
		return o.plan.Then(steps...)
	}
	o.plan.Stages[1] = append(o.plan.Stages[1], steps...)
	return o.plan
}

func addressesOf(service *corev1.Service) (addresses []string) {
	if service != nil {
		for _, point := range service.Status.LoadBalancer.Ingress {
			addresses = append(addresses, cmp.Or(point.IP, point.Hostname))
		}
	}
	return addresses
}
