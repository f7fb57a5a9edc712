// Package deployment rolls Deployments from one template to the next, by sizing ReplicaSets.
package deployment

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

var ownsReplicaSets = adoption.NewRelation[*appsv1.Deployment, *appsv1.ReplicaSet](func(d *appsv1.Deployment) *metav1.LabelSelector {
	return d.Spec.Selector
})

type controller struct {
	env *loop.Env
	// refusals holds why a Deployment's new ReplicaSet could not be created.
	refusals map[types.UID]string
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &controller{env: env, refusals: map[types.UID]string{}}
	queue := loop.NewQueue(env, c.decide)
	loop.Watch(env, client.Scope{}, func(old, d *appsv1.Deployment) {
		if d == nil {
			delete(c.refusals, old.UID)
		}
		queue.Add(object.KeyOf(loop.Latest(old, d)))
	})
	loop.Watch(env, client.Scope{}, func(old, rs *appsv1.ReplicaSet) {
		for _, version := range [...]*appsv1.ReplicaSet{old, rs} {
			if version != nil {
				ownsReplicaSets.Wake(env, version, queue.Add)
			}
		}
	})
}

func (c *controller) decide(key object.Key) loop.Plan {
	d := client.Get[*appsv1.Deployment](c.env, key)
	if d == nil {
		return loop.Plan{}
	}
	owned, claims := ownsReplicaSets.Claim(c.env, d)
	if len(claims) > 0 {
		return loop.Do(claims...)
	}
	r := newRollout(d, owned, c.env.Now().Truncate(time.Second))
	if d.DeletionTimestamp != nil {
		return loop.Do(r.save()...)
	}
	if plan := r.rollBack(); len(plan.Stages) > 0 {
		return plan
	}
	r.notePause()
	r.advance()
	if r.current != nil && r.current.stored == nil {
		return c.create(r)
	}
	delete(c.refusals, d.UID)

	var resizes []loop.Step
	for _, m := range r.members {
		if m.changed() {
			resizes = append(resizes, c.announced(d, m, client.Update(m.next)))
		}
	}
	deadline := r.noteProgress()
	// The status waits for the ReplicaSets, so that observedGeneration means "acted upon".
	return loop.Do(resizes...).Then(append(r.prune(), r.save()...)...).WakeBy(deadline)
}

func (c *controller) create(r *rollout) loop.Plan {
	d, rs := r.stored, r.current.next
	if taken := client.Get[*appsv1.ReplicaSet](c.env, object.KeyOf(rs)); taken != nil {
		if ref := metav1.GetControllerOfNoCopy(taken); hasTemplate(taken, d) && ref != nil && ref.UID == d.UID {
			return loop.Plan{} // it came while we were reading, and the watch will tell
		}
		collided := object.Shallow(d)
		collided.Status.CollisionCount = new(int32(1))
		if before := d.Status.CollisionCount; before != nil {
			*collided.Status.CollisionCount += *before
		}
		return loop.Do(loop.Write(client.UpdateStatus(collided)))
	}

	var report []loop.Step
	if refusal := c.refusals[d.UID]; refusal != "" {
		failed := newRollout(d, nil, r.now)
		failed.progressing(corev1.ConditionFalse, reasonCreateError, refusal)
		report = failed.saveAsIs()
	}
	creation := loop.Write(client.Create(rs)).Done(func(result client.Result) {
		switch {
		case result.Err == nil:
			c.announce(d, r.current)
		case !apierrors.HasStatusCause(result.Err, corev1.NamespaceTerminatingCause):
			event := loop.Warning(d, reasonCreateError, "Failed to create new replica set %q: %v", rs.Name, result.Err)
			c.env.Record(event)
			if c.env.Get(client.ResourceOf[*appsv1.Deployment](), object.KeyOf(d)) != nil {
				c.refusals[d.UID] = event.Message
			}
		}
	})
	r.progressing(corev1.ConditionTrue, reasonCreated, `Created new replica set "`+rs.Name+`"`)
	return loop.Do(append(report, creation)...).Then(r.save()...)
}

func (c *controller) announced(d *appsv1.Deployment, m *member, write client.Write) loop.Step {
	return loop.Write(write).Done(func(result client.Result) {
		if result.Err == nil {
			c.announce(d, m)
		}
	})
}

func (c *controller) announce(d *appsv1.Deployment, m *member) {
	from, to, direction := int32(0), *m.next.Spec.Replicas, "up"
	if m.stored != nil {
		from = *m.stored.Spec.Replicas
	}
	if to < from {
		direction = "down"
	}
	if to != from {
		c.env.Record(loop.Normal(d, "ScalingReplicaSet", "Scaled %s replica set %s from %d to %d", direction, m.next.Name, from, to))
	}
}
