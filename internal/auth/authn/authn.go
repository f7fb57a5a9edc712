package authn

import (
	"crypto"
	"log/slog"
	"time"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

// Config holds an authenticator's inputs.
type Config struct {
	Options
	Authority, FrontProxy *auth.Authority
	// TokenKey signs ServiceAccount tokens. Nil has one generated.
	TokenKey crypto.Signer
	Cluster  object.Reader
	Now      func() time.Time
	Log      *slog.Logger
}

// Authenticator is safe for concurrent use.
type Authenticator struct{ Config }

// New returns an authenticator.
func New(config Config) (*Authenticator, error) { return &Authenticator{config}, nil }

// Close ends what runs in the background.
func (a *Authenticator) Close() {}
