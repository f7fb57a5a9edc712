package datadir

import (
	"cmp"
	"crypto"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/client-go/util/keyutil"

	"github.com/proa-project/proa/internal/auth"
)

// secrets are the same on each server of a cluster. They are in PEM.
type secrets struct {
	CA           keyPair `json:"ca"`
	FrontProxyCA keyPair `json:"frontProxyCA"`
	// TokenKey signs the tokens of ServiceAccounts.
	TokenKey string `json:"tokenKey"`
}

type keyPair struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

func pairOf(a *auth.Authority) keyPair { return keyPair{string(a.Certificate), string(a.Key)} }

func (p keyPair) load() (*auth.Authority, error) {
	return auth.LoadAuthority(auth.KeyPair{Certificate: []byte(p.Certificate), Key: []byte(p.Key)})
}

func newSecrets() (s secrets, err error) {
	authority, err := auth.NewAuthority()
	if err != nil {
		return s, err
	}
	frontProxy, err := auth.NewFrontProxyAuthority()
	if err != nil {
		return s, err
	}
	_, tokenKey, err := auth.NewKey()
	return secrets{pairOf(authority), pairOf(frontProxy), string(tokenKey)}, err
}

// Keys are a cluster's secrets.
type Keys struct {
	Authority, FrontProxy *auth.Authority
	Token                 crypto.Signer
	secrets
}

func (s secrets) load() (keys Keys, err error) {
	var failures [2]error
	keys.Authority, failures[0] = s.CA.load()
	keys.FrontProxy, failures[1] = s.FrontProxyCA.load()
	token, err := keyutil.ParsePrivateKeyPEM([]byte(s.TokenKey))
	keys.Token, _ = token.(crypto.Signer)
	keys.secrets = s
	return keys, cmp.Or(failures[0], failures[1], err)
}

// Keys returns the directory's.
func (d *Dir) Keys() (Keys, error) {
	keys, err := d.load()
	if err != nil {
		return keys, fmt.Errorf("%s is damaged (%w): restore it from a backup", d.Path(identityFile), err)
	}
	return keys, nil
}

// Holds reports whether the directory has these very keys.
func (d *Dir) Holds(keys Keys) bool { return d.secrets == keys.secrets }

// Adopt puts other keys in place of the directory's.
func (d *Dir) Adopt(keys Keys) error {
	d.secrets = keys.secrets
	return d.write(d.Path(identityFile))
}

// Export returns the keys in JSON, or nil for those that no directory has.
func (k Keys) Export() []byte {
	if k.secrets == (secrets{}) {
		return nil
	}
	text, _ := json.Marshal(k.secrets) // strings always encode
	return text
}

// ImportKeys reads what Export wrote.
func ImportKeys(text []byte) (Keys, error) {
	var s secrets
	if err := json.Unmarshal(text, &s); err != nil {
		return Keys{}, err
	}
	return s.load()
}

const serverTokenPrefix = "server."

// ServerToken opens what Seal returns. Any server can work it out, and nobody else.
func (k Keys) ServerToken() string {
	mac := hmac.New(sha256.New, []byte(k.CA.Key))
	mac.Write([]byte("proa server token"))
	return serverTokenPrefix + hex.EncodeToString(mac.Sum(nil))
}

func cipherOf(token string) (cipher.AEAD, error) {
	digits, marked := strings.CutPrefix(strings.TrimSpace(token), serverTokenPrefix)
	key, err := hex.DecodeString(digits)
	if !marked || err != nil || len(key) != sha256.Size {
		return nil, errors.New("the token is not one for a server: copy all that `proa token server` prints on one that runs")
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Seal encrypts the keys, for a place that others may read.
func (k Keys) Seal() ([]byte, error) {
	sealer, err := cipherOf(k.ServerToken())
	if err != nil {
		return nil, err
	}
	return sealer.Seal(nil, nil, k.Export(), nil), nil
}

// Unseal undoes Seal.
func Unseal(sealed []byte, token string) (Keys, error) {
	opener, err := cipherOf(token)
	if err != nil {
		return Keys{}, err
	}
	text, err := opener.Open(nil, nil, sealed, nil)
	if err != nil {
		return Keys{}, errors.New("the token is mistyped, or that of another cluster")
	}
	return ImportKeys(text)
}
