package client

import (
	"encoding/json"
	"errors"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// Verb is the kind of a write, spelled as authorization spells it.
type Verb string

// The verbs.
const (
	VerbCreate Verb = "create"
	VerbUpdate Verb = "update"
	VerbPatch  Verb = "patch"
	VerbDelete Verb = "delete"
)

// Write is one request to change one object. Its Object is only read, so it may be a
// shallow copy of a stored one.
type Write struct {
	Verb        Verb
	Resource    object.Resource
	Key         object.Key
	Subresource string

	Object    object.Object
	Patch     []byte
	PatchType types.PatchType
	Delete    metav1.DeleteOptions
}

// Result is the object as the write left it, or an error.
type Result struct {
	Object object.Object
	Err    error
}

// Unknown reports whether the write may have happened in spite of its error.
func (r Result) Unknown() bool {
	var status apierrors.APIStatus
	return r.Err != nil && (!errors.As(r.Err, &status) || status.Status().Code >= http.StatusInternalServerError)
}

func about(verb Verb, obj object.Object) Write {
	return Write{Verb: verb, Resource: kinds.ResourceOf(obj), Key: object.KeyOf(obj)}
}

// Create creates obj.
func Create(obj object.Object) Write {
	w := about(VerbCreate, obj)
	w.Object = obj
	return w
}

// Update replaces the version of the object that obj's resourceVersion names.
func Update(obj object.Object) Write { return UpdateSubresource(obj, "") }

// UpdateStatus is Update for the status alone.
func UpdateStatus(obj object.Object) Write { return UpdateSubresource(obj, "status") }

// UpdateSubresource is Update at one of the kind's subresources.
func UpdateSubresource(obj object.Object, subresource string) Write {
	w := about(VerbUpdate, obj)
	w.Object, w.Subresource = obj, subresource
	return w
}

// Patch patches the object that has obj's key.
func Patch(obj object.Object, patchType types.PatchType, patch []byte) Write {
	w := about(VerbPatch, obj)
	w.PatchType, w.Patch = patchType, patch
	return w
}

// PatchMetadata sets one field in the metadata of this very version of obj. It is for
// controllers whose roles let them patch, but not update.
func PatchMetadata(obj object.Object, field string, value any) Write {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"resourceVersion": obj.GetResourceVersion(), field: value}})
	if err != nil {
		panic(err) // metadata always encodes
	}
	return Patch(obj, types.MergePatchType, patch)
}

// Delete deletes obj, and not a later object of the same name.
func Delete(obj object.Object) Write { return DeleteWith(obj, metav1.DeleteOptions{}) }

// DeleteWith is Delete with options. Preconditions, if given, replace the check of the UID.
func DeleteWith(obj object.Object, options metav1.DeleteOptions) Write {
	w := about(VerbDelete, obj)
	if w.Delete = options; options.Preconditions == nil {
		w.Delete.Preconditions = metav1.NewUIDPreconditions(string(obj.GetUID()))
	}
	return w
}

// Bind assigns a Pod to a node.
func Bind(pod *corev1.Pod, node string) Write {
	w := about(VerbCreate, pod)
	w.Subresource = "binding"
	w.Object = &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: node},
	}
	return w
}

// Evict deletes a Pod, and not a later one of the same name, if its disruption budget allows.
func Evict(pod *corev1.Pod) Write {
	w := about(VerbCreate, pod)
	w.Subresource = "eviction"
	w.Object = &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	return w
}
