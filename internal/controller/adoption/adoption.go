// Package adoption settles which dependents a workload controls: it adopts those that match
// its selector and have no controller, and releases those that no longer match.
package adoption

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/selection"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

var orphansByAnchor = &object.Index{Values: func(obj object.Object) []string {
	if !adoptable(obj) {
		return nil
	}
	return selection.Anchors(obj.GetLabels())
}}

func adoptable(obj object.Object) bool {
	return metav1.GetControllerOfNoCopy(obj) == nil && obj.GetDeletionTimestamp() == nil
}

// Relation ties a kind of owner to its kind of dependent. It holds an index, so declare it
// as a package variable.
type Relation[Owner, Dependent object.Object] struct {
	selector       func(Owner) *metav1.LabelSelector
	ownersByAnchor *object.Index
	required       func(Owner, Dependent) bool
	ignored        func(Dependent) bool
}

// NewRelation returns the relation in which owners choose dependents by selector.
func NewRelation[Owner, Dependent object.Object](selector func(Owner) *metav1.LabelSelector) *Relation[Owner, Dependent] {
	return &Relation[Owner, Dependent]{selector: selector, ownersByAnchor: &object.Index{Values: func(obj object.Object) []string {
		return []string{selection.Anchor(selector(obj.(Owner)).MatchLabels)}
	}}}
}

// Requiring adds a condition that a dependent must meet besides the selector, and returns r.
func (r *Relation[Owner, Dependent]) Requiring(condition func(Owner, Dependent) bool) *Relation[Owner, Dependent] {
	r.required = condition
	return r
}

// Ignoring names dependents that are neither adopted nor released, and returns r.
func (r *Relation[Owner, Dependent]) Ignoring(ignored func(Dependent) bool) *Relation[Owner, Dependent] {
	r.ignored = ignored
	return r
}

// Wake passes to wake the dependent's controller or, if it has none, each that may adopt it.
func (r *Relation[Owner, Dependent]) Wake(reader client.Reader, dependent Dependent, wake func(object.Key)) {
	namespace := dependent.GetNamespace()
	if ref := metav1.GetControllerOfNoCopy(dependent); ref != nil {
		var owner Owner
		if ref.Kind == kinds.Of(owner).Kind {
			wake(object.Key{Namespace: namespace, Name: ref.Name})
		}
		return
	}
	for _, anchor := range orphansByAnchor.Values(dependent) {
		for _, owner := range client.List[Owner](reader, object.Query{Namespace: namespace, Index: r.ownersByAnchor, Value: anchor}) {
			wake(object.KeyOf(owner))
		}
	}
}

// Claim returns the dependents that owner controls, and the writes that adopt and release
// others. The list is complete only when there are no such writes.
func (r *Relation[Owner, Dependent]) Claim(reader client.Reader, owner Owner) (controlled []Dependent, claims []loop.Step) {
	selector, err := metav1.LabelSelectorAsSelector(r.selector(owner))
	if err != nil {
		return nil, nil // validation stores no such selector
	}
	matches := func(d Dependent) bool {
		return selector.Matches(labels.Set(d.GetLabels())) && (r.required == nil || r.required(owner, d))
	}
	heeded := func(d Dependent) bool { return r.ignored == nil || !r.ignored(d) }
	living := owner.GetDeletionTimestamp() == nil
	for _, d := range client.List[Dependent](reader, client.Owned(owner)) {
		switch {
		case !metav1.IsControlledBy(d, owner):
		case matches(d):
			controlled = append(controlled, d)
		case living && heeded(d):
			claims = append(claims, replaceReference(d, owner))
		}
	}
	if !living {
		return controlled, nil
	}
	orphans := object.Query{Namespace: owner.GetNamespace(), Index: orphansByAnchor, Value: selection.Anchor(r.selector(owner).MatchLabels)}
	for _, d := range client.List[Dependent](reader, orphans) {
		if matches(d) && heeded(d) {
			claims = append(claims, replaceReference(d, owner, Reference(owner)))
		}
	}
	if len(claims) > 0 && departed(reader, owner) {
		// These may be the orphans that its deletion has just made. The watch will tell of it.
		return nil, []loop.Step{loop.Effect(func(context.Context) error { return nil })}
	}
	return controlled, claims
}

// departed reports whether owner has been deleted since it was read.
func departed(reader client.Reader, owner object.Object) bool {
	now := reader.Get(kinds.ResourceOf(owner), object.KeyOf(owner))
	return now == nil || now.GetUID() != owner.GetUID() || now.GetDeletionTimestamp() != nil
}

// Reference returns the owner reference that makes owner an object's controller.
func Reference(owner object.Object) metav1.OwnerReference {
	return *metav1.NewControllerRef(owner, kinds.Of(owner).GroupVersionKind())
}

func replaceReference(dependent, owner object.Object, with ...metav1.OwnerReference) loop.Step {
	others := slices.DeleteFunc(slices.Clone(dependent.GetOwnerReferences()), func(ref metav1.OwnerReference) bool {
		return ref.UID == owner.GetUID()
	})
	return loop.Write(client.PatchMetadata(dependent, "ownerReferences", append(others, with...)))
}
