package garbagecollector

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// standing is what has become of an owner.
type standing int

const (
	present standing = iota
	absent
	// waiting is for its dependents to go first.
	waiting
	// unknown cannot be looked up, so nothing may be concluded.
	unknown
)

// collect decides about a living object from the standing of each of its owners. Its own
// dependents matter only if an owner is waiting.
func collect(obj object.Object, owners []standing, dependents []object.Object) loop.Plan {
	if len(owners) == 0 || slices.Contains(owners, unknown) {
		return loop.Plan{}
	}
	var kept []metav1.OwnerReference
	for i, ref := range obj.GetOwnerReferences() {
		if owners[i] == present {
			kept = append(kept, ref)
		}
	}
	switch {
	case len(kept) == len(owners):
		return loop.Plan{}
	case len(kept) > 0:
		return loop.Do(setOwners(obj, kept))
	case len(dependents) == 0:
		return loop.Do(remove(obj, ownPolicy(obj)))
	}

	// A dependent that is itself waiting may close a cycle, in which all would wait for ever.
	refs := slices.Clone(obj.GetOwnerReferences())
	if slices.ContainsFunc(refs, blocks) &&
		slices.ContainsFunc(dependents, func(d object.Object) bool { return awaits(d, metav1.FinalizerDeleteDependents) }) {
		for i := range refs {
			refs[i].BlockOwnerDeletion = new(false)
		}
		return loop.Do(setOwners(obj, refs))
	}
	return loop.Do(remove(obj, metav1.DeletePropagationForeground))
}

func blocks(ref metav1.OwnerReference) bool {
	return ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
}

// ownPolicy is the one that an object's finalizers ask for. Leaving it to the API would orphan
// the Pods of a Job.
func ownPolicy(obj object.Object) metav1.DeletionPropagation {
	switch {
	case slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan
	case slices.Contains(obj.GetFinalizers(), metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	}
	return metav1.DeletePropagationBackground
}

// remove deletes obj unless it has changed, and may have gained an owner.
func remove(obj object.Object, policy metav1.DeletionPropagation) loop.Step {
	return loop.Write(client.DeleteWith(obj, metav1.DeleteOptions{
		PropagationPolicy: &policy,
		Preconditions:     &metav1.Preconditions{UID: new(obj.GetUID()), ResourceVersion: new(obj.GetResourceVersion())},
	}))
}

func setOwners(obj object.Object, refs []metav1.OwnerReference) loop.Step {
	changed := object.Shallow(obj)
	changed.SetOwnerReferences(refs)
	return loop.Write(client.Update(changed))
}

func dropFinalizer(obj object.Object, finalizer string) loop.Step {
	changed := object.Shallow(obj)
	changed.SetFinalizers(slices.DeleteFunc(slices.Clone(obj.GetFinalizers()), func(f string) bool { return f == finalizer }))
	return loop.Write(client.Update(changed))
}

// orphan lets the owner go only in a decision that finds no dependents, since its
// controller may have had one more on the way.
func orphan(owner object.Object, dependents []object.Object) loop.Plan {
	if len(dependents) == 0 {
		return loop.Do(dropFinalizer(owner, metav1.FinalizerOrphanDependents))
	}
	steps := make([]loop.Step, len(dependents))
	for i, d := range dependents {
		steps[i] = setOwners(d, slices.DeleteFunc(slices.Clone(d.GetOwnerReferences()), func(ref metav1.OwnerReference) bool {
			return ref.UID == owner.GetUID()
		}))
	}
	return loop.Do(steps...)
}

func finishForeground(owner object.Object, dependents []object.Object) loop.Plan {
	for _, d := range dependents {
		for _, ref := range d.GetOwnerReferences() {
			if ref.UID == owner.GetUID() && blocks(ref) && d.GetUID() != owner.GetUID() {
				return loop.Plan{}
			}
		}
	}
	return loop.Do(dropFinalizer(owner, metav1.FinalizerDeleteDependents))
}

func misplaced(ref metav1.OwnerReference, namespace string) string {
	return fmt.Sprintf("ownerRef [%s/%s, namespace: %s, name: %s, uid: %s] does not exist in namespace %q",
		ref.APIVersion, ref.Kind, namespace, ref.Name, ref.UID, namespace)
}
