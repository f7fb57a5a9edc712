package dynamic

import (
	"sync"
	"sync/atomic"

	admissionv1 "k8s.io/api/admissionregistration/v1"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
)

// registry keeps a cluster's webhooks and policies ready to run.
type registry struct {
	dialer  *reach.Dialer
	changes atomic.Uint64
	latest  atomic.Pointer[snapshot]
	reading sync.Mutex
}

// snapshot is what was in force after a number of changes.
type snapshot struct {
	changes              uint64
	mutating, validating phase
	// prepared lets the next snapshot keep what was compiled for objects that did not change.
	prepared map[object.Object]any
}

func (r *registry) current(cluster admission.Cluster) *snapshot {
	if s := r.latest.Load(); s != nil && s.changes == r.changes.Load() {
		return s
	}
	r.reading.Lock()
	defer r.reading.Unlock()
	last, changes := r.latest.Load(), r.changes.Load()
	if last != nil && last.changes == changes {
		return last
	}
	l := loader{cluster: cluster, prepared: map[object.Object]any{}}
	if last != nil {
		l.earlier = last.prepared
	}
	next := &snapshot{changes: changes, prepared: l.prepared}
	for _, hooks := range load(l, kinds.MutatingWebhookConfiguration, func(c *admissionv1.MutatingWebhookConfiguration) []*webhook {
		return newWebhooks(r.dialer, c.Name, c.Webhooks)
	}) {
		next.mutating.webhooks = append(next.mutating.webhooks, hooks...)
	}
	for _, hooks := range load(l, kinds.ValidatingWebhookConfiguration, func(c *admissionv1.ValidatingWebhookConfiguration) []*webhook {
		return newWebhooks(r.dialer, c.Name, kinds.AsMutating(c.Webhooks))
	}) {
		next.validating.webhooks = append(next.validating.webhooks, hooks...)
	}
	next.mutating.policies = bind(
		load(l, kinds.MutatingAdmissionPolicy, newMutatingPolicy), load(l, kinds.MutatingAdmissionPolicyBinding, newMutatingBinding))
	next.validating.policies = bind(
		load(l, kinds.ValidatingAdmissionPolicy, newValidatingPolicy), load(l, kinds.ValidatingAdmissionPolicyBinding, newValidatingBinding))
	r.latest.Store(next)
	return next
}

type loader struct {
	cluster           admission.Cluster
	earlier, prepared map[object.Object]any
}

func load[O object.Object, P any](l loader, kind *kinds.Kind, prepare func(O) P) (all []P) {
	for _, obj := range l.cluster.List(kind.Resource(), object.Query{}) {
		p, known := l.earlier[obj].(P)
		if !known {
			p = prepare(obj.(O))
		}
		l.prepared[obj], all = p, append(all, p)
	}
	return all
}

// boundPolicy is a policy that has at least one binding.
type boundPolicy struct {
	*policy
	bindings []*binding
}

func bind(policies []*policy, bindings []*binding) (bound []boundPolicy) {
	byPolicy := map[string][]*binding{}
	for _, b := range bindings {
		byPolicy[b.policy] = append(byPolicy[b.policy], b)
	}
	for _, p := range policies {
		if own := byPolicy[p.name]; len(own) > 0 {
			bound = append(bound, boundPolicy{p, own})
		}
	}
	return bound
}
