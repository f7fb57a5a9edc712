package api

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

const (
	evictionSubresource = "eviction"
	// mostDisruptedPods bounds a budget's status while its controller is not running.
	mostDisruptedPods = 2000
)

// EvictionKind is the kind of a Pod's eviction subresource.
var EvictionKind = policyv1.SchemeGroupVersion.WithKind("Eviction")

// evict deletes a Pod if its budget allows that. The condition that says why is part of the
// same commit.
func (w *attempt) evict(current *store.Record) error {
	if err := w.admitEviction(); err != nil {
		return err
	}
	old := current.Object().(*corev1.Pod)
	if err := w.checkPreconditions(old); err != nil {
		return err
	}
	if err := w.spendBudget(old); err != nil {
		return err
	}
	pod := withDisruptionTarget(old, w.api.now())
	if err := w.dispose(current, pod); err != nil || w.commit != nil || pod == old {
		return err
	}
	return w.put(pod, current)
}

// admitEviction takes the Eviction's options for the attempt's own.
func (w *attempt) admitEviction() error {
	eviction := w.Object.(*policyv1.Eviction).DeepCopy()
	if eviction.Name != w.Key.Name {
		return apierrors.NewBadRequest("name in URL does not match name in Eviction object")
	}
	if err := w.place(eviction); err != nil {
		return err
	}
	eviction.SetGroupVersionKind(EvictionKind)
	// A dry run that is asked for in either place must never delete.
	request := *w.Request
	request.DryRun = request.DryRun || eviction.DeleteOptions != nil && len(eviction.DeleteOptions.DryRun) > 0
	w.Request = &request
	if err := w.admitAsIs(eviction, nil); err != nil {
		return err
	}
	w.Delete = ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
	w.DryRun = w.DryRun || len(w.Delete.DryRun) > 0
	if problems := metavalidation.ValidateDeleteOptions(&w.Delete); len(problems) > 0 {
		return invalid(schema.GroupKind{Group: metav1.GroupName, Kind: "DeleteOptions"}, "", problems)
	}
	return nil
}

// spendBudget stores the Pod's share of its budget before the Pod is touched. That is a
// compare-and-swap, so evictions together never spend more than there is. If the delete then
// fails, the budget's controller gives the share back.
func (w *attempt) spendBudget(pod *corev1.Pod) error {
	if phase := pod.Status.Phase; pod.DeletionTimestamp != nil || phase == corev1.PodPending || phase == corev1.PodSucceeded || phase == corev1.PodFailed {
		return nil
	}
	resource := kinds.PodDisruptionBudget.Resource()
	for {
		budget, err := budgetOf(pod, w.List(resource, object.Query{Namespace: pod.Namespace}))
		if budget == nil || costsNothing(pod, budget) {
			return err
		}
		key := object.KeyOf(budget)
		if _, paid := budget.Status.DisruptedPods[pod.Name]; paid && budget.Status.ObservedGeneration >= budget.Generation {
			if w.Rely(resource, key) != object.Object(budget) {
				return store.ErrConflict
			}
			return nil
		}
		if err := checkRoom(budget); err != nil || w.DryRun {
			return err
		}
		write := own(Update, charged(budget, pod.Name, w.api.now()))
		write.Subresource = "status"
		err = w.api.Write(w.ctx, write)[0].Err
		if raced := apierrors.IsConflict(err) || apierrors.IsNotFound(err); !raced || w.Get(resource, key) == object.Object(budget) {
			return err
		}
	}
}

func budgetOf(pod *corev1.Pod, budgets []object.Object) (found *policyv1.PodDisruptionBudget, _ error) {
	for _, obj := range budgets {
		budget := obj.(*policyv1.PodDisruptionBudget)
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if found != nil {
			return nil, &apierrors.StatusError{ErrStatus: metav1.Status{
				Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
				Message: "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.",
			}}
		}
		found = budget
	}
	return found, nil
}

// costsNothing reports whether a Pod may go because it serves nobody.
func costsNothing(pod *corev1.Pod, budget *policyv1.PodDisruptionBudget) bool {
	ready := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
	met := budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
	return !ready && (met || ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow)
}

func checkRoom(budget *policyv1.PodDisruptionBudget) error {
	refuse := func(retryAfterSeconds int, why string) error {
		err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", retryAfterSeconds)
		err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: "The disruption budget " + budget.Name + " " + why}}
		return err
	}
	switch status := &budget.Status; {
	case status.ObservedGeneration < budget.Generation:
		return refuse(10, "is still being processed by the server.")
	case len(status.DisruptedPods) > mostDisruptedPods:
		return apierrors.NewForbidden(policyv1.Resource("poddisruptionbudget"), budget.Name,
			errors.New("DisruptedPods map too big - too many evictions not confirmed by PDB controller"))
	case status.DisruptionsAllowed == 0:
		return refuse(0, fmt.Sprintf("needs %d healthy pods and has %d currently", status.DesiredHealthy, status.CurrentHealthy))
	}
	return nil
}

func charged(budget *policyv1.PodDisruptionBudget, pod string, now time.Time) *policyv1.PodDisruptionBudget {
	after := object.Shallow(budget)
	after.Status.DisruptedPods = map[string]metav1.Time{pod: metav1.NewTime(now.Truncate(time.Second))}
	maps.Copy(after.Status.DisruptedPods, budget.Status.DisruptedPods)
	after.Status.DisruptionsAllowed--
	kinds.SetDisruptionAllowed(&after.Status, nil, now)
	return after
}

// withDisruptionTarget returns old itself if that has the condition already.
func withDisruptionTarget(old *corev1.Pod, now time.Time) *corev1.Pod {
	target := corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Truncate(time.Second)),
		Reason: "EvictionByEvictionAPI", Message: "Eviction API: evicting",
	}
	pod := object.Shallow(old)
	pod.Status.Conditions = slices.Clone(old.Status.Conditions)
	switch i := slices.IndexFunc(old.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == target.Type }); {
	case i < 0:
		pod.Status.Conditions = append(pod.Status.Conditions, target)
	case old.Status.Conditions[i].Status == target.Status && old.Status.Conditions[i].Reason == target.Reason:
		return old
	default:
		pod.Status.Conditions[i] = target
	}
	return pod
}
