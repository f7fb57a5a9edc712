// Package snapshots reads and writes the custom kinds of snapshot.storage.k8s.io as Go types.
package snapshots

import (
	_ "embed" // for Definitions
	"encoding/json"

	v1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

// Definitions holds the three CustomResourceDefinitions, as YAML documents.
//
//go:embed definitions.yaml
var Definitions string

// The resources.
var (
	Snapshots = object.Resource{Group: v1.GroupName, Resource: "volumesnapshots"}
	Contents  = object.Resource{Group: v1.GroupName, Resource: "volumesnapshotcontents"}
	Classes   = object.Resource{Group: v1.GroupName, Resource: "volumesnapshotclasses"}
)

// The marks by which the controller and drivers speak to each other.
const (
	Prefix = "snapshot.storage.kubernetes.io/"
	// ContentFinalizer is the controller's to set, and the driver's to remove.
	ContentFinalizer = Prefix + "volumesnapshotcontent-bound-protection"
	// BeingDeleted on a content lets its driver act on a deletion.
	BeingDeleted = Prefix + "volumesnapshot-being-deleted"
	DefaultClass = Prefix + "is-default-class"
)

// View reads those of the kinds that are defined. The others have no objects.
type View struct {
	env *loop.Env
	// Defined reports whether a kind can be read.
	Defined func(object.Resource) bool
}

// Follow watches each kind while it is defined. When one has come, defined is called.
func Follow(env *loop.Env, changed func(resource object.Resource, obj object.Object), defined func(object.Resource)) *View {
	return &View{env, loop.WhileDefined(env, []object.Resource{Classes, Contents, Snapshots}, changed, defined)}
}

// Keys names the objects that a query selects.
func (v *View) Keys(resource object.Resource, q object.Query) (keys []object.Key) {
	if v.Defined(resource) {
		for _, obj := range v.env.List(resource, q) {
			keys = append(keys, object.KeyOf(obj))
		}
	}
	return keys
}

// Snapshot returns one, or nil.
func (v *View) Snapshot(key object.Key) *v1.VolumeSnapshot {
	return get[v1.VolumeSnapshot](v, Snapshots, key)
}

// Content returns one, or nil.
func (v *View) Content(name string) *v1.VolumeSnapshotContent {
	return get[v1.VolumeSnapshotContent](v, Contents, object.Key{Name: name})
}

// Class returns one, or nil.
func (v *View) Class(name string) *v1.VolumeSnapshotClass {
	return get[v1.VolumeSnapshotClass](v, Classes, object.Key{Name: name})
}

func get[T any](v *View, resource object.Resource, key object.Key) *T {
	if !v.Defined(resource) || key.Name == "" {
		return nil
	}
	return wire.As[T](v.env.Get(resource, key))
}

// Create returns the write that makes an object of one of the kinds.
func Create(resource object.Resource, kind string, obj object.Object) client.Write {
	return client.Create(object.NewCustom(resource, v1.SchemeGroupVersion.WithKind(kind), obj))
}

// Fields is a part of a merge patch.
type Fields = map[string]any

// Patch returns the write that merges some fields into this very version of an object. It is a
// patch, so that the fields of a later definition stay.
func Patch(resource object.Resource, obj object.Object, part string, fields Fields) client.Write {
	patch := Fields{"metadata": Fields{}}
	patch[part] = fields
	patch["metadata"].(Fields)["resourceVersion"] = obj.GetResourceVersion()
	data, err := json.Marshal(patch)
	if err != nil {
		panic(err) // fields of these types always encode
	}
	w := client.Write{Verb: client.VerbPatch, Resource: resource, Key: object.KeyOf(obj), PatchType: types.MergePatchType, Patch: data}
	if part == "status" {
		w.Subresource = part
	}
	return w
}

// ContentName names the content that a snapshot has, or is to have.
func ContentName(snapshot *v1.VolumeSnapshot) string {
	return ptr.Deref(snapshot.Spec.Source.VolumeSnapshotContentName, "snapcontent-"+string(snapshot.UID))
}

// SnapshotKey names the snapshot that a content is for.
func SnapshotKey(content *v1.VolumeSnapshotContent) object.Key {
	return object.Key{Namespace: content.Spec.VolumeSnapshotRef.Namespace, Name: content.Spec.VolumeSnapshotRef.Name}
}

// Ready reports whether a content, which may be nil, can be restored.
func Ready(content *v1.VolumeSnapshotContent) bool {
	return content != nil && content.Status != nil && ptr.Deref(content.Status.ReadyToUse, false) && content.Status.SnapshotHandle != nil
}

// Source names the snapshot that a claim is to be filled from, or is empty.
func Source(claim *corev1.PersistentVolumeClaim) string {
	if source := claim.Spec.DataSource; source != nil && source.Kind == "VolumeSnapshot" && ptr.Deref(source.APIGroup, "") == v1.GroupName {
		return source.Name
	}
	return ""
}

var pendingBySource = object.IndexBy(func(claim *corev1.PersistentVolumeClaim) string {
	if claim.Status.Phase != corev1.ClaimPending {
		return ""
	}
	return Source(claim)
})

// Restoring selects the claims that wait to be filled from a snapshot.
func Restoring(snapshot object.Key) object.Query {
	return object.Query{Namespace: snapshot.Namespace, Index: pendingBySource, Value: snapshot.Name}
}
