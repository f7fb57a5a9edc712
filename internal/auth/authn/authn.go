package authn

import (
	"context"
	"crypto"
	"crypto/sha256"
	"crypto/x509"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/utils/lru"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

const (
	// maxVerifiedTokens bounds how many tokens are spared a second check of their signature.
	maxVerifiedTokens = 4096
	maxTokenBytes     = 64 << 10
)

// ErrUnknownToken is the error for a token that comes from no source known here.
var ErrUnknownToken = errors.New("invalid bearer token")

// algorithms are all asymmetric: a public key must never pass for a shared secret.
var algorithms = []jose.SignatureAlgorithm{
	jose.RS256, jose.RS384, jose.RS512, jose.ES256, jose.ES384, jose.ES512, jose.PS256, jose.PS384, jose.PS512,
}

// Config holds an authenticator's inputs.
type Config struct {
	Options
	Authority, FrontProxy *auth.Authority
	// TokenKey signs ServiceAccount tokens. Nil has one generated.
	TokenKey crypto.Signer
	Cluster  object.Reader
	// Label sets one label of a Secret.
	Label func(ctx context.Context, secret object.Key, name, value string) error
	// Now is the cluster's clock, by which the cluster's own tokens expire.
	Now func() time.Time
	Log *slog.Logger
}

// Authenticator is safe for concurrent use.
type Authenticator struct {
	Config
	keys                    func() (*keyring, error)
	moreClientCAs           []byte
	clientRoots, proxyRoots func() *x509.CertPool
	fixed                   map[digest]*auth.User
	// verified maps a token's digest to its bearer.
	verified   *lru.Cache
	configured configuration
}

type digest = [sha256.Size]byte

// bearer is a token whose signature is good. All else about it is checked at each use.
type bearer interface {
	// check returns the user if the token holds now, and which of the wanted audiences it is for.
	check(ctx context.Context, a *Authenticator, wanted []string) (*auth.User, []string, error)
}

// New reads the files that the options name.
func New(config Config) (*Authenticator, error) {
	a := &Authenticator{Config: config, verified: lru.New(maxVerifiedTokens)}
	a.clientRoots = sync.OnceValue(func() *x509.CertPool { return poolOf(a.ClientCAs()) })
	a.proxyRoots = sync.OnceValue(func() *x509.CertPool { return poolOf(a.FrontProxy.Certificate) })
	for _, step := range []func() error{a.complete, a.readKeys, a.readClientCAs, a.readFixedTokens, a.readConfiguration} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return a, nil
}

// Token returns the user that a bearer token stands for, and which of the wanted audiences
// it is for. To want none is to want the API's own.
func (a *Authenticator) Token(ctx context.Context, token string, wanted []string) (*auth.User, []string, error) {
	if len(token) > maxTokenBytes {
		return nil, nil, ErrUnknownToken
	}
	if len(wanted) == 0 {
		wanted = a.Audiences
	}
	sum := sha256.Sum256([]byte(token))
	if user := a.fixed[sum]; user != nil {
		return a.forTheAPI(user, wanted)
	}
	if known, found := a.verified.Get(sum); found {
		if foreign, is := known.(*foreignToken); !is || !foreign.stale(ctx, a) {
			return known.(bearer).check(ctx, a, wanted)
		}
	}
	if user := a.bootstrapper(token); user != nil {
		return a.forTheAPI(user, wanted)
	}
	verified, err := a.verify(ctx, token, sum)
	if err != nil {
		return nil, nil, err
	}
	a.verified.Add(sum, verified)
	return verified.check(ctx, a, wanted)
}

func (a *Authenticator) verify(ctx context.Context, token string, sum digest) (bearer, error) {
	parsed, err := jwt.ParseSigned(token, algorithms)
	var unproven struct {
		Issuer string `json:"iss"`
	}
	if err != nil || parsed.UnsafeClaimsWithoutVerification(&unproven) != nil {
		return nil, ErrUnknownToken
	}
	switch {
	case unproven.Issuer == legacyIssuer:
		return a.verifyLegacy(parsed, sum)
	case slices.Contains(a.Issuers, unproven.Issuer):
		return a.verifyBound(parsed)
	default:
		return a.verifyForeign(ctx, parsed, unproven.Issuer)
	}
}

// wallTime is the clock of credentials that come from outside the cluster, or go there.
func (a *Authenticator) wallTime() time.Time { return a.Authority.Now() }

// forTheAPI concludes for a token that names no audience of this cluster, and so is for the API alone.
func (a *Authenticator) forTheAPI(user *auth.User, wanted []string) (*auth.User, []string, error) {
	if shared := common(a.Audiences, wanted); len(shared) > 0 {
		return user, shared, nil
	}
	return nil, nil, ErrUnknownToken
}

// common returns those of some that are among others. The result must not be changed.
func common(some, others []string) []string {
	if slices.Equal(some, others) {
		return some
	}
	return slices.DeleteFunc(slices.Clone(some), func(one string) bool { return !slices.Contains(others, one) })
}

// authenticated returns a user's groups with the one that all who have proved themselves are in.
func authenticated(name string, groups []string) []string {
	if name == auth.Anonymous.Name || slices.Contains(groups, auth.GroupAuthenticated) || slices.Contains(groups, auth.GroupUnauthenticated) {
		return groups
	}
	return append(slices.Clip(groups), auth.GroupAuthenticated)
}
