// Package kinds holds what is particular to each built-in kind: its names, defaults,
// validation, status rules, columns and selectable fields. All of it is pure.
package kinds

import (
	"cmp"
	"context"
	"strings"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/object"
)

// Info is the part of a kind that is plain data.
type Info struct {
	Group, Version, Kind   string
	Plural                 string
	ShortNames, Categories []string
	Namespaced             bool

	// Deprecation, if set, is a warning for each request to this version.
	Deprecation string
	// StorageName follows "/registry/" in keys. Empty means Plural.
	StorageName string
	// KeepEncoded suits kinds that are many and seldom read.
	KeepEncoded bool
	// Internal kinds are stored but never served.
	Internal bool
	// Transient kinds, such as reviews, are answered but never stored. Their only verb is create.
	Transient bool
	// ReadOnly kinds are written by the server alone.
	ReadOnly bool
	// CreateOnUpdate lets a PUT create the object.
	CreateOnUpdate bool
	// NeedsResourceVersion refuses an update that does not name the version it replaces.
	NeedsResourceVersion bool
	// ReturnsDeleted makes a delete answer with the object rather than a Status.
	ReturnsDeleted bool
	// OrphansByDefault makes a delete that names no policy leave the dependents be.
	OrphansByDefault bool
	// FixedSpec kinds keep the spec that they were created with, and no writer owns it.
	FixedSpec bool
	// NoDeleteCollection leaves the deletecollection verb out.
	NoDeleteCollection bool
}

// Resource returns the collection that holds the kind's objects.
func (i *Info) Resource() object.Resource {
	return object.Resource{Group: i.Group, Resource: i.Plural}
}

// GroupVersionKind returns the kind's full name.
func (i *Info) GroupVersionKind() schema.GroupVersionKind {
	return schema.GroupVersionKind{Group: i.Group, Version: i.Version, Kind: i.Kind}
}

// Rules are a kind's behaviour, written against its own Go type. The funnel calls
// them in the order listed. A rule may change obj, which is the funnel's own copy, and
// may point parts of obj at the same parts of old; old itself is never changed.
type Rules[T object.Object] struct {
	// Default fills in what the writer left out. It runs on every write and is idempotent.
	Default func(obj T)
	// PrepareCreate resets what a writer may not set, such as status and generation.
	PrepareCreate func(obj T, now time.Time)
	// PrepareUpdate keeps what this endpoint may not change, and counts generations.
	PrepareUpdate func(obj, old T)
	// Stamp, if set, follows PrepareUpdate, and notes when things changed.
	Stamp func(obj, old T, now time.Time)
	// ValidateCreate and ValidateUpdate check the whole object, metadata included.
	ValidateCreate func(obj T) field.ErrorList
	ValidateUpdate func(obj, old T) field.ErrorList
	// Warnings returns upstream's advice on a valid object. On a create, old is nil.
	Warnings func(obj, old T) []string

	// Subresources are the endpoints, such as status, that take the whole object and
	// change a part of it.
	Subresources map[string]Subresource[T]
	// Scale and SetReplicas, when set, serve the scale subresource.
	Scale       func(obj T) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus)
	SetReplicas func(obj T, replicas int32)
	// PrepareDelete, when set, marks an object at its first delete, and may add a finalizer.
	// obj is a shallow copy of the stored object: assign to its fields, and edit nothing in them.
	PrepareDelete func(obj T, now time.Time)
	// GracePeriod, when set, says for how many seconds a deleted object lingers.
	GracePeriod func(obj T, requested *int64) int64

	// Columns and Row make kubectl's table.
	Columns []metav1.TableColumnDefinition
	Row     func(obj T, now time.Time) metav1.TableRow
	// Fields are the selectable fields besides metadata.name and metadata.namespace.
	Fields map[string]func(obj T) string
}

// Subresource stands in for PrepareUpdate and ValidateUpdate at its endpoint.
type Subresource[T object.Object] struct {
	Prepare func(obj, old T)
	// Stamp, if set, follows Prepare, and notes when things changed.
	Stamp    func(obj, old T, now time.Time)
	Validate func(obj, old T) field.ErrorList
	// Ignores lists the top-level fields that a write here leaves as they were, so that
	// its writer does not come to own them.
	Ignores []string
}

// Kind is a kind with its Go type erased. Of its rules only Scale, SetReplicas,
// PrepareDelete and GracePeriod may be nil.
type Kind struct {
	Info
	Rules[object.Object]

	// New returns an empty object.
	New func() object.Object

	// Stored, if set, is another version of this kind, in which its objects are stored.
	Stored *Kind
	// FromStored, if set, shows stored objects in this version. It changes none of them, and
	// what it returns may share parts with them. It takes any version that was ever stored.
	FromStored func(ctx context.Context, stored []object.Object) ([]object.Object, error)
	// ToStored, if set, turns an object of this version into the one to store, likewise.
	ToStored func(ctx context.Context, obj object.Object) (object.Object, error)

	// Custom is set if a CustomResourceDefinition defines the kind.
	Custom *Custom
}

// Custom is what only a custom kind has. Its objects are of type *object.Custom.
type Custom struct {
	// Definition is the version of it that the kind was made from.
	Definition *apiextensionsv1.CustomResourceDefinition
	// ReplicasPath is where the scale subresource writes, as in ".spec.replicas".
	ReplicasPath string
	// CheckScale, set with ReplicasPath, refuses to show the scale of an object that has nothing there.
	CheckScale func(obj object.Object) error
	// CallsOut is set if conversion is by webhook.
	CallsOut bool
	// Prune drops from a freshly decoded object the fields that its schema lacks, and
	// returns an `unknown field` error for each.
	Prune func(obj object.Object) (lapses []error, err error)
	// MergeType returns the schema by which fields are owned and applied.
	MergeType func() (typed.ParseableType, error)
	// Convert shows an object to the owners of fields in another version, with the schema
	// that it then has. It returns no object if the definition lacks that version.
	Convert func(ctx context.Context, obj *object.Custom, apiVersion string) (*object.Custom, typed.ParseableType, error)
}

// Storage returns the version of the kind in which its objects are stored.
func (k *Kind) Storage() *Kind { return cmp.Or(k.Stored, k) }

// Collection returns the resource whose table holds the kind's objects.
func (k *Kind) Collection() object.Resource { return k.Storage().Resource() }

// Singular returns the resource's name for one object.
func (k *Kind) Singular() string {
	if k.Custom != nil {
		return k.Custom.Definition.Status.AcceptedNames.Singular
	}
	return strings.ToLower(k.Kind)
}

// ListKind returns the kind of a list of the kind's objects.
func (k *Kind) ListKind() string {
	if k.Custom != nil {
		return k.Custom.Definition.Status.AcceptedNames.ListKind
	}
	return k.Kind + "List"
}
