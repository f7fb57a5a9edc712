// Package admission holds the plugins that may change or refuse a write, a file or a
// package each.
package admission

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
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
	Now() time.Time
	Catalog() *kinds.Catalog
	// Rely is Get, but lets the write commit only while the answer stands. If it changes
	// first, the write is admitted again.
	Rely(collection object.Resource, key object.Key) object.Object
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
	// Mutate runs before the kind's own rules, and may change Object in place.
	Mutate func(ctx context.Context, r *Request) error
	// Validate runs after them, and sees what would be stored.
	Validate func(ctx context.Context, r *Request) error
}

// Builtin lists, in order, the plugins that come before users' own policies and webhooks.
var Builtin = []Plugin{
	{Mutate: namespaceLifecycle},
	{Mutate: defaultServiceAccount},
	{Mutate: nameRequester},
	{Validate: warnOfGaps},
	{Validate: warnOfIdleness},
}
