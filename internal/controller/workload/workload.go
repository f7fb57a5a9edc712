// Package workload holds what the controllers of Pods do alike.
package workload

import (
	"errors"
	"maps"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Burst is the most Pods that one plan creates or deletes.
const Burst = 500

// NewQueue returns a queue that calls watch before its first decision, and holds all decisions
// until those watches are synced. A kind of which there is no object so costs Pods nothing.
func NewQueue(env *loop.Env, watch func() []*loop.Subscription, decide func(object.Key) loop.Plan) *loop.Queue[object.Key] {
	var (
		queue    *loop.Queue[object.Key]
		started  bool
		unsynced int
		held     []object.Key
	)
	synced := func() {
		if unsynced--; unsynced == 0 {
			for _, key := range held {
				queue.Add(key)
			}
			held = nil
		}
	}
	queue = loop.NewQueue(env, func(key object.Key) loop.Plan {
		if !started {
			started = true
			for _, subscription := range watch() {
				unsynced++
				subscription.OnSynced(synced)
			}
		}
		if unsynced > 0 {
			held = append(held, key)
			return loop.Plan{}
		}
		return decide(key)
	})
	return queue
}

// WatchVersions calls touched with both sides of each change, unless alike, which may be nil,
// says that they do not differ in any way that matters.
func WatchVersions[T interface {
	comparable
	object.Object
}](env *loop.Env, alike func(a, b T) bool, touched func(T)) *loop.Subscription {
	var none T
	return loop.Watch(env, client.Scope{}, func(old, obj T) {
		if old != none && obj != none && alike != nil && alike(old, obj) {
			return
		}
		for _, version := range [...]T{old, obj} {
			if version != none {
				touched(version)
			}
		}
	})
}

// CountAlike reports whether two versions of a Pod are the same to whoever counts replicas.
func CountAlike(a, b *corev1.Pod) bool {
	aSince, aReady := podstate.ReadySince(a)
	bSince, bReady := podstate.ReadySince(b)
	return aReady == bReady && aSince.Equal(bSince) &&
		(a.DeletionTimestamp == nil) == (b.DeletionTimestamp == nil) && podstate.Finished(a) == podstate.Finished(b) &&
		maps.Equal(a.Labels, b.Labels) && reflect.DeepEqual(a.OwnerReferences, b.OwnerReferences)
}

// NewPod returns a Pod of owner's. It shares the template's maps and slices.
func NewPod(owner object.Object, template *corev1.PodTemplateSpec) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: owner.GetNamespace(), GenerateName: owner.GetName() + "-",
			Labels: template.Labels, Annotations: template.Annotations, Finalizers: template.Finalizers,
			OwnerReferences: []metav1.OwnerReference{adoption.Reference(owner)},
		},
		Spec: template.Spec,
	}
}

// Refused reports whether a write's error is one to tell the user of.
func Refused(err error) bool {
	return err != nil && !errors.Is(err, loop.ErrSkipped) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

// Pods makes steps that create and delete an owner's Pods, and record how that went.
type Pods struct {
	Env   *loop.Env
	Owner object.Object
	// Failed, if set, hears of each refusal, with the reason of its event.
	Failed func(reason string, err error)
}

// Create returns the step that creates pod.
func (p Pods) Create(pod *corev1.Pod) loop.Step {
	return loop.Write(client.Create(pod)).Done(func(result client.Result) {
		if result.Err == nil {
			p.Env.Record(loop.Normal(p.Owner, "SuccessfulCreate", "Created pod: %s", result.Object.GetName()))
		} else if Refused(result.Err) {
			p.fail("FailedCreate", "creating", result.Err)
		}
	})
}

// Delete returns the step that deletes pod.
func (p Pods) Delete(pod *corev1.Pod) loop.Step {
	return loop.Write(client.Delete(pod)).Done(func(result client.Result) {
		if result.Err == nil {
			p.Env.Record(loop.Normal(p.Owner, "SuccessfulDelete", "Deleted pod: %s", pod.Name))
		} else if Refused(result.Err) {
			p.fail("FailedDelete", "deleting", result.Err)
		}
	})
}

func (p Pods) fail(reason, doing string, err error) {
	p.Env.Record(loop.Warning(p.Owner, reason, "Error %s: %v", doing, err))
	if p.Failed != nil {
		p.Failed(reason, err)
	}
}

// Sooner returns the earlier of two times, of which a zero one means never.
func Sooner(a, b time.Time) time.Time { return loop.Plan{WakeAt: a}.WakeBy(b).WakeAt }
