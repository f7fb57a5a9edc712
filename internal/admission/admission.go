// Package admission holds the plugins that may change or refuse a write, a file or a
// package each.
package admission

import (
	"cmp"
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/quota"
)

// Operation is what a request does, spelled as webhooks are told it.
type Operation string

// The operations. A patch is an update, or a create.
const (
	Create  Operation = "CREATE"
	Update  Operation = "UPDATE"
	Delete  Operation = "DELETE"
	Connect Operation = "CONNECT"
)

// Request is a write as a plugin sees it.
type Request struct {
	Operation Operation
	User      *auth.User
	// Kind and Resource are those of the endpoint, in the version that was asked for.
	Kind        *kinds.Kind
	Resource    object.Resource
	Subresource string
	Key         object.Key
	// Object is nil for a delete or a connection, and Old for a create or a connection. Both
	// have their TypeMeta set. At a subresource they may be of another kind, such as Scale.
	Object, Old object.Object
	// Connection holds a connection's options, such as a PodExecOptions.
	Connection runtime.Object
	// Options returns the CreateOptions, UpdateOptions or DeleteOptions, or nil.
	Options func() runtime.Object
	DryRun  bool
	Cluster Cluster
}

// Cluster is what a plugin may ask of the funnel. Objects come as they are stored.
type Cluster interface {
	object.Reader
	auth.Authorizer
	Catalog() *kinds.Catalog
	// Rely is Get, but lets the write commit only while the answer stands. If it changes
	// first, the write is admitted again.
	Rely(collection object.Resource, key object.Key) object.Object
	// Charge lets the write commit only once its namespace's quotas have taken the bill.
	Charge(ledger *quota.Ledger, bill *quota.Bill)
	// Warn sends a warning to the writer.
	Warn(text string)
	// Annotate adds to the request's entry in the audit log.
	Annotate(key, value string)
	// MayCallOut must be asked before any call that leaves the process. If it returns an
	// error, the plugin returns that error, and the funnel admits the write again by itself,
	// where it keeps no other waiting.
	MayCallOut() error
}

// Plugin is one step of admission. Either function may be nil. They are called concurrently.
type Plugin struct {
	// Mutate runs before the kind's own rules, and may change Object in place. It runs again
	// if a webhook changes the object, and so must be idempotent.
	Mutate Step
	// Validate runs after them, and sees what would be stored.
	Validate Step
}

// Step is a plugin's part in one phase.
type Step = func(ctx context.Context, r *Request) error

// Forbid refuses the request, in the form that upstream's plugins use.
func (r *Request) Forbid(format string, args ...any) *apierrors.StatusError {
	name := r.Key.Name
	if name == "" && r.Object != nil {
		name = cmp.Or(r.Object.GetGenerateName(), "Unknown")
	}
	return apierrors.NewForbidden(r.Resource, name, fmt.Errorf(format, args...))
}

// created returns the object that the request creates, if it is a T.
func created[T object.Object](r *Request) (T, bool) {
	obj, is := r.Object.(T)
	return obj, is && r.Operation == Create && r.Subresource == ""
}

// get returns a stored object of a built-in type, or nil.
func get[T object.Object](r *Request, namespace, name string) (obj T) {
	obj, _ = r.Cluster.Get(kinds.Of(obj).Resource(), object.Key{Namespace: namespace, Name: name}).(T)
	return obj
}

// list returns the stored objects of a built-in type, in key order.
func list[T object.Object](r *Request, namespace string) (found []T) {
	var none T
	for _, obj := range r.Cluster.List(kinds.Of(none).Resource(), object.Query{Namespace: namespace}) {
		found = append(found, obj.(T))
	}
	return found
}
