package api

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// delete removes an object, or marks it if a grace period or a finalizer holds it back.
func (w *attempt) delete(current *store.Record, old object.Object) error {
	if err := w.checkPreconditions(old); err != nil {
		return err
	}
	if err := w.admitAsIs(nil, old); err != nil {
		return err
	}
	return w.dispose(current, old)
}

// dispose is the part of a delete that follows admission.
func (w *attempt) dispose(current *store.Record, old object.Object) error {
	grace := w.gracePeriod(old)
	if left := graceOf(old); left > 0 && grace >= left {
		w.result.Object = old
		return nil
	}

	obj := object.Shallow(old)
	obj.SetFinalizers(finalizersFor(old.GetFinalizers(), w.Delete, w.Kind.OrphansByDefault))
	if w.Kind.PrepareDelete != nil && old.GetDeletionTimestamp() == nil {
		if w.Kind.PrepareDelete(obj, w.api.now()); held(obj) { // such a kind gets neither a grace period nor a new generation
			obj.SetDeletionTimestamp(&metav1.Time{Time: w.api.now()})
			return w.put(obj, current)
		}
	}
	if grace == 0 && !held(obj) && w.Kind.GracePeriod == nil {
		w.remove(obj, current)
		return nil
	}
	mark(obj, grace, w.api.now())
	if grace == 0 && !held(obj) {
		w.remove(obj, current)
		return nil
	}
	return w.put(obj, current)
}

func (w *attempt) checkPreconditions(old object.Object) error {
	conflict := func(format string, args ...any) error {
		return apierrors.NewConflict(object.Resource{Group: w.Kind.Group, Resource: w.Kind.Kind}, w.Key.Name, fmt.Errorf(format, args...))
	}
	switch p := w.Delete.Preconditions; {
	case p == nil:
	case p.UID != nil && *p.UID != old.GetUID():
		return conflict("the UID in the precondition (%s) does not match the UID in record (%s). The object might have been deleted and then recreated",
			*p.UID, old.GetUID())
	case p.ResourceVersion != nil && *p.ResourceVersion != old.GetResourceVersion():
		return conflict("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s). The object might have been modified",
			*p.ResourceVersion, old.GetResourceVersion())
	}
	return nil
}

// gracePeriod returns the period that this request asks for. A later delete can only
// shorten the period of an earlier one.
func (w *attempt) gracePeriod(old object.Object) int64 {
	requested := w.Delete.GracePeriodSeconds
	if requested != nil && *requested < 0 {
		requested = new(int64(1))
	}
	switch {
	case w.Kind.GracePeriod == nil:
		return 0
	case old.GetDeletionTimestamp() == nil:
		return w.Kind.GracePeriod(old, requested)
	case requested == nil:
		return graceOf(old)
	default:
		return min(*requested, graceOf(old))
	}
}

// mark sets when obj is to go: its grace period after it was first deleted.
func mark(obj object.Object, grace int64, now time.Time) {
	asked := now
	if deadline := obj.GetDeletionTimestamp(); deadline != nil {
		asked = deadline.Add(-seconds(graceOf(obj)))
	} else if generation := obj.GetGeneration(); generation > 0 {
		obj.SetGeneration(generation + 1)
	}
	obj.SetDeletionTimestamp(&metav1.Time{Time: asked.Add(seconds(grace))})
	obj.SetDeletionGracePeriodSeconds(&grace)
}

// seconds stops short of overflow, at some centuries.
func seconds(n int64) time.Duration { return time.Duration(min(n, 1<<33)) * time.Second }

func graceOf(obj object.Object) int64 {
	if grace := obj.GetDeletionGracePeriodSeconds(); grace != nil && obj.GetDeletionTimestamp() != nil {
		return *grace
	}
	return 0
}

// held reports whether a finalizer keeps obj from being removed.
func held(obj object.Object) bool {
	namespace, is := obj.(*corev1.Namespace)
	return len(obj.GetFinalizers()) > 0 || is && len(namespace.Spec.Finalizers) > 0
}

// finalizersFor tells the garbage collector, by a finalizer, what a delete wants done with
// dependents. One that names no policy leaves the finalizers to speak for themselves.
func finalizersFor(finalizers []string, options metav1.DeleteOptions, orphanByDefault bool) []string {
	policy := options.PropagationPolicy
	if orphan := options.OrphanDependents; orphan != nil { //nolint:staticcheck // clients may still send it
		if policy = new(metav1.DeletePropagationBackground); *orphan {
			*policy = metav1.DeletePropagationOrphan
		}
	}
	if policy == nil && orphanByDefault && !slices.Contains(finalizers, metav1.FinalizerDeleteDependents) {
		policy = new(metav1.DeletePropagationOrphan)
	}
	if policy == nil {
		return finalizers
	}
	wanted := map[metav1.DeletionPropagation]string{
		metav1.DeletePropagationOrphan:     metav1.FinalizerOrphanDependents,
		metav1.DeletePropagationForeground: metav1.FinalizerDeleteDependents,
	}[*policy]
	kept := slices.DeleteFunc(slices.Clone(finalizers), func(f string) bool {
		return f != wanted && (f == metav1.FinalizerOrphanDependents || f == metav1.FinalizerDeleteDependents)
	})
	if wanted != "" && !slices.Contains(kept, wanted) {
		kept = append(kept, wanted)
	}
	return kept
}
