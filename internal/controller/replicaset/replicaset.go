// Package replicaset keeps the wanted number of Pods for each ReplicaSet, and for its
// forerunner, the ReplicationController.
package replicaset

import (
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/controller/workload"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

type replicator interface {
	*appsv1.ReplicaSet | *corev1.ReplicationController
	object.Object
}

// flavour is what tells the two kinds apart.
type flavour[T replicator] struct {
	ownsPods *adoption.Relation[T, *corev1.Pod]
	// view presents an owner as a ReplicaSet, for reading only.
	view func(T) *appsv1.ReplicaSet
	// withStatus returns a copy of an owner that has the status, or nil if it has it already.
	withStatus func(T, appsv1.ReplicaSetStatus) T
}

func inactive(pod *corev1.Pod) bool { return !podstate.Active(pod) }

var replicaSets = flavour[*appsv1.ReplicaSet]{
	ownsPods: adoption.NewRelation[*appsv1.ReplicaSet, *corev1.Pod](func(rs *appsv1.ReplicaSet) *metav1.LabelSelector {
		return rs.Spec.Selector
	}).Ignoring(inactive),
	view: func(rs *appsv1.ReplicaSet) *appsv1.ReplicaSet { return rs },
	withStatus: func(rs *appsv1.ReplicaSet, status appsv1.ReplicaSetStatus) *appsv1.ReplicaSet {
		if reflect.DeepEqual(status, rs.Status) {
			return nil
		}
		updated := object.Shallow(rs)
		updated.Status = status
		return updated
	},
}

type controller[T replicator] struct {
	flavour[T]
	env   *loop.Env
	queue *loop.Queue[object.Key]
	// failures holds the last refusal that each owner met, until it has its size.
	failures map[types.UID]failure
}

// Run is the controller of ReplicaSets as a component.
func Run(env *loop.Env) { run(env, replicaSets) }

func run[T replicator](env *loop.Env, f flavour[T]) {
	c := &controller[T]{flavour: f, env: env, failures: map[types.UID]failure{}}
	c.queue = workload.NewQueue(env, func() []*loop.Subscription {
		wake := c.queue.Add
		return []*loop.Subscription{workload.WatchVersions(env, workload.CountAlike, func(pod *corev1.Pod) { c.ownsPods.Wake(env, pod, wake) })}
	}, c.decide)
	loop.Watch(env, client.Scope{}, func(old, owner T) {
		if owner == nil {
			delete(c.failures, old.GetUID())
		}
		c.queue.Add(object.KeyOf(loop.Latest(old, owner)))
	})
}

func (c *controller[T]) decide(key object.Key) loop.Plan {
	owner := client.Get[T](c.env, key)
	if owner == nil {
		return loop.Plan{}
	}
	pods, claims := c.ownsPods.Claim(c.env, owner)
	if len(claims) > 0 {
		return loop.Do(claims...)
	}
	rs, now := c.view(owner), c.env.Now()
	status, wakeAt := count(rs, pods, now)

	var steps []loop.Step
	writes := workload.Pods{Env: c.env, Owner: owner, Failed: func(reason string, err error) { c.fail(owner, failure{reason, err.Error()}) }}
	missing := int(*rs.Spec.Replicas - status.Replicas)
	settled := missing == 0 || rs.DeletionTimestamp != nil
	switch pause := lastTurnover(pods); {
	case settled:
		delete(c.failures, rs.UID)
	case missing > 0 && now.Before(pause):
		wakeAt = workload.Sooner(wakeAt, pause)
	case missing > 0:
		steps = slices.Repeat([]loop.Step{writes.Create(workload.NewPod(owner, &rs.Spec.Template))}, min(missing, workload.Burst))
	default:
		active := slices.DeleteFunc(pods, inactive)
		sortForDeletion(active, c.relativesByNode(owner), now)
		for _, pod := range active[:min(-missing, workload.Burst)] {
			steps = append(steps, writes.Delete(pod))
		}
	}

	status.Conditions = conditions(rs.Status.Conditions, settled, c.failures[rs.UID], now)
	if updated := c.withStatus(owner, status); updated != nil {
		steps = append(steps, loop.Write(client.UpdateStatus(updated)))
	}
	return loop.Do(steps...).WakeBy(wakeAt)
}

// lastTurnover returns when the Pods that nodes have rejected may be replaced.
func lastTurnover(pods []*corev1.Pod) (last time.Time) {
	for _, pod := range pods {
		if podstate.Rejected(pod) && podstate.Turnover(pod).After(last) {
			last = podstate.Turnover(pod)
		}
	}
	return last
}

// relativesByNode counts the active Pods of owner and of all that share its controller.
func (c *controller[T]) relativesByNode(owner T) map[string]int {
	parent := metav1.GetControllerOfNoCopy(owner)
	if parent == nil {
		return nil
	}
	counts := map[string]int{}
	siblings := object.Query{Namespace: owner.GetNamespace(), Index: object.ByOwner, Value: string(parent.UID)}
	for _, sibling := range client.List[T](c.env, siblings) {
		for _, pod := range client.List[*corev1.Pod](c.env, client.Owned(sibling)) {
			if podstate.Active(pod) {
				counts[pod.Spec.NodeName]++
			}
		}
	}
	return counts
}

func (c *controller[T]) fail(owner T, f failure) {
	key, uid := object.KeyOf(owner), owner.GetUID()
	if current := client.Get[T](c.env, key); current == nil || current.GetUID() != uid {
		return
	}
	// The first failure is reported at once; the rest wait for the back-off.
	if _, known := c.failures[uid]; !known {
		c.queue.Add(key)
	}
	c.failures[uid] = f
}
