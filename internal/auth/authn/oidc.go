package authn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/apiserver/pkg/apis/apiserver"
	authenticationcel "k8s.io/apiserver/pkg/authentication/cel"

	"github.com/proa-project/proa/internal/auth"
)

// provider is an OIDC issuer, and the rules by which its tokens name users.
type provider struct {
	apiserver.JWTAuthenticator
	expressions authenticationcel.CELMapper
	keys        *remoteKeys
}

// foreignToken is a provider's. It lives on wall time, like its issuer.
type foreignToken struct {
	provider    *provider
	verifiedBy  *keySet
	user        *auth.User
	from, until time.Time
}

func (a *Authenticator) verifyForeign(ctx context.Context, token *jwt.JSONWebToken, issuer string) (bearer, error) {
	p := a.provider(issuer)
	if p == nil {
		return nil, ErrUnknownToken
	}
	var standard jwt.Claims
	var claims map[string]any
	set := p.keys.get(ctx)
	err := openWith(set.keys, token, &standard, &claims)
	if errors.Is(err, errSignature) { // the issuer may have a new key
		set = p.keys.replace(ctx, set)
		err = openWith(set.keys, token, &standard, &claims)
	}
	if err == nil && len(common(standard.Audience, p.Issuer.Audiences)) == 0 {
		err = fmt.Errorf("expected audience in %q got %q", p.Issuer.Audiences, standard.Audience)
	}
	if err != nil {
		return nil, fmt.Errorf("oidc: verify token: %w", err)
	}
	user, err := p.userOf(ctx, claims)
	if err != nil {
		return nil, fmt.Errorf("oidc: %w", err)
	}
	return &foreignToken{p, set, user, standard.NotBefore.Time(), standard.Expiry.Time()}, nil
}

func (t *foreignToken) stale(ctx context.Context, a *Authenticator) bool {
	return a.provider(t.provider.Issuer.URL) != t.provider || t.provider.keys.get(ctx) != t.verifiedBy
}

func (t *foreignToken) check(_ context.Context, a *Authenticator, wanted []string) (*auth.User, []string, error) {
	switch now := a.wallTime(); {
	case now.After(t.until):
		return nil, nil, errors.New("oidc: verify token: token is expired")
	case now.Before(t.from.Add(-leeway)):
		return nil, nil, errors.New("oidc: verify token: token is not valid yet")
	}
	return a.forTheAPI(t.user, wanted)
}
