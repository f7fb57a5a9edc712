package authn

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"k8s.io/client-go/util/keyutil"

	"github.com/proa-project/proa/internal/auth"
)

// keyring holds the key that signs the cluster's tokens, and all whose tokens are accepted.
type keyring struct {
	signer jose.Signer
	public []jose.JSONWebKey
}

// readKeys refuses bad files at once, and leaves all other work to the first token.
func (a *Authenticator) readKeys() error {
	signing := a.TokenKey
	if a.SigningKeyFile != "" {
		read, err := readPEM(a.SigningKeyFile, keyutil.ParsePrivateKeyPEM)
		if err == nil {
			signing = read.(crypto.Signer) // as is every key that can be read
			_, err = describeKey(signing.Public())
		}
		if err != nil {
			return fmt.Errorf("--service-account-signing-key-file %s: %w", a.SigningKeyFile, err)
		}
	}
	var others []jose.JSONWebKey
	for _, file := range a.KeyFiles {
		keys, err := readPEM(file, keyutil.ParsePublicKeysPEM)
		for _, key := range keys {
			described, failure := describeKey(key)
			others, err = append(others, described), errors.Join(err, failure)
		}
		if err != nil {
			return fmt.Errorf("--service-account-key-file %s: %w", file, err)
		}
	}
	a.keys = sync.OnceValues(func() (*keyring, error) { return newKeyring(signing, others) })
	return nil
}

func newKeyring(signing crypto.Signer, others []jose.JSONWebKey) (_ *keyring, err error) {
	if signing == nil {
		if signing, _, err = auth.NewKey(); err != nil {
			return nil, err
		}
	}
	own, err := describeKey(signing.Public())
	if err != nil {
		return nil, err
	}
	ring := &keyring{public: []jose.JSONWebKey{own}}
	for _, other := range others {
		if !slices.ContainsFunc(ring.public, func(key jose.JSONWebKey) bool { return key.KeyID == other.KeyID }) {
			ring.public = append(ring.public, other)
		}
	}
	own.Key = signing
	ring.signer, err = jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(own.Algorithm), Key: own}, nil)
	return ring, err
}

// describeKey gives a public key its algorithm, and the ID that upstream would give it.
func describeKey(public crypto.PublicKey) (jose.JSONWebKey, error) {
	var algorithm jose.SignatureAlgorithm
	switch key := public.(type) {
	case *rsa.PublicKey:
		algorithm = jose.RS256
	case *ecdsa.PublicKey:
		algorithm = map[int]jose.SignatureAlgorithm{256: jose.ES256, 384: jose.ES384, 521: jose.ES512}[key.Params().BitSize]
	}
	if algorithm == "" {
		return jose.JSONWebKey{}, errors.New("a key must be RSA, or ECDSA on P-256, P-384 or P-521")
	}
	encoded, err := x509.MarshalPKIXPublicKey(public)
	sum := sha256.Sum256(encoded)
	return jose.JSONWebKey{Key: public, KeyID: base64.RawURLEncoding.EncodeToString(sum[:]), Algorithm: string(algorithm), Use: "sig"}, err
}

func (a *Authenticator) sign(claims any) (string, error) {
	ring, err := a.keys()
	if err != nil {
		return "", err
	}
	return jwt.Signed(ring.signer).Claims(claims).Serialize()
}

// open fills claims from a token that one of the cluster's keys has signed.
func (a *Authenticator) open(token *jwt.JSONWebToken, claims any) error {
	ring, err := a.keys()
	if err != nil {
		return err
	}
	return openWith(ring.public, token, claims)
}

var errSignature = errors.New("the token is not signed by a known key")

func openWith(keys []jose.JSONWebKey, token *jwt.JSONWebToken, claims ...any) error {
	named := token.Headers[0].KeyID
	for _, key := range keys {
		if (named == "" || named == key.KeyID) && token.Claims(key.Key) == nil {
			return token.UnsafeClaimsWithoutVerification(claims...) // verified just above
		}
	}
	return errSignature
}

// KeySet returns the keys with which others can verify the cluster's tokens.
func (a *Authenticator) KeySet() (jose.JSONWebKeySet, error) {
	ring, err := a.keys()
	if err != nil {
		return jose.JSONWebKeySet{}, err
	}
	return jose.JSONWebKeySet{Keys: ring.public}, nil
}
