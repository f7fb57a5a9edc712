package server

import (
	"net/url"
	"slices"
)

// The documents with which others verify the tokens of ServiceAccounts.
const (
	issuerPath = "/.well-known/openid-configuration"
	keysPath   = "/openid/v1/jwks"
)

func (c *call) describeIssuer(path string) error {
	issuer := c.API.Authenticator.Issuers[0]
	if parsed, err := url.Parse(issuer); err != nil || parsed.Scheme != "https" {
		return errNoRoute // OpenID Connect knows no other issuers
	}
	set, err := c.API.Authenticator.KeySet()
	if err != nil {
		return err
	}
	if path == keysPath {
		return c.sendDocument("application/jwk-set+json", set)
	}
	var algorithms []string
	for _, key := range set.Keys {
		algorithms = append(algorithms, key.Algorithm)
	}
	slices.Sort(algorithms)
	return c.sendDocument("application/json", map[string]any{
		"issuer": issuer,
		// The host and its Pods know the server by different addresses: each is told its own.
		"jwks_uri":                              "https://" + c.r.Host + keysPath,
		"response_types_supported":              []string{"id_token"},
		"subject_types_supported":               []string{"public"},
		"id_token_signing_alg_values_supported": slices.Compact(algorithms),
	})
}
