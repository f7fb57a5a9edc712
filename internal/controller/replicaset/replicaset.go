// Package replicaset keeps the wanted number of Pods for each ReplicaSet.
package replicaset

import (
	"errors"
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// burst is the most Pods that one plan creates or deletes.
const burst = 500

var ownsPods = adoption.NewRelation[*appsv1.ReplicaSet, *corev1.Pod](func(rs *appsv1.ReplicaSet) *metav1.LabelSelector {
	return rs.Spec.Selector
})

type controller struct {
	env   *loop.Env
	queue *loop.Queue[object.Key]
	// failures holds the last refusal that each ReplicaSet met, until it has its size.
	failures map[types.UID]failure
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &controller{env: env, failures: map[types.UID]failure{}}
	c.queue = loop.NewQueue(env, c.decide)
	loop.Watch(env, client.Scope{}, func(old, rs *appsv1.ReplicaSet) {
		if rs == nil {
			delete(c.failures, old.UID)
		}
		c.queue.Add(object.KeyOf(loop.Latest(old, rs)))
	})
	loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
		if old != nil && pod != nil && countsTheSame(old, pod) {
			return
		}
		for _, version := range [...]*corev1.Pod{old, pod} {
			if version != nil {
				ownsPods.Wake(env, version, c.queue.Add)
			}
		}
	})
}

func countsTheSame(a, b *corev1.Pod) bool {
	aSince, aReady := podstate.ReadySince(a)
	bSince, bReady := podstate.ReadySince(b)
	return aReady == bReady && aSince.Equal(bSince) &&
		podstate.Active(a) == podstate.Active(b) && podstate.Finished(a) == podstate.Finished(b) &&
		maps.Equal(a.Labels, b.Labels) && reflect.DeepEqual(a.OwnerReferences, b.OwnerReferences)
}

func (c *controller) decide(key object.Key) loop.Plan {
	rs := client.Get[*appsv1.ReplicaSet](c.env, key)
	if rs == nil {
		return loop.Plan{}
	}
	pods, claims := ownsPods.Claim(c.env, rs)
	if len(claims) > 0 {
		return loop.Do(claims...)
	}
	now := c.env.Now()
	status, nextAvailable := count(rs, pods, now)

	var steps []loop.Step
	switch missing := int(*rs.Spec.Replicas - status.Replicas); {
	case missing == 0 || rs.DeletionTimestamp != nil:
		delete(c.failures, rs.UID)
	case missing > 0:
		steps = slices.Repeat([]loop.Step{c.create(rs)}, min(missing, burst))
	default:
		active := slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !podstate.Active(pod) })
		sortForDeletion(active, c.relativesByNode(rs), now)
		for _, pod := range active[:min(-missing, burst)] {
			steps = append(steps, c.delete(rs, pod))
		}
	}

	status.Conditions = conditions(rs.Status.Conditions, len(steps) == 0, c.failures[rs.UID], now)
	if !reflect.DeepEqual(status, rs.Status) {
		updated := object.Shallow(rs)
		updated.Status = status
		steps = append(steps, loop.Write(client.UpdateStatus(updated)))
	}
	return loop.Do(steps...).WakeBy(nextAvailable)
}

// relativesByNode counts the active Pods of all ReplicaSets that share rs's controller.
func (c *controller) relativesByNode(rs *appsv1.ReplicaSet) map[string]int {
	parent := metav1.GetControllerOfNoCopy(rs)
	if parent == nil {
		return nil
	}
	counts := map[string]int{}
	siblings := object.Query{Namespace: rs.Namespace, Index: object.ByOwner, Value: string(parent.UID)}
	for _, sibling := range client.List[*appsv1.ReplicaSet](c.env, siblings) {
		for _, pod := range client.List[*corev1.Pod](c.env, client.Owned(sibling)) {
			if podstate.Active(pod) {
				counts[pod.Spec.NodeName]++
			}
		}
	}
	return counts
}

func (c *controller) create(rs *appsv1.ReplicaSet) loop.Step {
	template := &rs.Spec.Template
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: rs.Namespace, GenerateName: rs.Name + "-",
			Labels: template.Labels, Annotations: template.Annotations, Finalizers: template.Finalizers,
			OwnerReferences: []metav1.OwnerReference{adoption.Reference(rs)},
		},
		Spec: template.Spec,
	}
	return loop.Write(client.Create(pod)).Done(func(result client.Result) {
		if result.Err == nil {
			c.env.Record(loop.Normal(rs, "SuccessfulCreate", "Created pod: %s", result.Object.GetName()))
		} else if !errors.Is(result.Err, loop.ErrSkipped) && !apierrors.HasStatusCause(result.Err, corev1.NamespaceTerminatingCause) {
			c.fail(rs, "FailedCreate", "Error creating", result.Err)
		}
	})
}

func (c *controller) delete(rs *appsv1.ReplicaSet, pod *corev1.Pod) loop.Step {
	return loop.Write(client.Delete(pod)).Done(func(result client.Result) {
		if result.Err == nil {
			c.env.Record(loop.Normal(rs, "SuccessfulDelete", "Deleted pod: %s", pod.Name))
		} else {
			c.fail(rs, "FailedDelete", "Error deleting", result.Err)
		}
	})
}

func (c *controller) fail(rs *appsv1.ReplicaSet, reason, doing string, err error) {
	c.env.Record(loop.Warning(rs, reason, "%s: %v", doing, err))
	current := client.Get[*appsv1.ReplicaSet](c.env, object.KeyOf(rs))
	if current == nil || current.UID != rs.UID {
		return
	}
	// The first failure is reported at once; the rest wait for the back-off.
	if _, known := c.failures[rs.UID]; !known {
		c.queue.Add(object.KeyOf(rs))
	}
	c.failures[rs.UID] = failure{reason, err.Error()}
}
