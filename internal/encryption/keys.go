package encryption

import (
	"context"
	"crypto/aes"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/apiserver/pkg/storage/value"
	aestransformer "k8s.io/apiserver/pkg/storage/value/encrypt/aes"
	"k8s.io/apiserver/pkg/storage/value/encrypt/secretbox"
)

// marker begins every encrypted value. PROVIDER:VERSION:NAME: follows it.
const marker = "k8s:enc:"

// key is one way to store values. Ciphers that can bind a value to its path do so.
type key interface {
	// prefix begins the values that the key has sealed. Only identity has none.
	prefix() string
	// fingerprint tells apart keys of one name.
	fingerprint() string
	// current returns the stamp that seal would give now.
	current(ctx context.Context) (stamp, error)
	// seal and open deal in what follows the prefix.
	seal(ctx context.Context, path string, plain []byte) ([]byte, stamp, error)
	open(ctx context.Context, path string, sealed []byte) ([]byte, stamp, error)
}

// stamp says what a value was sealed with. The zero value means plain text.
type stamp struct {
	prefix, fingerprint string
	// remoteID is that of a KMS plugin's own key.
	remoteID string
}

// describe names the key of a stored value, given the value or only its prefix.
func describe(stored string) string {
	rest, encrypted := strings.CutPrefix(stored, marker)
	parts := strings.SplitN(rest, ":", 4)
	switch {
	case !encrypted:
		return "the identity provider, for plain text"
	case len(parts) < 4:
		return "a provider that Proa does not know"
	default:
		return fmt.Sprintf("the %s key %q", parts[0], parts[2])
	}
}

type identity struct{}

func (identity) prefix() string                         { return "" }
func (identity) fingerprint() string                    { return "" }
func (identity) current(context.Context) (stamp, error) { return stamp{}, nil }

func (identity) seal(_ context.Context, _ string, plain []byte) ([]byte, stamp, error) {
	return plain, stamp{}, nil
}

func (identity) open(_ context.Context, _ string, sealed []byte) ([]byte, stamp, error) {
	return sealed, stamp{}, nil
}

// localKey is one whose secret is in the file.
type localKey struct {
	stamp  stamp
	cipher value.Transformer
}

func (k *localKey) prefix() string                         { return k.stamp.prefix }
func (k *localKey) fingerprint() string                    { return k.stamp.fingerprint }
func (k *localKey) current(context.Context) (stamp, error) { return k.stamp, nil }

func (k *localKey) seal(ctx context.Context, path string, plain []byte) ([]byte, stamp, error) {
	sealed, err := k.cipher.TransformToStorage(ctx, plain, value.DefaultContext(path))
	return sealed, k.stamp, err
}

func (k *localKey) open(ctx context.Context, path string, sealed []byte) ([]byte, stamp, error) {
	if len(sealed) <= aes.BlockSize { // the CBC transformer panics at a bare IV
		return nil, k.stamp, errors.New("the value is cut short")
	}
	plain, _, err := k.cipher.TransformFromStorage(ctx, sealed, value.DefaultContext(path))
	return plain, k.stamp, err
}

func localKeys(provider string, listed []configv1.Key, at *field.Path, newCipher func([]byte) (value.Transformer, error)) ([]key, error) {
	if at = at.Child(provider, "keys"); len(listed) == 0 {
		return nil, field.Required(at, "")
	}
	keys := make([]key, len(listed))
	for i, each := range listed {
		if each.Name == "" {
			return nil, field.Required(at.Index(i).Child("name"), "")
		}
		secret, err := base64.StdEncoding.DecodeString(each.Secret)
		if err != nil {
			return nil, field.Invalid(at.Index(i).Child("secret"), field.OmitValueType{}, "it must be in base64")
		}
		cipher, err := newCipher(secret)
		if err != nil {
			return nil, field.Invalid(at.Index(i).Child("secret"), field.OmitValueType{}, fmt.Sprintf("it has %d bytes and %v", len(secret), err))
		}
		sum := sha256.Sum256(secret)
		keys[i] = &localKey{stamp{prefix: marker + provider + ":v1:" + each.Name + ":", fingerprint: string(sum[:])}, cipher}
	}
	return keys, nil
}

var errAESKeySize = errors.New("must have 16, 24 or 32")

func newCBC(secret []byte) (value.Transformer, error) {
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, errAESKeySize
	}
	return aestransformer.NewCBCTransformer(block), nil
}

func newGCM(secret []byte) (value.Transformer, error) {
	block, err := aes.NewCipher(secret)
	if err != nil {
		return nil, errAESKeySize
	}
	return aestransformer.NewGCMTransformer(block)
}

func newSecretbox(secret []byte) (value.Transformer, error) {
	if len(secret) != 32 {
		return nil, errors.New("must have 32")
	}
	return secretbox.NewSecretboxTransformer([32]byte(secret)), nil
}
