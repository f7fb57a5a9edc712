// Package admission holds the plugins that may change or refuse a write, a file each.
package admission

import (
	"context"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

// Request is a write as a plugin sees it. Object is nil for a delete, and Old for a create.
type Request struct {
	User        *auth.User
	Resource    object.Resource
	Subresource string
	Key         object.Key
	Object, Old object.Object
	DryRun      bool
	Cluster     Cluster
}

// Cluster is what a plugin may ask of the funnel.
type Cluster interface {
	// Rely returns an object, or nil, and lets the write commit only while that answer
	// stands. If it changes first, the write is admitted again.
	Rely(resource object.Resource, key object.Key) object.Object
	// Warn sends a warning to the writer.
	Warn(text string)
}

// Plugin is one step of admission. Either function may be nil.
type Plugin struct {
	// Mutate runs before the kind's own rules, and may change Object.
	Mutate func(ctx context.Context, r *Request) error
	// Validate runs after them, and sees what would be stored.
	Validate func(ctx context.Context, r *Request) error
}

// Chain lists the plugins in the order in which they run.
var Chain = []Plugin{
	{Mutate: namespaceLifecycle},
	{Mutate: defaultServiceAccount},
	{Validate: warnOfGaps},
}
