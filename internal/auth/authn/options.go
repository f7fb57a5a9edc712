// Package authn says who a caller is, and issues the tokens of ServiceAccounts.
package authn

import (
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"
)

const defaultIssuer = "https://kubernetes.default.svc.cluster.local"

// Options are the flags. The zero value asks for every default.
type Options struct {
	Issuers, Audiences []string
	MaxTokenLifetime   time.Duration
	SigningKeyFile     string
	KeyFiles           []string
	ClientCAFile       string
	TokenFile          string
	ConfigFile         string
}

// AddFlags declares them.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringArrayVar(&o.Issuers, "service-account-issuer", nil,
		"issuer `URL` of ServiceAccount tokens; if repeated, the first signs and all are accepted (default "+defaultIssuer+")")
	flags.StringSliceVar(&o.Audiences, "api-audiences", nil, "`audiences` of which a token must name one (default the issuers)")
	flags.DurationVar(&o.MaxTokenLifetime, "service-account-max-token-expiration", 0, "longest life of a requested token (default no limit)")
	flags.StringVar(&o.SigningKeyFile, "service-account-signing-key-file", "", "PEM `file` with the RSA or ECDSA key that signs tokens (default the cluster's own)")
	flags.StringArrayVar(&o.KeyFiles, "service-account-key-file", nil, "PEM `file` with more keys whose tokens are accepted; may be repeated")
	flags.StringVar(&o.ClientCAFile, "client-ca-file", "", "PEM `file` with more authorities whose client certificates are accepted")
	flags.StringVar(&o.TokenFile, "token-auth-file", "", "CSV `file` of fixed tokens: token,user,uid,\"group,group\"")
	flags.StringVar(&o.ConfigFile, "authentication-config", "", "AuthenticationConfiguration `file`, for OIDC and anonymous access")
}

func (o *Options) complete() error {
	if len(o.Issuers) == 0 {
		o.Issuers = []string{defaultIssuer}
	}
	if len(o.Audiences) == 0 {
		o.Audiences = o.Issuers
	}
	if slices.Contains(o.Issuers, "") || slices.Contains(o.Issuers, legacyIssuer) {
		return fmt.Errorf("--service-account-issuer cannot be empty or %q: choose a URL such as %s", legacyIssuer, defaultIssuer)
	}
	if limit := o.MaxTokenLifetime; limit != 0 && (limit < time.Hour || limit > MaxTokenSeconds*time.Second) {
		return fmt.Errorf("--service-account-max-token-expiration is %v: choose from 1h to 2^32 seconds", limit)
	}
	return nil
}
