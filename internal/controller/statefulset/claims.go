package statefulset

import (
	"fmt"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/workload"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const deletes = appsv1.DeletePersistentVolumeClaimRetentionPolicyType

// claimStem is the name of a template's claims, without their ordinal.
func claimStem(set *appsv1.StatefulSet, template string) string { return template + "-" + set.Name }

var setsByClaimStem = &object.Index{Values: func(obj object.Object) (stems []string) {
	set := obj.(*appsv1.StatefulSet)
	for i := range set.Spec.VolumeClaimTemplates {
		stems = append(stems, claimStem(set, set.Spec.VolumeClaimTemplates[i].Name))
	}
	slices.Sort(stems)
	return slices.Compact(stems)
}}

// keeper returns the object that an ordinal's claims should be deleted with, or nil.
func (r *roster) keeper(ordinal int) object.Object {
	switch policy := r.set.Spec.PersistentVolumeClaimRetentionPolicy; {
	case policy.WhenScaled == deletes && r.surplus(ordinal):
		return r.pods[ordinal]
	case policy.WhenDeleted == deletes:
		return r.set
	}
	return nil
}

// owners returns the owner references that the retention policy wants on the claim of an
// ordinal that has a Pod. overruled says that the claim has some other controller.
func (r *roster) owners(claim *corev1.PersistentVolumeClaim, ordinal int) (refs []metav1.OwnerReference, overruled bool) {
	set, pod, keeper := r.set, r.pods[ordinal], r.keeper(ordinal)
	kept := false
	for _, ref := range claim.OwnerReferences {
		switch {
		case keeper != nil && ref.UID == keeper.GetUID():
			refs, kept = append(refs, adoption.Reference(keeper)), true
		case ref.UID == set.UID || ref.UID == pod.UID:
		case ref.Kind == "StatefulSet" && ref.Name == set.Name || ref.Kind == "Pod" && ref.Name == pod.Name:
			return claim.OwnerReferences, false // it goes with a predecessor, and is not ours to save
		default:
			refs, overruled = append(refs, ref), overruled || ref.Controller != nil && *ref.Controller
		}
	}
	switch {
	case keeper == nil:
		return refs, false
	case overruled:
		return slices.DeleteFunc(refs, func(ref metav1.OwnerReference) bool { return ref.UID == keeper.GetUID() }), true
	case !kept:
		refs = append(refs, adoption.Reference(keeper))
	}
	return refs, false
}

// claims yields each of the set's claim templates with the ordinal's claim, which may be nil.
func (d *decision) claims(ordinal int) func(func(template, claim *corev1.PersistentVolumeClaim) bool) {
	return func(yield func(template, claim *corev1.PersistentVolumeClaim) bool) {
		for i := range d.set.Spec.VolumeClaimTemplates {
			template := &d.set.Spec.VolumeClaimTemplates[i]
			key := object.Key{Namespace: d.set.Namespace, Name: withOrdinal(claimStem(d.set, template.Name), ordinal)}
			if !yield(template, client.Get[*corev1.PersistentVolumeClaim](d.env, key)) {
				return
			}
		}
	}
}

// retain returns the writes that bring an occupied ordinal's claims in line with the policy.
func (d *decision) retain(ordinal int) (updates []loop.Step) {
	for _, claim := range d.claims(ordinal) {
		if claim == nil {
			continue
		}
		refs, overruled := d.owners(claim, ordinal)
		if overruled {
			d.notes = append(d.notes, loop.Warning(d.set, "ConflictingController",
				"PersistentVolumeClaim %s has another controller, so the retention policy is ignored for it", claim.Name))
		}
		if len(refs)+len(claim.OwnerReferences) > 0 && !reflect.DeepEqual(refs, claim.OwnerReferences) {
			updated := object.Shallow(claim)
			updated.OwnerReferences = refs
			updates = append(updates, loop.Write(client.Update(updated)))
		}
	}
	return updates
}

// provide returns the writes that create an ordinal's missing claims, and reports whether a
// new Pod could use them all as they are.
func (d *decision) provide(ordinal int) (creates []loop.Step, usable bool) {
	pod, vacant := withOrdinal(d.set.Name, ordinal), d.pods[ordinal] == nil
	usable = true
	for template, claim := range d.claims(ordinal) {
		switch {
		case claim == nil:
			creates, usable = append(creates, d.createClaim(template, ordinal)), false
		case vacant && claim.DeletionTimestamp != nil:
			d.notes, usable = append(d.notes, d.failure("Create", pod, fmt.Errorf("pvc %s is being deleted", claim.Name))), false
		case d.set.Spec.PersistentVolumeClaimRetentionPolicy.WhenScaled == deletes &&
			slices.ContainsFunc(claim.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.Kind == "Pod" && ref.Name == pod }):
			usable = false // it is about to follow the ordinal's last Pod
		}
	}
	return creates, usable
}

func (d *decision) createClaim(template *corev1.PersistentVolumeClaim, ordinal int) loop.Step {
	set, claim, pod := d.set, object.Shallow(template), withOrdinal(d.set.Name, ordinal)
	claim.Namespace, claim.Name = set.Namespace, withOrdinal(claimStem(set, template.Name), ordinal)
	claim.Labels = labels.Merge(template.Labels, set.Spec.Selector.MatchLabels)
	if keeper := d.keeper(ordinal); keeper != nil && metav1.GetControllerOfNoCopy(claim) == nil {
		claim.OwnerReferences = append(slices.Clip(claim.OwnerReferences), adoption.Reference(keeper))
	}
	return loop.Write(client.Create(claim)).Done(func(result client.Result) {
		if err := result.Err; err == nil {
			d.env.Record(loop.Normal(set, "SuccessfulCreate", "Create Claim %s Pod %s in StatefulSet %s success", claim.Name, pod, set.Name))
		} else if workload.Refused(err) {
			d.env.Record(loop.Warning(set, "FailedCreate", "Create Claim %s for Pod %s in StatefulSet %s failed error: %v", claim.Name, pod, set.Name, err))
			d.env.Record(d.failure("Create", pod, fmt.Errorf("failed to create PVC %s: %w", claim.Name, err)))
		}
	})
}
