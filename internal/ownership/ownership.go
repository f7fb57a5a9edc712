// Package ownership keeps metadata.managedFields: who set each field of an object.
package ownership

import (
	"time"

	"github.com/proa-project/proa/internal/object"
)

// Writer says who is writing, where and when.
type Writer struct {
	Manager     string
	APIVersion  string
	Subresource string
	// Ignores lists the top-level fields that this endpoint does not change.
	Ignores []string
	Time    time.Time
}

// Update sets obj's managedFields to record that the writer turned old into obj. On a
// create, old is nil. It changes nothing else, and never old.
func Update(obj, old object.Object, w Writer) {}

// Apply merges config, a decoded manifest, into live as server-side apply does, and
// returns a new object with its managedFields set. On a create, live is an empty object.
// Errors are API errors: a conflict, or a manifest that does not fit the kind.
func Apply(live object.Object, config map[string]any, w Writer, force bool) (object.Object, error) {
	return nil, nil
}

// Scale is Update for the scale subresource, which changes spec.replicas alone. When apply
// is set the writer applied a Scale, and conflicts unless it forces or agrees on the value.
func Scale(obj, old object.Object, w Writer, apply, force bool) error { return nil }
