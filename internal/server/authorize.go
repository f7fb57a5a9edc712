package server

import (
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/auth"
)

// impersonate replaces the user with the one that it asks to act as, if it may.
func (c *call) impersonate() error {
	if c.r.Header.Get("Impersonate-User") != "" {
		return apierrors.NewBadRequest("Proa does not support impersonation")
	}
	return nil
}

// authorize sets the call's decision, and returns an error unless that allows it.
func (c *call) authorize() error {
	if c.decision = c.API.Authorizer.Authorize(c.ctx, c.Action); c.decision.Allowed {
		return nil
	}
	if c.User == auth.Anonymous {
		return errUnauthorized
	}
	return c.Refusal(c.decision)
}
