package api

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/auth/rbac"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// keepDefaultRoles makes the default roles and bindings, and gives back to those that exist
// whatever they have lost, or a later release has added.
func (a *API) keepDefaultRoles(ctx context.Context) error {
	var removals, writes []Request
	for _, want := range rbac.Defaults() {
		found := a.reader.Get(kinds.ResourceOf(want), object.KeyOf(want))
		if found == nil {
			writes = append(writes, own(Create, want))
		} else if mended := rbac.Mend(found, want); mended == nil {
			removals, writes = append(removals, own(Delete, found)), append(writes, own(Create, want))
		} else if !object.Equal(mended, found) {
			writes = append(writes, own(Update, mended))
		}
	}
	a.Write(ctx, removals...) // one that fails shows in its create
	for i, result := range a.Write(ctx, writes...) {
		// Another server may be starting too.
		if result.Err != nil && !apierrors.IsAlreadyExists(result.Err) && !apierrors.IsConflict(result.Err) {
			return fmt.Errorf("making the default %s %s: %w", writes[i].Kind.Kind, writes[i].Key, result.Err)
		}
	}
	return nil
}
