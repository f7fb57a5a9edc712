// Package claimrepair frees the addresses and node ports that were claimed for a Service which was
// never stored, or that were not given back, because a write failed or a server crashed.
package claimrepair

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// delay gathers changes, since a repair looks at every Service.
const delay = time.Minute

// Component calls repair a while after a Service or a claim has changed.
func Component(repair func(context.Context) error) loop.Component {
	return func(env *loop.Env) {
		var due time.Time
		queue := loop.NewQueue(env, func(struct{}) loop.Plan {
			if env.Now().Before(due) {
				return loop.Plan{WakeAt: due}
			}
			return loop.Do(loop.Effect(repair))
		})
		for _, resource := range []object.Resource{corev1.Resource("services"), corev1.Resource("rangeallocations"), networkingv1.Resource("ipaddresses")} {
			env.Watch(resource, client.Scope{}, func(_, _ object.Object) {
				if !env.Now().Before(due) {
					due = env.Now().Add(delay)
					queue.Add(struct{}{})
				}
			})
		}
	}
}
