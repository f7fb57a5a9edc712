// Package statefulset gives each ordinal of a StatefulSet its one Pod, and that Pod's claims.
package statefulset

import (
	"reflect"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/controller/revision"
	"github.com/proa-project/proa/internal/controller/workload"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

func selectorOf(set *appsv1.StatefulSet) *metav1.LabelSelector { return set.Spec.Selector }

var (
	ownsRevisions = adoption.NewRelation[*appsv1.StatefulSet, *appsv1.ControllerRevision](selectorOf)
	ownsPods      = adoption.NewRelation[*appsv1.StatefulSet, *corev1.Pod](selectorOf).Requiring(func(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
		stem, _ := splitOrdinal(pod.Name)
		return stem == set.Name
	})
)

// Run is the controller as a component.
func Run(env *loop.Env) {
	var queue *loop.Queue[object.Key]
	podTouched := func(pod *corev1.Pod) {
		ownsPods.Wake(env, pod, queue.Add)
		// Someone else's Pod may hold a name that a set is waiting for.
		if stem, _ := splitOrdinal(pod.Name); stem != "" {
			queue.Add(object.Key{Namespace: pod.Namespace, Name: stem})
		}
	}
	claimTouched := func(claim *corev1.PersistentVolumeClaim) {
		if stem, _ := splitOrdinal(claim.Name); stem != "" {
			for _, set := range client.List[*appsv1.StatefulSet](env, object.Query{Namespace: claim.Namespace, Index: setsByClaimStem, Value: stem}) {
				queue.Add(object.KeyOf(set))
			}
		}
	}
	queue = workload.NewQueue(env, func() []*loop.Subscription {
		return []*loop.Subscription{
			workload.WatchVersions(env, func(a, b *corev1.Pod) bool { return a.Status.Phase == b.Status.Phase && workload.CountAlike(a, b) }, podTouched),
			workload.WatchVersions(env, nil, claimTouched),
			workload.WatchVersions(env, nil, func(r *appsv1.ControllerRevision) { ownsRevisions.Wake(env, r, queue.Add) }),
		}
	}, func(key object.Key) loop.Plan { return decide(env, key) })
	workload.WatchVersions(env, nil, func(set *appsv1.StatefulSet) { queue.Add(object.KeyOf(set)) })
}

// decision turns a roster's next move into writes.
type decision struct {
	roster
	env     *loop.Env
	history revision.History
	// leaving is the revision that roster.current names.
	leaving *appsv1.ControllerRevision
	notes   []loop.Event
	// wakeAt is when a deletion that has been put off is due.
	wakeAt time.Time
}

func decide(env *loop.Env, key object.Key) loop.Plan {
	set := client.Get[*appsv1.StatefulSet](env, key)
	if set == nil {
		return loop.Plan{}
	}
	revisions, adoptions := ownsRevisions.Claim(env, set)
	pods, podAdoptions := ownsPods.Claim(env, set)
	if adoptions = append(adoptions, podAdoptions...); len(adoptions) > 0 {
		return loop.Do(adoptions...)
	}
	history, first := revision.Record(env, revision.Subject{
		Owner: set, Template: &set.Spec.Template, Collisions: set.Status.CollisionCount, HashLabel: "controller.kubernetes.io/hash",
		SetCollisions: func(count *int32) client.Write {
			collided := object.Shallow(set)
			collided.Status.CollisionCount = count
			return client.UpdateStatus(collided)
		},
	}, revisions)
	if len(first) > 0 {
		return loop.Do(first...)
	}

	d := &decision{env: env, history: history, leaving: history.Latest}
	if i := slices.IndexFunc(history.Older, func(r *appsv1.ControllerRevision) bool { return r.Name == set.Status.CurrentRevision }); i >= 0 {
		d.leaving = history.Older[i]
	}
	d.roster = roster{set: set, pods: make(map[int]*corev1.Pod, len(pods)), current: d.leaving.Name, update: history.Latest.Name, now: env.Now()}
	for _, pod := range pods {
		_, ordinal := splitOrdinal(pod.Name)
		d.pods[ordinal] = pod
	}

	status, nextAvailable := d.count()
	var steps []loop.Step
	if set.DeletionTimestamp == nil {
		steps = append(d.act(d.next(), d.firstUpdated(&status)), d.prune()...)
	}
	for _, note := range d.notes {
		steps = append(steps, loop.Record(note))
	}
	if !reflect.DeepEqual(status, set.Status) {
		updated := object.Shallow(set)
		updated.Status = status
		steps = append(steps, loop.Write(client.UpdateStatus(updated)))
	}
	return loop.Do(steps...).WakeBy(nextAvailable).WakeBy(d.wakeAt)
}

// act leaves a Pod's creation or deletion to a later decision while its claims need a write,
// so that one ordinal's refused claim holds up no other.
func (d *decision) act(m move, firstUpdated int) (steps []loop.Step) {
	var lostClaims, newClaims []loop.Step
	for _, ordinal := range m.create {
		creates, usable := d.provide(ordinal)
		if newClaims = append(newClaims, creates...); usable {
			steps = append(steps, d.create(ordinal, ordinal >= firstUpdated))
		}
	}
	for _, ordinal := range d.occupied() {
		pod, retentions := d.pods[ordinal], d.retain(ordinal)
		steps = append(steps, retentions...)
		switch {
		case podstate.Rejected(pod) && d.now.Before(podstate.Turnover(pod)):
			d.wakeAt = workload.Sooner(d.wakeAt, podstate.Turnover(pod))
		case slices.Contains(m.remove, ordinal):
			if len(retentions) == 0 || !d.surplus(ordinal) {
				steps = append(steps, d.recorded("Delete", client.Delete(pod)))
			}
		case pod.DeletionTimestamp != nil || d.surplus(ordinal):
		default:
			if pod.Status.Phase == corev1.PodPending {
				creates, _ := d.provide(ordinal)
				lostClaims = append(lostClaims, creates...)
			}
			if identity := identityLabels(d.set, ordinal); !labels.ValidatedSetSelector(identity).Matches(labels.Set(pod.Labels)) {
				steps = append(steps, d.recorded("Update", client.PatchMetadata(pod, "labels", identity)))
			}
		}
	}
	// Creates stop at the first refusal, and a Pod that exists must not wait behind one that cannot.
	return slices.Concat(lostClaims, steps, newClaims)
}

func (d *decision) create(ordinal int, updated bool) loop.Step {
	if updated {
		return d.recorded("Create", client.Create(newPod(d.set, ordinal, &d.set.Spec.Template, d.update)))
	}
	template, err := revision.Template(d.leaving)
	if err != nil {
		return loop.Record(d.failure("Create", withOrdinal(d.set.Name, ordinal), err))
	}
	return d.recorded("Create", client.Create(newPod(d.set, ordinal, template, d.current)))
}

// recorded returns a write to a Pod as a step that tells how it went.
func (d *decision) recorded(verb string, write client.Write) loop.Step {
	return loop.Write(write).Done(func(result client.Result) {
		if result.Err == nil {
			d.env.Record(loop.Normal(d.set, "Successful"+verb, "%s Pod %s in StatefulSet %s successful", verb, write.Key.Name, d.set.Name))
		} else if workload.Refused(result.Err) {
			d.env.Record(d.failure(verb, write.Key.Name, result.Err))
		}
	})
}

func (d *decision) failure(verb, pod string, err error) loop.Event {
	return loop.Warning(d.set, "Failed"+verb, "%s Pod %s in StatefulSet %s failed error: %v", verb, pod, d.set.Name, err)
}

// prune applies the history limit, which counts only the revisions that nothing uses.
func (d *decision) prune() []loop.Step {
	limit := int(*d.set.Spec.RevisionHistoryLimit)
	if limit < 0 || len(d.history.Older) <= limit {
		return nil
	}
	used := map[string]bool{d.current: true}
	for _, pod := range d.pods {
		used[revisionOf(pod)] = true
	}
	unused := d.history.Unused(func(r *appsv1.ControllerRevision) bool { return used[r.Name] })
	return revision.Prune(unused, len(unused)-limit)
}
