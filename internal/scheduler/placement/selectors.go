package placement

import (
	"iter"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// slot is a label to file things under. Every Pod has the zero slot.
type slot struct{ key, value string }

func slotsOf(pod *corev1.Pod) iter.Seq[slot] {
	return func(yield func(slot) bool) {
		for key, value := range pod.Labels {
			if !yield(slot{key, value}) {
				return
			}
		}
		yield(slot{})
	}
}

// index files things by namespace and slot.
type index[T comparable] map[string]map[slot]map[T]struct{}

func (x index[T]) add(namespace string, at slot, item T) {
	slots := x[namespace]
	if slots == nil {
		slots = map[slot]map[T]struct{}{}
		x[namespace] = slots
	}
	if slots[at] == nil {
		slots[at] = map[T]struct{}{}
	}
	slots[at][item] = struct{}{}
}

func (x index[T]) remove(namespace string, at slot, item T) {
	slots := x[namespace]
	if delete(slots[at], item); len(slots[at]) == 0 {
		if delete(slots, at); len(slots) == 0 {
			delete(x, namespace)
		}
	}
}

// selector is a label selector that can use an index.
type selector struct {
	labels.Selector
	// anchors are lists of slots. A Pod that matches has exactly one slot of each list.
	anchors [][]slot
}

// parse gives a selector that does not parse no matches.
func parse(s *metav1.LabelSelector) labels.Selector {
	parsed, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

func anchored(parsed labels.Selector) selector {
	s := selector{Selector: parsed}
	requirements, selectable := parsed.Requirements()
	if !selectable {
		s.anchors = [][]slot{nil}
		return s
	}
	for _, r := range requirements {
		if op := r.Operator(); op == selection.Equals || op == selection.In {
			var slots []slot
			for _, value := range r.Values().List() {
				slots = append(slots, slot{r.Key(), value})
			}
			s.anchors = append(s.anchors, slots)
		}
	}
	if s.anchors == nil {
		s.anchors = [][]slot{{{}}}
	}
	return s
}

func (s selector) matches(pod *corev1.Pod) bool { return s.Matches(labels.Set(pod.Labels)) }

// narrowed returns a selector that also asks for some labels.
func narrowed(s labels.Selector, also labels.Set) labels.Selector {
	requirements, _ := labels.SelectorFromValidatedSet(also).Requirements()
	return s.Add(requirements...)
}

// eachCandidate visits, in no order, the placed Pods of a namespace that a selector may match.
func (c *Cluster) eachCandidate(namespace string, s selector, visit func(*resident)) {
	slots := c.labelled[namespace]
	size := func(anchor []slot) (pods int) {
		for _, at := range anchor {
			pods += len(slots[at])
		}
		return pods
	}
	for _, at := range slices.MinFunc(s.anchors, func(a, b []slot) int { return size(a) - size(b) }) {
		for r := range slots[at] {
			visit(r)
		}
	}
}

// siblings knows which Pods belong together, and so are spread when they ask for nothing else.
type siblings struct {
	services    index[*corev1.Service]
	controllers map[controllerKey]*controller
}

type controllerKey struct{ apiVersion, kind, namespace, name string }

type controller struct {
	selector *metav1.LabelSelector
	parsed   labels.Selector
}

// SetService follows a change of a Service. Either side may be nil, and old is what was last given.
func (c *Cluster) SetService(old, obj *corev1.Service) {
	anchor := func(s *corev1.Service) slot {
		key := slices.Min(slices.Collect(maps.Keys(s.Spec.Selector)))
		return slot{key, s.Spec.Selector[key]}
	}
	if old != nil && len(old.Spec.Selector) > 0 {
		filed := c.siblings.services[old.Namespace][anchor(old)]
		for known := range filed {
			if known.Name == old.Name {
				c.siblings.services.remove(old.Namespace, anchor(old), known)
			}
		}
	}
	if obj != nil && len(obj.Spec.Selector) > 0 {
		c.siblings.services.add(obj.Namespace, anchor(obj), obj)
	}
}

// SetController records a ReplicaSet, StatefulSet or ReplicationController, or that it is gone.
func (c *Cluster) SetController(obj metav1.Object, exists bool) {
	key, known := controllerKey{"apps/v1", "", obj.GetNamespace(), obj.GetName()}, &controller{}
	switch typed := obj.(type) {
	case *appsv1.ReplicaSet:
		key.kind, known.selector = "ReplicaSet", typed.Spec.Selector
	case *appsv1.StatefulSet:
		key.kind, known.selector = "StatefulSet", typed.Spec.Selector
	case *corev1.ReplicationController:
		key.apiVersion, key.kind, known.selector = "v1", "ReplicationController", &metav1.LabelSelector{MatchLabels: typed.Spec.Selector}
	}
	if delete(c.siblings.controllers, key); exists && known.selector != nil {
		c.siblings.controllers[key] = known
	}
}

// of selects the Pods that share a Pod's controller and all its Services. It is empty if there are neither.
func (s *siblings) of(pod *corev1.Pod) labels.Selector {
	found := labels.Everything()
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		if known := s.controllers[controllerKey{owner.APIVersion, owner.Kind, pod.Namespace, owner.Name}]; known != nil {
			if known.parsed == nil {
				known.parsed = parse(known.selector)
			}
			found = known.parsed
		}
	}
	served := labels.Set{}
	for at := range slotsOf(pod) {
		for service := range s.services[pod.Namespace][at] {
			if labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels)) {
				maps.Copy(served, service.Spec.Selector)
			}
		}
	}
	if len(served) == 0 {
		return found
	}
	return narrowed(found, served)
}
