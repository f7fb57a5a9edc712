package admission

import (
	"context"
	"slices"

	"github.com/proa-project/proa/internal/kinds"
)

// protectStorage gives a new volume, claim or attributes class the finalizer that keeps it
// while it is in use.
func protectStorage(_ context.Context, r *Request) error {
	if r.Operation != Create {
		return nil
	}
	if finalizer := kinds.ProtectionFinalizer(r.Object); finalizer != "" && !slices.Contains(r.Object.GetFinalizers(), finalizer) {
		r.Object.SetFinalizers(append(r.Object.GetFinalizers(), finalizer))
	}
	return nil
}
