package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	helpers "k8s.io/component-helpers/resource"
)

// limitRangesFor returns the ranges that bear on a new or resized Pod, or on a claim.
func limitRangesFor(r *Request) []*corev1.LimitRange {
	concerned := false
	switch r.Object.(type) {
	case *corev1.Pod:
		concerned = r.Operation == Create || r.Subresource == "resize"
	case *corev1.PersistentVolumeClaim:
		concerned = r.Subresource == ""
	}
	if !concerned || r.Old != nil && r.Old.GetDeletionTimestamp() != nil {
		return nil
	}
	return list[*corev1.LimitRange](r, r.Key.Namespace)
}

// applyLimitDefaults fills in the requests and limits that containers leave out, and notes
// which in an annotation.
func applyLimitDefaults(_ context.Context, r *Request) error {
	pod, is := r.Object.(*corev1.Pod)
	if !is {
		return nil
	}
	for _, limits := range limitRangesFor(r) {
		defaults := corev1.ResourceRequirements{Requests: corev1.ResourceList{}, Limits: corev1.ResourceList{}}
		for _, item := range limits.Spec.Limits {
			if item.Type == corev1.LimitTypeContainer {
				maps.Copy(defaults.Requests, item.DefaultRequest)
				maps.Copy(defaults.Limits, item.Default)
			}
		}
		notes := slices.Concat(fillContainers(pod.Spec.Containers, "container", defaults), fillContainers(pod.Spec.InitContainers, "init container", defaults))
		if len(notes) > 0 {
			metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubernetes.io/limit-ranger", "LimitRanger plugin set: "+strings.Join(notes, "; "))
		}
	}
	return nil
}

func fillContainers(containers []corev1.Container, sort string, defaults corev1.ResourceRequirements) (notes []string) {
	for i := range containers {
		c := &containers[i]
		if filled := fillMissing(&c.Resources.Requests, defaults.Requests); filled != "" {
			notes = append(notes, fmt.Sprintf("%s request for %s %s", filled, sort, c.Name))
		}
		if filled := fillMissing(&c.Resources.Limits, defaults.Limits); filled != "" {
			notes = append(notes, fmt.Sprintf("%s limit for %s %s", filled, sort, c.Name))
		}
	}
	return notes
}

// fillMissing returns the names that it added.
func fillMissing(amounts *corev1.ResourceList, defaults corev1.ResourceList) string {
	var filled []string
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		if _, stated := (*amounts)[name]; stated {
			continue
		}
		if *amounts == nil {
			*amounts = corev1.ResourceList{}
		}
		(*amounts)[name], filled = defaults[name].DeepCopy(), append(filled, string(name))
	}
	return strings.Join(filled, ", ")
}

func enforceLimitRanges(_ context.Context, r *Request) error {
	for _, limits := range limitRangesFor(r) {
		var broken []error
		for _, item := range limits.Spec.Limits {
			for _, asked := range limitedBy(item.Type, r) {
				broken = append(broken, bounds(item).brokenBy(asked)...)
			}
		}
		if err := utilerrors.NewAggregate(broken); err != nil {
			return r.Forbid("%w", err)
		}
	}
	return nil
}

// limitedBy lists what one type of limit applies to.
func limitedBy(limit corev1.LimitType, r *Request) (asked []corev1.ResourceRequirements) {
	pod, _ := r.Object.(*corev1.Pod)
	claim, _ := r.Object.(*corev1.PersistentVolumeClaim)
	switch {
	case pod != nil && limit == corev1.LimitTypeContainer:
		for _, c := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			asked = append(asked, c.Resources)
		}
	case pod != nil && limit == corev1.LimitTypePod:
		options := helpers.PodResourcesOptions{ExcludeOverhead: true}
		asked = append(asked, corev1.ResourceRequirements{Requests: helpers.PodRequests(pod, options), Limits: helpers.PodLimits(pod, options)})
	case claim != nil && limit == corev1.LimitTypePersistentVolumeClaim:
		asked = append(asked, corev1.ResourceRequirements{Requests: claim.Spec.Resources.Requests})
	}
	return asked
}

type bounds corev1.LimitRangeItem

func (b bounds) brokenBy(asked corev1.ResourceRequirements) (broken []error) {
	const below, above = -1, +1
	request, limit := side{"request", asked.Requests}, side{"limit", asked.Limits}
	broken = b.beyond("minimum", b.Min, below, request, limit)
	if b.Type == corev1.LimitTypePersistentVolumeClaim {
		return append(broken, b.beyond("maximum", b.Max, above, request, limit)...)
	}
	return slices.Concat(broken, b.beyond("maximum", b.Max, above, limit, request), b.lopsided(asked))
}

// side is the requests or the limits.
type side struct {
	name    string
	amounts corev1.ResourceList
}

// beyond says where either side is past a bound, or the required one states nothing.
func (b bounds) beyond(word string, edges corev1.ResourceList, past int, required, optional side) (broken []error) {
	for _, name := range slices.Sorted(maps.Keys(edges)) {
		edge := edges[name]
		rule := fmt.Sprintf("%s %s usage per %s is %s", word, name, b.Type, &edge)
		if _, stated := required.amounts[name]; !stated {
			broken = append(broken, fmt.Errorf("%s.  No %s is specified", rule, required.name))
			continue
		}
		for _, s := range []side{required, optional} {
			if amount, stated := s.amounts[name]; stated && amount.Cmp(edge) == past {
				broken = append(broken, fmt.Errorf("%s, but %s is %s", rule, s.name, &amount))
				break
			}
		}
	}
	return broken
}

// lopsided says where a limit is too many times its request.
func (b bounds) lopsided(asked corev1.ResourceRequirements) (broken []error) {
	for _, name := range slices.Sorted(maps.Keys(b.MaxLimitRequestRatio)) {
		most, request, limit := b.MaxLimitRequestRatio[name], asked.Requests[name], asked.Limits[name]
		rule := fmt.Sprintf("%s max limit to request ratio per %s is %s", name, b.Type, &most)
		allowed := request.DeepCopy()
		allowed.AsDec().Mul(allowed.AsDec(), most.AsDec())
		switch {
		case request.IsZero():
			broken = append(broken, fmt.Errorf("%s, but no request is specified or request is 0", rule))
		case limit.IsZero():
			broken = append(broken, fmt.Errorf("%s, but no limit is specified or limit is 0", rule))
		case limit.Cmp(allowed) > 0:
			broken = append(broken, fmt.Errorf("%s, but provided ratio is %f", rule, limit.AsApproximateFloat64()/request.AsApproximateFloat64()))
		}
	}
	return broken
}
