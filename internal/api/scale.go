package api

import (
	"encoding/json"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/ownership"
	"github.com/proa-project/proa/internal/store"
)

const scaleSubresource = "scale"

// ScaleKind is the kind that every scale subresource serves.
var ScaleKind = autoscalingv1.SchemeGroupVersion.WithKind("Scale")

// ScaleOf returns the scale subresource of an object whose kind has one.
func ScaleOf(kind *kinds.Kind, obj object.Object) *autoscalingv1.Scale {
	scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{
		Namespace: obj.GetNamespace(), Name: obj.GetName(), UID: obj.GetUID(),
		ResourceVersion: obj.GetResourceVersion(), CreationTimestamp: obj.GetCreationTimestamp(),
	}}
	scale.SetGroupVersionKind(ScaleKind)
	scale.Spec, scale.Status = kind.Scale(obj)
	return scale
}

func (w *attempt) scale(current *store.Record, old object.Object) error {
	before := ScaleOf(w.Kind, old)
	wanted, err := w.proposedScale(before)
	if err != nil {
		return err
	}
	wanted.SetGroupVersionKind(ScaleKind)
	if wanted.ResourceVersion == "" { // a Scale needs none, whatever its owner's kind
		wanted.ResourceVersion = before.ResourceVersion
	}
	if err := w.checkTarget(wanted, before); err != nil {
		return err
	}
	if err := w.admit(mutating, wanted, before); err != nil {
		return err
	}
	if problems := validation.ValidateNonnegativeField(int64(wanted.Spec.Replicas), field.NewPath("spec", "replicas")); len(problems) > 0 {
		return apierrors.NewInvalid(ScaleKind.GroupKind(), w.Key.Name, problems)
	}
	if err := w.admit(validating, wanted, before); err != nil {
		return err
	}

	obj := object.Copy(old)
	w.Kind.SetReplicas(obj, wanted.Spec.Replicas)
	if err := ownership.Scale(obj, old, w.writer(), w.PatchType == types.ApplyYAMLPatchType, w.Force); err != nil {
		return err
	}
	w.Kind.PrepareUpdate(obj, old)
	if problems := w.Kind.ValidateUpdate(obj, old); len(problems) > 0 {
		return invalid(w.Kind.GroupVersionKind().GroupKind(), w.Key.Name, problems)
	}
	return w.put(obj, current)
}

func (w *attempt) proposedScale(before *autoscalingv1.Scale) (*autoscalingv1.Scale, error) {
	if w.Verb == Update {
		return w.Object.(*autoscalingv1.Scale).DeepCopy(), nil
	}
	wanted := &autoscalingv1.Scale{}
	if w.PatchType != types.ApplyYAMLPatchType {
		return wanted, w.patched(before, w.PatchType, w.Patch, wanted)
	}
	// A Scale has one field to set, so to apply one is to merge it.
	config, err := w.manifest()
	if err != nil {
		return nil, err
	}
	patch, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	return wanted, w.patched(before, types.MergePatchType, patch, wanted)
}
