// Package ownership keeps metadata.managedFields: who set each field of an object.
//
// The entries that it sets share their field sets with other objects. They may be
// replaced, but never edited or decoded into.
package ownership

import (
	"cmp"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/object"
)

// Writer says who is writing, where and when.
type Writer struct {
	Manager     string
	APIVersion  string
	Subresource string
	// Ignores lists the top-level fields that this endpoint does not change. It may also
	// name fields of metadata, as in "metadata.labels".
	Ignores []string
	Time    time.Time
	// Custom is the schema of an *object.Custom, and nil for a built-in kind.
	Custom *typed.ParseableType
	// Convert shows a custom object in the version that another manager wrote in, with the
	// schema that it then has. It returns no object if that version is gone.
	Convert func(obj *object.Custom, apiVersion string) (*object.Custom, typed.ParseableType, error)
	// ReplicasPath is where a custom kind's scale subresource writes, as in ".spec.replicas".
	ReplicasPath string
}

func (w Writer) identity(operation metav1.ManagedFieldsOperationType) identity {
	return identify(cmp.Or(w.Manager, "unknown"), operation, w.APIVersion, w.Subresource)
}

// unownedMetadata are the fields of metadata that belong to nobody.
var unownedMetadata = []string{
	"name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "selfLink", "managedFields",
}

// Update sets obj's managedFields to record that the writer turned old into obj. On a
// create, old is nil. It changes nothing else, and never old.
func Update(obj, old object.Object, w Writer) {
	if old != nil && reflect.ValueOf(old).IsNil() {
		old = nil
	}
	if pod, is := old.(*corev1.Pod); !is || w.Subresource != "status" || !updateUnderAnyAddress(obj.(*corev1.Pod), pod, w) {
		track(obj, old, w)
	}
}

func track(obj, old object.Object, w Writer) {
	var stored []metav1.ManagedFieldsEntry
	if old != nil {
		stored = old.GetManagedFields()
	}

	// Entries that do not decode are passed over, so that they cannot block a write.
	var room [6]manager
	ms := managers(room[:0])
	given := obj.GetManagedFields()
	if w.Subresource != "" || !asksForReset(given) {
		if w.Subresource == "" {
			ms, _ = ms.decode(given)
		}
		if len(ms) == 0 {
			ms, _ = ms.decode(stored)
		}
	}
	if len(ms) == 0 && old != nil && old.GetUID() != "" {
		obj.SetManagedFields(nil) // untracked until someone applies it
		return
	}
	ms, err := ms.update(old, obj, w)
	if err != nil {
		obj.SetManagedFields(stored) // an object that does not fit its schema is for validation to judge
		return
	}
	obj.SetManagedFields(ms.encode())
}

// update notes that w turned old, which may be nil, into obj. Only a custom object can fail.
func (ms managers) update(old, obj object.Object, w Writer) (managers, error) {
	if w.Custom != nil {
		return ms.updateCustom(old, obj, w)
	}
	return ms.record(compare(old, obj, w.Ignores), w), nil
}

// asksForReset reports whether a request's managedFields are [] or [{}].
func asksForReset(given []metav1.ManagedFieldsEntry) bool {
	return given != nil && (len(given) == 0 || (len(given) == 1 && given[0] == metav1.ManagedFieldsEntry{}))
}
