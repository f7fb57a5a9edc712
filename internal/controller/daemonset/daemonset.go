// Package daemonset keeps one Pod of each DaemonSet on every node that suits it.
package daemonset

import (
	"maps"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/revision"
	"github.com/proa-project/proa/internal/controller/workload"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

func selectorOf(set *appsv1.DaemonSet) *metav1.LabelSelector { return set.Spec.Selector }

var (
	ownsRevisions = adoption.NewRelation[*appsv1.DaemonSet, *appsv1.ControllerRevision](selectorOf)
	ownsPods      = adoption.NewRelation[*appsv1.DaemonSet, *corev1.Pod](selectorOf)

	// podsByPost gives a daemon's UID and its node, joined by a slash.
	podsByPost = &object.Index{Values: func(obj object.Object) []string {
		if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && ref.Kind == "DaemonSet" {
			return []string{string(ref.UID) + "/" + nodeOf(obj.(*corev1.Pod))}
		}
		return nil
	}}
)

type controller struct {
	env     *loop.Env
	queue   *loop.Queue[object.Key]
	daemons map[object.Key]*daemon
}

// daemon is what is known of one generation of a DaemonSet.
type daemon struct {
	*ledger
	selector labels.Selector
	history  revision.History
	// unsettled says that there may be something to adopt or release, or that history is stale.
	unsettled bool
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &controller{env: env, daemons: map[object.Key]*daemon{}}
	c.queue = workload.NewQueue(env, func() []*loop.Subscription {
		return []*loop.Subscription{
			workload.WatchVersions(env, func(a, b *corev1.Pod) bool { return a.Spec.NodeName == b.Spec.NodeName && workload.CountAlike(a, b) }, c.podTouched),
			workload.WatchVersions(env, suitAlike, c.nodeTouched),
			workload.WatchVersions(env, nil, func(r *appsv1.ControllerRevision) { ownsRevisions.Wake(env, r, c.unsettle) }),
		}
	}, c.decide)
	workload.WatchVersions(env, nil, func(set *appsv1.DaemonSet) { c.queue.Add(object.KeyOf(set)) })
}

func suitAlike(a, b *corev1.Node) bool {
	return maps.Equal(a.Labels, b.Labels) && slices.EqualFunc(a.Spec.Taints, b.Spec.Taints, func(a, b corev1.Taint) bool {
		return a.Key == b.Key && a.Value == b.Value && a.Effect == b.Effect
	})
}

func (c *controller) unsettle(key object.Key) {
	if d := c.daemons[key]; d != nil {
		d.unsettled = true
	}
	c.queue.Add(key)
}

func (c *controller) podTouched(pod *corev1.Pod) {
	ownsPods.Wake(c.env, pod, func(key object.Key) {
		if d := c.daemons[key]; d != nil {
			matches := d.selector.Matches(labels.Set(pod.Labels))
			if metav1.IsControlledBy(pod, d.set) {
				d.changed.Insert(nodeOf(pod))
				d.unsettled = d.unsettled || !matches
			} else {
				d.unsettled = d.unsettled || matches
			}
		}
		c.queue.Add(key)
	})
}

func (c *controller) nodeTouched(node *corev1.Node) {
	for _, set := range client.List[*appsv1.DaemonSet](c.env, object.Query{}) {
		if d := c.daemons[object.KeyOf(set)]; d != nil {
			d.changed.Insert(node.Name)
			c.queue.Add(object.KeyOf(set))
		}
	}
}

func (c *controller) decide(key object.Key) loop.Plan {
	set, d := client.Get[*appsv1.DaemonSet](c.env, key), c.daemons[key]
	if d != nil && (set == nil || set.UID != d.set.UID || set.Generation != d.set.Generation) {
		delete(c.daemons, key)
		d = nil
	}
	if set == nil || set.DeletionTimestamp != nil {
		return loop.Plan{}
	}
	if d == nil || d.unsettled {
		var first []loop.Step
		if d, first = c.settle(set); len(first) > 0 {
			return loop.Do(first...)
		}
	}
	now := c.env.Now()
	d.refresh(now, func(node string) verdict {
		pods := client.List[*corev1.Pod](c.env, object.Query{Namespace: set.Namespace, Index: podsByPost, Value: string(set.UID) + "/" + node})
		if node == "" { // a Pod that is meant for no node is left alone
			return verdict{}
		}
		pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !d.selector.Matches(labels.Set(pod.Labels)) })
		return d.judge(client.Get[*corev1.Node](c.env, object.Key{Name: node}), pods, d.backOffs[node].until, now)
	})

	// Unlike a StatefulSet's, this limit counts the revisions in use, though it spares them.
	unused := d.history.Unused(func(r *appsv1.ControllerRevision) bool { return d.hashes[revision.HashOf(r)] > 0 })
	steps := append(c.act(d), revision.Prune(unused, len(d.history.Older)-int(*set.Spec.RevisionHistoryLimit))...)
	if status := statusOf(set, d.total); !reflect.DeepEqual(status, set.Status) {
		updated := object.Shallow(set)
		updated.Status = status
		steps = append(steps, loop.Write(client.UpdateStatus(updated)))
	}
	return loop.Do(steps...).WakeBy(d.expires)
}

// settle does the work that grows with the cluster. It returns the daemon, or else the
// writes that must come first.
func (c *controller) settle(set *appsv1.DaemonSet) (*daemon, []loop.Step) {
	revisions, adoptions := ownsRevisions.Claim(c.env, set)
	pods, podAdoptions := ownsPods.Claim(c.env, set)
	if adoptions = append(adoptions, podAdoptions...); len(adoptions) > 0 {
		return nil, adoptions
	}
	history, first := revision.Record(c.env, revision.Subject{
		Owner: set, Template: &set.Spec.Template, Collisions: set.Status.CollisionCount, HashLabel: hashLabel,
		SetCollisions: func(count *int32) client.Write {
			collided := object.Shallow(set)
			collided.Status.CollisionCount = count
			return client.UpdateStatus(collided)
		},
	}, revisions)
	if len(first) > 0 {
		return nil, first
	}

	d, hash := c.daemons[object.KeyOf(set)], revision.HashOf(history.Latest)
	if d == nil || d.pod.Labels[hashLabel] != hash {
		d = &daemon{ledger: newLedger(newBlueprint(set, hash))}
		d.selector, _ = metav1.LabelSelectorAsSelector(set.Spec.Selector) // validation stores none that fails
		for _, node := range client.List[*corev1.Node](c.env, object.Query{}) {
			d.changed.Insert(node.Name)
		}
		for _, pod := range pods {
			d.changed.Insert(nodeOf(pod))
		}
		c.daemons[object.KeyOf(set)] = d
	}
	d.history, d.unsettled = history, false
	return d, nil
}

// act returns the creations and deletions that the ledger calls for.
func (c *controller) act(d *daemon) (steps []loop.Step) {
	pods := workload.Pods{Env: c.env, Owner: d.set}
	for _, node := range d.due.first(workload.Burst) {
		v := d.verdicts[node]
		if v.create {
			steps = append(steps, pods.Create(d.podFor(node)))
		}
		for _, pod := range v.remove {
			switch pod.Status.Phase {
			case corev1.PodFailed:
				d.backOffs[node] = d.backOffs[node].after(c.env.Now())
				d.changed.Insert(node)
				steps = append(steps, loop.Record(loop.Warning(d.set, "FailedDaemonPod",
					"Found failed daemon pod %s on node %s, will try to kill it", object.KeyOf(pod), node)))
			case corev1.PodSucceeded:
				steps = append(steps, loop.Record(loop.Normal(d.set, "SucceededDaemonPod",
					"Found succeeded daemon pod %s on node %s, will try to delete it", object.KeyOf(pod), node)))
			}
			steps = append(steps, pods.Delete(pod))
		}
	}
	for _, node := range d.turns() {
		if d.surges() {
			steps = append(steps, pods.Create(d.podFor(node)))
		} else {
			steps = append(steps, pods.Delete(d.verdicts[node].outdated))
		}
	}
	if d.total.available == d.total.desired {
		for _, node := range d.leftover.first(workload.Burst) {
			steps = append(steps, pods.Delete(d.verdicts[node].outdated))
		}
	}
	return steps
}

func statusOf(set *appsv1.DaemonSet, t tally) appsv1.DaemonSetStatus {
	return appsv1.DaemonSetStatus{
		ObservedGeneration: set.Generation, CollisionCount: set.Status.CollisionCount, Conditions: set.Status.Conditions,
		DesiredNumberScheduled: t.desired, CurrentNumberScheduled: t.scheduled, NumberMisscheduled: t.misscheduled, UpdatedNumberScheduled: t.updated,
		NumberReady: t.ready, NumberAvailable: t.available, NumberUnavailable: t.desired - t.available,
	}
}
