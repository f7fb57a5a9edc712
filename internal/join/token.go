// Package join gets a machine its node certificate, and keeps that fresh.
package join

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// SecretPrefix begins the name of a token's Secret, which its ID ends.
const SecretPrefix = "bootstrap-token-"

// Token is one of upstream's bootstrap tokens, with a hash that pins the cluster's authority.
type Token struct {
	ID, secret, authority string
}

func pin(authority *x509.Certificate) string {
	sum := sha256.Sum256(authority.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// NewToken draws a token for the cluster that has some authority.
func NewToken(authority *x509.Certificate) Token {
	text := strings.ToLower(rand.Text())
	return Token{text[:6], text[6:22], pin(authority)}
}

// ParseToken reads what String wrote.
func ParseToken(text string) (Token, error) {
	parts := regexp.MustCompile(`^([a-z0-9]{6})\.([a-z0-9]{16})\.([0-9a-f]{64})$`).FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return Token{}, errors.New("the token is not of the form ID.SECRET.HASH: copy all that `proa token create` prints on the server")
	}
	return Token{parts[1], parts[2], parts[3]}, nil
}

func (t Token) bearer() string { return t.ID + "." + t.secret }

func (t Token) String() string { return t.bearer() + "." + t.authority }

// Secret returns what makes the token valid: until some time, or for ever if that is zero.
func (t Token) Secret(until time.Time) *corev1.Secret {
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: SecretPrefix + t.ID},
		Type:       corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{
			"token-id": t.ID, "token-secret": t.secret,
			"usage-bootstrap-authentication": "true", "auth-extra-groups": "system:bootstrappers:proa:nodes",
		},
	}
	if !until.IsZero() {
		secret.StringData["expiration"] = until.UTC().Format(time.RFC3339)
	}
	return secret
}
