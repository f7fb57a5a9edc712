package api

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/ownership"
	"github.com/proa-project/proa/internal/store"
)

func (w *attempt) update(current *store.Record, old object.Object) error {
	obj, err := w.proposed(old)
	if err != nil {
		return err
	}
	if err := w.checkTarget(obj, old); err != nil {
		return err
	}
	obj.GetObjectKind().SetGroupVersionKind(w.Kind.GroupVersionKind())
	w.Kind.Default(obj)
	if w.api.unserved && w.Subresource == "status" {
		obj.SetManagedFields(old.GetManagedFields())
	} else if w.PatchType != types.ApplyYAMLPatchType {
		ownership.Update(obj, old, w.writer())
	}
	if err := w.admit(mutating, obj, old); err != nil {
		return err
	}
	return w.replace(obj, current, old)
}

// proposed returns the attempt's own copy of what the writer wants in place of old.
func (w *attempt) proposed(old object.Object) (object.Object, error) {
	switch {
	case w.Verb == Update && w.Kind.Custom != nil && w.Object.GetObjectKind().GroupVersionKind() != w.Kind.GroupVersionKind():
		// A component writes back what it read, which is in whatever version it was stored.
		obj, err := shown(w.ctx, w.Kind, w.Object)
		if err != nil {
			return nil, err
		}
		return object.Copy(obj), nil
	case w.Verb == Update:
		return object.Copy(w.Object), nil
	case w.PatchType == types.ApplyYAMLPatchType:
		return w.applied(old)
	default:
		obj := w.Kind.New()
		return obj, w.patched(old, w.PatchType, w.Patch, obj)
	}
}

// replace runs the kind's rules on obj and stores it in place of old, or removes old if
// obj drops the last thing that held it.
func (w *attempt) replace(obj object.Object, current *store.Record, old object.Object) error {
	obj.SetResourceVersion(old.GetResourceVersion())
	obj.SetGeneration(old.GetGeneration())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	obj.SetSelfLink("")
	if obj.GetUID() == "" {
		obj.SetUID(old.GetUID())
	}
	if old.GetDeletionTimestamp() != nil {
		obj.SetDeletionTimestamp(old.GetDeletionTimestamp())
	}
	if obj.GetDeletionGracePeriodSeconds() == nil {
		obj.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	}

	prepare, stamp, validate := w.Kind.PrepareUpdate, w.Kind.Stamp, w.Kind.ValidateUpdate
	if sub, found := w.Kind.Subresources[w.Subresource]; found {
		prepare, stamp, validate = sub.Prepare, sub.Stamp, sub.Validate
	}
	if prepare(obj, old); stamp != nil {
		stamp(obj, old, w.api.now())
	}
	if err := w.check(obj, old, func() field.ErrorList { return validate(obj, old) }); err != nil {
		return err
	}
	if old.GetDeletionTimestamp() != nil && !held(obj) && graceOf(old) == 0 {
		w.remove(obj, current)
		return nil
	}
	if err := w.put(obj, current); err != nil {
		return err
	}
	return w.claim(obj, old)
}

// checkTarget makes sure that obj is meant to replace this very version of old.
func (w *attempt) checkTarget(obj, old object.Object) error {
	if err := w.checkName(obj); err != nil {
		return err
	}
	if err := w.place(obj); err != nil {
		return err
	}
	if uid := obj.GetUID(); w.Verb == Update && uid != "" && uid != old.GetUID() {
		return w.conflict("Precondition failed: UID in precondition: %v, UID in object meta: %v", uid, old.GetUID())
	}
	switch version := obj.GetResourceVersion(); {
	case version != "" && version != "0" && version != old.GetResourceVersion():
		return w.conflict("the object has been modified; please apply your changes to the latest version and try again")
	case version != old.GetResourceVersion() && w.Kind.NeedsResourceVersion:
		return apierrors.NewInvalid(schema.GroupKind{Group: w.Kind.Group, Kind: w.Kind.Plural}, w.Key.Name, field.ErrorList{
			field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update"),
		})
	}
	return nil
}

func (w *attempt) checkName(obj object.Object) error {
	if obj.GetName() != w.Key.Name {
		return apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", obj.GetName(), w.Key.Name))
	}
	return nil
}

func (w *attempt) conflict(format string, args ...any) error {
	return apierrors.NewConflict(w.Kind.Resource(), w.Key.Name, fmt.Errorf(format, args...))
}
