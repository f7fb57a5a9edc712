package rehearse

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

// checkTargets refuses, before any time passes, an object that neither exists nor will be applied.
// Nodes and Pods can come about by themselves, so they are looked for later.
func (r *run) checkTargets() error {
	for _, t := range r.Targets() {
		if kind := t.Ref.Kind; kind != nil && kind != kinds.Node && kind != kinds.Pod && !slices.Contains(r.known(kind), t.Ref) {
			return r.missing(t, r.known(kind))
		}
	}
	return nil
}

// known returns the objects of a kind that there are, and those that steps apply.
func (r *run) known(kind *kinds.Kind) (refs []scenario.Ref) {
	for _, obj := range r.admin.List(kind.Resource(), object.Query{}) {
		refs = append(refs, scenario.RefTo(obj))
	}
	for _, step := range r.Timeline {
		if step.Apply == nil {
			continue
		}
		for _, d := range r.manifests[*step.Apply] {
			if ref := (scenario.Ref{Kind: kind, Key: r.keyOf(d, kind)}); builtin(d.GroupVersionKind()) == kind && !slices.Contains(refs, ref) {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}

func (r *run) missing(t *scenario.Target, among []scenario.Ref) error {
	var names []string
	for _, ref := range among {
		if ref.Namespace == t.Ref.Namespace {
			names = append(names, ref.Name)
		} else if ref.Name == t.Ref.Name {
			return t.Errorf("there is no %v: did you mean %s/%s/%s?", t.Ref, ref.Namespace, ref.Kind.Singular(), ref.Name)
		}
	}
	return t.Errorf("there is no %v%s", t.Ref, scenario.Choose(t.Ref.Name, names))
}

// existing returns the object that a step is to change.
func (r *run) existing(t *scenario.Target) (object.Object, error) {
	if found := r.get(t.Ref); found != nil {
		return found, nil
	}
	return nil, t.Errorf("there is no %v at %v: put the step after the one that applies it", t.Ref, r.elapsed())
}

// nodesOf fails if it finds none.
func (r *run) nodesOf(t *scenario.Target) ([]*corev1.Node, error) {
	all := client.List[*corev1.Node](r.admin, object.Query{})
	found := slices.DeleteFunc(slices.Clone(all), func(node *corev1.Node) bool { return !t.HasNode(node) })
	// So sim-2 comes before sim-10.
	slices.SortStableFunc(found, func(a, b *corev1.Node) int { return cmp.Compare(len(a.Name), len(b.Name)) })
	switch {
	case len(found) > 0:
		return found, nil
	case t.Ref.Kind != nil:
		return nil, r.missing(t, r.known(kinds.Node))
	}
	var labelled []labels.Set
	for _, node := range all {
		labelled = append(labelled, scenario.NodeLabels(node))
	}
	return nil, t.Errorf("no node matches %v%s", t, nearestLabel(t, labelled))
}

// nearestLabel offers the values of a selector's first key, or else keys like it.
func nearestLabel(t *scenario.Target, labelled []labels.Set) string {
	if t.Selector == nil {
		return ""
	}
	requirements, _ := t.Selector.Requirements()
	key, keys, pairs := requirements[0].Key(), sets.New[string](), sets.New[string]()
	for _, set := range labelled {
		if keys.Insert(slices.Collect(maps.Keys(set))...); set.Has(key) {
			pairs.Insert(key + "=" + set[key])
		}
	}
	if len(pairs) > 0 {
		return scenario.Choose(t.String(), sets.List(pairs))
	}
	return scenario.Choose(key, sets.List(keys))
}

// checkSelectors refuses what has named nothing in the whole run, and so has passed for no reason.
func (r *run) checkSelectors() error {
	if len(r.census.unmatched) > 0 {
		t := r.census.unmatched[0]
		if t.Selector == nil {
			return r.missing(t, r.known(kinds.Pod))
		}
		var labelled []labels.Set
		for _, pod := range client.List[*corev1.Pod](r.admin, object.Query{}) {
			labelled = append(labelled, pod.Labels)
		}
		return t.Errorf("no Pod matches %v%s", t, nearestLabel(t, labelled))
	}
	for _, j := range r.judges {
		if j.Drain != nil && j.worst.summary == "" {
			_, err := r.nodesOf(j.Drain)
			return cmp.Or(err, j.Drain.Errorf("no step drains %v", j.Drain))
		}
		if j.Rollout != nil && !j.Rollout.All() && j.worst.summary == "" {
			return j.Rollout.Errorf("no step starts a rollout of %v", j.Rollout)
		}
	}
	return nil
}

// lineage returns a Pod and its controllers of built-in kinds, the topmost last.
func (r *run) lineage(pod *corev1.Pod) []scenario.Ref {
	refs := []scenario.Ref{scenario.RefTo(pod)}
	const deepest = 3 // as in Pod, Job and CronJob
	for obj := object.Object(pod); obj != nil && len(refs) < deepest; obj = r.get(refs[len(refs)-1]) {
		owner := metav1.GetControllerOfNoCopy(obj)
		if owner == nil {
			break
		}
		kind, _ := client.KindNamed(r.admin, owner.APIVersion, owner.Kind) // it is nil for an unknown one
		if kind == nil || kind.Custom != nil || !kind.Namespaced {
			break
		}
		refs = append(refs, scenario.Ref{Kind: kind, Key: object.Key{Namespace: pod.Namespace, Name: owner.Name}})
	}
	return refs
}

// hasPod is for a Target of Pods. A selector reaches into every namespace.
func hasPod(t *scenario.Target, pod *corev1.Pod, lineage []scenario.Ref) bool {
	return t.All() || slices.Contains(lineage, t.Ref) || t.Selector != nil && t.Selector.Matches(labels.Set(pod.Labels))
}
