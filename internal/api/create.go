package api

import (
	"encoding/binary"
	"net/http"

	"github.com/google/uuid"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/ownership"
)

const (
	// Generated names have no vowels, so that they spell no words.
	nameAlphabet      = "bcdfghjklmnpqrstvwxz2456789"
	nameSuffixLength  = 5
	longestNamePrefix = 63 - nameSuffixLength
	nameAttempts      = 8
)

// create takes a defaulted object that the attempt owns. track is false after an apply,
// which has set the field owners already.
func (w *attempt) create(obj object.Object, track bool) error {
	if err := w.place(obj); err != nil {
		return err
	}
	if err := w.checkDefinition(obj.GetName()); err != nil {
		return err
	}
	obj.GetObjectKind().SetGroupVersionKind(w.Kind.GroupVersionKind())
	obj.SetUID("")
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
	obj.SetSelfLink("")
	if track && !w.api.unserved {
		ownership.Update(obj, nil, w.writer())
	}
	if err := w.admit(mutating, obj, nil); err != nil {
		return err
	}

	generated := obj.GetName() == "" && obj.GetGenerateName() != ""
	if generated {
		w.generateName(obj)
	}
	now := w.api.now()
	obj.SetUID(w.api.newUID())
	obj.SetCreationTimestamp(metav1.NewTime(now))
	w.Kind.PrepareCreate(obj, now)
	if err := w.check(obj, nil, func() field.ErrorList { return w.Kind.ValidateCreate(obj) }); err != nil {
		return err
	}
	if obj.GetResourceVersion() != "" && !w.DryRun { // upstream's store refuses it, and a dry run never gets there
		return &apierrors.StatusError{ErrStatus: metav1.Status{ // upstream's code, odd as it is
			Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: "resourceVersion should not be set on objects to be created",
		}}
	}
	if existing := w.table().Get(object.KeyOf(obj)); existing != nil {
		return w.alreadyExists(existing.Object(), generated)
	}
	if err := w.put(obj, nil); err != nil {
		return err
	}
	return w.claim(obj, nil)
}

// check gives a Service its addresses, and then runs the kind's validation and admission's.
func (w *attempt) check(obj, old object.Object, validate func() field.ErrorList) error {
	problems, err := w.allocate(obj, old)
	if err != nil {
		return err
	}
	if len(problems) == 0 {
		problems = validate()
	}
	if len(problems) > 0 {
		return invalid(w.Kind.GroupVersionKind().GroupKind(), obj.GetName(), problems)
	}
	if w.Subresource == "" || w.Kind.Custom != nil {
		w.result.Warnings = append(w.result.Warnings, w.Kind.Warnings(obj, old)...)
	}
	return w.admit(validating, obj, old)
}

// createMissing handles a write to an object that does not exist.
func (w *attempt) createMissing() error {
	if w.Verb == Update {
		if err := w.checkName(w.Object); err != nil {
			return err
		}
	}
	switch {
	case w.Subresource != "":
	case w.Verb == Patch && w.PatchType == types.ApplyYAMLPatchType:
		obj, err := w.applied(w.Kind.New())
		if err != nil {
			return err
		}
		if uid := obj.GetUID(); uid != "" {
			return w.conflict("uid mismatch: the provided object specified UID %s, and no existing object was found", uid)
		}
		return w.createNamed(obj, false)
	case w.Verb == Update && w.Kind.CreateOnUpdate:
		return w.createNamed(object.Copy(w.Object), true)
	}
	return apierrors.NewNotFound(w.Kind.Resource(), w.Key.Name)
}

func (w *attempt) createNamed(obj object.Object, track bool) error {
	if err := w.checkName(obj); err != nil {
		return err
	}
	if err := w.mayCreate(); err != nil {
		return err
	}
	obj.SetResourceVersion("")
	w.Kind.Default(obj)
	return w.create(obj, track)
}

// place puts obj in the request's namespace.
func (w *attempt) place(obj object.Object) error {
	if stated := obj.GetNamespace(); w.Kind.Namespaced && stated != "" && stated != w.Key.Namespace {
		return apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	obj.SetNamespace(w.Key.Namespace)
	return nil
}

func (w *attempt) generateName(obj object.Object) {
	prefix := obj.GetGenerateName()
	prefix = prefix[:min(len(prefix), longestNamePrefix)]
	for range nameAttempts {
		var suffix [nameSuffixLength]byte
		drawn := w.api.random.Uint64()
		for i := range suffix {
			suffix[i], drawn = nameAlphabet[drawn%uint64(len(nameAlphabet))], drawn/uint64(len(nameAlphabet))
		}
		obj.SetName(prefix + string(suffix[:]))
		if w.table().Get(object.KeyOf(obj)) == nil {
			return
		}
	}
}

func (w *attempt) alreadyExists(existing object.Object, generated bool) error {
	if generated {
		return apierrors.NewGenerateNameConflict(w.Kind.Resource(), existing.GetName(), 1)
	}
	err := apierrors.NewAlreadyExists(w.Kind.Resource(), existing.GetName())
	if existing.GetDeletionTimestamp() != nil {
		err.ErrStatus.Message = "object is being deleted: " + err.ErrStatus.Message
	}
	return err
}

func (a *API) newUID() types.UID {
	var id uuid.UUID
	binary.BigEndian.PutUint64(id[:8], a.random.Uint64())
	binary.BigEndian.PutUint64(id[8:], a.random.Uint64())
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // version 4, variant 1
	return types.UID(id.String())
}
