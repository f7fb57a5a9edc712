package authn

import (
	"context"
	"errors"

	"github.com/go-jose/go-jose/v4/jwt"
)

type configured struct{}

func (a *Authenticator) followConfiguration() error {
	if a.ConfigFile != "" {
		return errors.New("--authentication-config is not supported")
	}
	return nil
}

func (a *Authenticator) verifyForeign(context.Context, *jwt.JSONWebToken, string) (bearer, error) {
	return nil, ErrUnknownToken
}

// AllowsAnonymous reports whether a request for a path may come without credentials.
func (a *Authenticator) AllowsAnonymous(string) bool { return true }

// Close ends what runs in the background.
func (a *Authenticator) Close() {}
