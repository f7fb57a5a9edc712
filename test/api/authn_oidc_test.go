package api

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"

	"github.com/proa-project/proa/internal/auth"
)

const (
	authenticationHeader = "apiVersion: apiserver.config.k8s.io/v1\nkind: AuthenticationConfiguration\n"
	bySubject            = `claimMappings: {username: {claim: sub, prefix: "oidc:"}}`
)

type claimValues = map[string]any

// identityProvider issues tokens as https://id.test, and publishes its one current key.
type identityProvider struct {
	*httptest.Server
	key     atomic.Pointer[jose.JSONWebKey]
	fetches atomic.Int32
}

func newIdentityProvider(t *testing.T) *identityProvider {
	p := &identityProvider{}
	p.rotate("first")
	p.Server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys" {
			p.fetches.Add(1)
			_, _ = fmt.Fprintf(w, `{"keys": [{"kty": "future"}, %s]}`, must(json.Marshal(p.key.Load().Public())))
		} else {
			_, _ = fmt.Fprintf(w, `{"issuer": "https://id.test", "jwks_uri": "https://%s/keys"}`, r.Host)
		}
	}))
	t.Cleanup(p.Close)
	return p
}

func (p *identityProvider) rotate(id string) {
	key, _, _ := auth.NewKey()
	p.key.Store(&jose.JSONWebKey{Key: key, KeyID: id})
}

func (p *identityProvider) configuration(rules string) string {
	return authenticationHeader + fmt.Sprintf("jwt: [{issuer: {url: https://id.test, discoveryURL: %q, certificateAuthority: %q, audiences: [proa]}, %s}]\n",
		p.URL+"/discovery", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Certificate().Raw}), rules)
}

func (p *identityProvider) token(changes claimValues) string {
	claims := claimValues{"iss": "https://id.test", "aud": "proa", "sub": "kim", "exp": time.Now().Add(24 * time.Hour).Unix()}
	maps.Copy(claims, changes)
	return must(jwt.Signed(must(jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: p.key.Load()}, nil))).Claims(claims).Serialize())
}

func TestOIDCMapsClaims(t *testing.T) {
	p := newIdentityProvider(t)
	written := p.configuration(`claimValidationRules: [{claim: hd, requiredValue: id.test}],
  claimMappings: {username: {claim: email, prefix: ""}, groups: {claim: teams, prefix: "team:"}, uid: {claim: sub}}`)
	written = "\ufeff# Sign-in\n---\n" + strings.Replace(written, "/v1", "/v1beta1", 1)
	s := start(t, "--authentication-config="+credentialFile(t, strings.ReplaceAll(written, "\n", "\r\n")))
	skew := s.skewWallClock()
	with := func(name string, value any) string {
		claims := claimValues{"hd": "id.test", "email": "kim@id.test"}
		claims[name] = value
		return p.token(claims)
	}
	token := with("teams", []string{"a", "b"})
	s.knows(s.bearerOf(token), "kim@id.test [team:a team:b system:authenticated]")
	s.knows(s.bearerOf(with("teams", "a")), "kim@id.test [team:a system:authenticated]")
	if user := s.bearerOf(with("jti", "j")); user.UID != "kim" || fmt.Sprint(user.Extra) != "map[authentication.kubernetes.io/credential-id:[JTI=j]]" {
		t.Errorf("the caller is %+v", user)
	}
	s.refusesToken(with("aud", []string{"shop"}), "expected audience")
	s.refusesToken(with("iss", "https://other.test"), "invalid bearer token")
	s.refusesToken(with("exp", nil), "expired")
	s.refusesToken(with("nbf", time.Now().Add(time.Hour).Unix()), "not valid yet")
	s.refusesToken(with("hd", []string{"id.test"}), "required claim hd")
	s.refusesToken(with("email_verified", false), "email not verified")
	s.refusesToken(with("email", nil), "username")
	s.refusesToken(with("teams", []int{1}), "groups")
	if s.reviewToken(token, "vault").Authenticated || p.fetches.Load() != 1 {
		t.Errorf("it passed for another audience's, or keys were fetched %d times", p.fetches.Load())
	}
	skew(25 * time.Hour)
	s.refusesToken(token, "expired")
}

func TestOIDCRunsExpressions(t *testing.T) {
	p := newIdentityProvider(t)
	s := start(t, "--authentication-config="+credentialFile(t, p.configuration(`
  claimValidationRules: [{expression: "!has(claims.guest)", message: no guests}],
  claimMappings: {
    username: {expression: "claims.sub"}, uid: {expression: "'u-' + claims.sub"}, groups: {expression: "claims.?roles.orValue('').split(',')"},
    extra: [{key: id.test/tenant, valueExpression: "claims.org.tenant"}, {key: id.test/none, valueExpression: "''"}]},
  userValidationRules: [{expression: "!user.username.startsWith('system:') && user.extra['id.test/tenant'] == ['t']", message: reserved}]`)))
	org := claimValues{"tenant": "t"}
	user := s.bearerOf(p.token(claimValues{"roles": "a,b", "org": org}))
	if s.knows(user, "kim [a b system:authenticated]"); user.UID != "u-kim" || fmt.Sprint(user.Extra) != "map[id.test/tenant:[t]]" {
		t.Errorf("the caller is %+v", user)
	}
	s.refusesToken(p.token(claimValues{"org": org, "guest": true}), "no guests")
	s.refusesToken(p.token(claimValues{"org": org, "sub": "system:admin"}), "reserved")
	s.refusesToken(p.token(nil), "no such key: org")
}

func TestOIDCFollowsKeysAndItsFile(t *testing.T) {
	p := newIdentityProvider(t)
	file := credentialFile(t, p.configuration(bySubject))
	s := start(t, "--authentication-config="+file)
	skew := s.skewWallClock()
	const kim = "oidc:kim [system:authenticated]"
	first := p.token(nil)
	s.knows(s.bearerOf(first), kim)
	p.rotate("second")
	second := p.token(nil)
	s.knows(s.bearerOf(second), kim)
	s.refusesToken(first, "not signed by a known key")
	p.rotate("third")
	skew(2 * time.Hour)
	s.refusesToken(second, "not signed by a known key")

	skew(3 * time.Hour)
	third := p.token(nil)
	s.knows(s.bearerOf(third), kim)
	p.Close()
	skew(6 * time.Hour)
	for _, step := range [][2]string{
		{"jwt: [", kim},
		{p.configuration(`claimMappings: {username: {claim: sub, prefix: ""}}`), "kim [system:authenticated]"},
		{authenticationHeader + "anonymous: {enabled: false}", "kim [system:authenticated]"},
		{authenticationHeader, ""},
	} {
		if err := os.WriteFile(file, []byte(step[0]), 0o600); err != nil {
			t.Fatal(err)
		}
		s.knows(s.bearerOf(third), step[1])
	}
}

func TestOIDCIssuerIsNotFloodedByForgeries(t *testing.T) {
	p, forger := newIdentityProvider(t), newIdentityProvider(t)
	s := start(t, "--authentication-config="+credentialFile(t, p.configuration(bySubject)))
	frozen := time.Now()
	s.authority.Now = func() time.Time { return frozen }
	for range 10 {
		s.refusesToken(forger.token(nil), "not signed by a known key")
	}
	if s.knows(s.bearerOf(p.token(nil)), "oidc:kim [system:authenticated]"); p.fetches.Load() > 5 {
		t.Errorf("the keys were fetched %d times", p.fetches.Load())
	}
}

func TestOIDCFileLimitsAnonymousCallers(t *testing.T) {
	anonymous := start(t, "--authentication-config="+credentialFile(t, authenticationHeader+"anonymous: {enabled: true, conditions: [{path: /livez}]}")).as(auth.KeyPair{})
	anonymous.expect(200, "ok", "GET", "/livez", "")
	anonymous.expect(401, "", "GET", "/healthz", "")
}

func TestOIDCFileThatIsBadStopsTheStart(t *testing.T) {
	t.Parallel()
	issuer := func(url, rest string) string {
		return authenticationHeader + "jwt: [{issuer: {audiences: [a], url: " + url + "}, " + rest + "}]"
	}
	for content, text := range map[string]string{
		"":                                   "kind: Unsupported value",
		authenticationHeader + "jwt: [":      "yaml: line 3",
		issuer("http://id.test", bySubject):  "jwt[0].issuer.url",
		issuer(clusterIssuer, bySubject):     "disallowed issuers",
		issuer("https://id.test", "typo: 1"): `unknown field "jwt[0].typo"`,
		issuer("https://id.test", "claimMappings: {username: {expression: '('}}"): "jwt[0].claimMappings.username.expression",
	} {
		refusesToStart(t, "--authentication-config", credentialFile(t, content), text)
	}
}
