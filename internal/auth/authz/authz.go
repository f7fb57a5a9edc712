// Package authz decides what a user may do.
package authz

import (
	"context"
	"strings"

	"github.com/spf13/pflag"

	"github.com/proa-project/proa/internal/auth"
)

// Options are the flags.
type Options struct{}

// AddFlags declares them.
func (o *Options) AddFlags(*pflag.FlagSet) {}

// Chain asks authorizers in turn.
type Chain struct{}

// Authorize implements auth.Authorizer.
func (*Chain) Authorize(_ context.Context, a auth.Action) auth.Decision {
	public := strings.HasSuffix(a.Path, "z") || a.Path == "/version"
	return auth.Decision{Allowed: a.User.In(auth.GroupMasters) || a.Resource.Resource == "" && (public || a.User.In(auth.GroupAuthenticated)) || strings.HasPrefix(a.Resource.Resource, "selfsubject")}
}
