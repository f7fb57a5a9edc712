package encryption

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/validation/field"
	configv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/apiserver/pkg/storage/value"
	aestransformer "k8s.io/apiserver/pkg/storage/value/encrypt/aes"
	envelopev2 "k8s.io/apiserver/pkg/storage/value/encrypt/envelope/kmsv2/v2"
	kmsv2 "k8s.io/kms/apis/v2"

	"github.com/proa-project/proa/internal/store"
)

const (
	defaultPluginTimeout = 3 * time.Second
	// A write asks the plugin for its key's ID if the last answer is older than recheckAfter.
	// While it does not answer, writes ask every retryAfter, and fail after outageBorne.
	recheckAfter = time.Minute
	retryAfter   = 5 * time.Second
	outageBorne  = 3 * time.Minute
)

// plugin is a KMS v2 provider. Each value has its own key, derived from a seed that is stored
// beside it as the plugin encrypted it. So the plugin is called per seed, not per value.
type plugin struct {
	name, endpoint string
	timeout        time.Duration
	connection     *grpc.ClientConn
	client         kmsv2.KeyManagementServiceClient
	now            func() time.Time
	// ciphers maps an encrypted seed to its value.Transformer.
	ciphers sync.Map

	mu                 sync.Mutex
	seed               *seed
	confirmed, nextAsk time.Time
	trouble            error
}

type seed struct {
	wrapped *kmsv2.EncryptResponse
	cipher  value.Transformer
}

func newPlugin(config *configv1.KMSConfiguration, at *field.Path) (*plugin, error) {
	socket, isUnix := strings.CutPrefix(config.Endpoint, "unix://")
	switch {
	case config.APIVersion != "v2":
		return nil, field.NotSupported(at.Child("apiVersion"), config.APIVersion, []string{"v2"})
	case config.Name == "" || strings.Contains(config.Name, ":"):
		return nil, field.Invalid(at.Child("name"), config.Name, "it must be a name without a colon")
	case !isUnix || socket == "":
		return nil, field.Invalid(at.Child("endpoint"), config.Endpoint, "write it as unix:///PATH")
	case config.CacheSize != nil:
		return nil, field.Forbidden(at.Child("cachesize"), "KMS v2 has no such setting")
	case config.Timeout != nil && config.Timeout.Duration <= 0:
		return nil, field.Invalid(at.Child("timeout"), config.Timeout.Duration.String(), "it must be positive")
	}
	if strings.HasPrefix(socket, "/@") { // an abstract socket
		socket = socket[1:]
	}
	p := &plugin{name: config.Name, endpoint: config.Endpoint, timeout: defaultPluginTimeout, now: time.Now}
	if config.Timeout != nil {
		p.timeout = config.Timeout.Duration
	}
	var err error
	p.connection, err = grpc.NewClient("passthrough:///localhost",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true)),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", socket)
		}))
	p.client = kmsv2.NewKeyManagementServiceClient(p.connection)
	return p, err
}

func (p *plugin) close()              { _ = p.connection.Close() } // no call is under way
func (p *plugin) prefix() string      { return marker + "kms:v2:" + p.name + ":" }
func (p *plugin) fingerprint() string { return "" }

func (p *plugin) stamp(remoteID string) stamp { return stamp{prefix: p.prefix(), remoteID: remoteID} }

func (p *plugin) failed(err error) error {
	return fmt.Errorf("the KMS plugin %q at %s: %w", p.name, p.endpoint, err)
}

func (p *plugin) current(ctx context.Context) (stamp, error) {
	s, err := p.currentSeed(ctx)
	if err != nil {
		return stamp{}, err
	}
	return p.stamp(s.wrapped.KeyId), nil
}

func (p *plugin) currentSeed(ctx context.Context) (*seed, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.now().Before(p.nextAsk) {
		// The answer is for every writer, so this one's impatience must not spoil it.
		if p.trouble = p.followKey(context.WithoutCancel(ctx)); p.trouble == nil {
			p.confirmed, p.nextAsk = p.now(), p.now().Add(recheckAfter)
		} else {
			p.nextAsk = p.now().Add(retryAfter)
		}
	}
	if p.trouble != nil && p.now().Sub(p.confirmed) > outageBorne {
		return nil, p.failed(p.trouble)
	}
	return p.seed, nil
}

// followKey makes a new seed if the plugin has moved on to another key.
func (p *plugin) followKey(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	switch status, err := p.client.Status(ctx, &kmsv2.StatusRequest{}); {
	case err != nil:
		return err
	case status.Version != "v2" && status.Version != "v2beta1":
		return fmt.Errorf("it speaks version %q and not v2", status.Version)
	case status.Healthz != "ok":
		return fmt.Errorf("it is not healthy: %s", status.Healthz)
	case p.seed != nil && p.seed.wrapped.KeyId == status.KeyId:
		return nil
	}
	secret := make([]byte, aestransformer.MinSeedSizeExtendedNonceGCM)
	_, _ = rand.Read(secret) // never fails
	wrapped, err := p.client.Encrypt(ctx, &kmsv2.EncryptRequest{Plaintext: secret, Uid: uuid.NewString()})
	if err != nil {
		return err
	}
	if wrapped.KeyId == "" || len(wrapped.Ciphertext) == 0 {
		return errors.New("its answer lacks the key's ID or the ciphertext")
	}
	cipher, err := aestransformer.NewHKDFExtendedNonceGCMTransformer(secret)
	if err == nil {
		p.seed = &seed{wrapped, cipher}
	}
	return err
}

func (p *plugin) seal(ctx context.Context, path string, plain []byte) ([]byte, stamp, error) {
	s, err := p.currentSeed(ctx)
	if err != nil {
		return nil, stamp{}, err
	}
	envelope := &envelopev2.EncryptedObject{
		KeyID: s.wrapped.KeyId, EncryptedDEKSource: s.wrapped.Ciphertext, Annotations: s.wrapped.Annotations,
		EncryptedDEKSourceType: envelopev2.EncryptedDEKSourceType_HKDF_SHA256_XNONCE_AES_GCM_SEED,
	}
	if envelope.EncryptedData, err = s.cipher.TransformToStorage(ctx, plain, value.DefaultContext(path)); err != nil {
		return nil, stamp{}, err
	}
	sealed, err := proto.Marshal(envelope)
	return sealed, p.stamp(envelope.KeyID), err
}

func (p *plugin) open(ctx context.Context, path string, sealed []byte) ([]byte, stamp, error) {
	envelope := &envelopev2.EncryptedObject{}
	if err := proto.Unmarshal(sealed, envelope); err != nil {
		return nil, stamp{}, err
	}
	cipher, err := p.cipherOf(ctx, envelope)
	if err != nil {
		return nil, stamp{}, p.failed(fmt.Errorf("key ID %q: %w", envelope.KeyID, err))
	}
	plain, _, err := cipher.TransformFromStorage(ctx, envelope.EncryptedData, value.DefaultContext(path))
	return plain, p.stamp(envelope.KeyID), err
}

func (p *plugin) cipherOf(ctx context.Context, envelope *envelopev2.EncryptedObject) (value.Transformer, error) {
	id := [2]string{envelope.KeyID, string(envelope.EncryptedDEKSource)}
	if known, found := p.ciphers.Load(id); found {
		return known.(value.Transformer), nil
	}
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	secret, err := p.client.Decrypt(ctx, &kmsv2.DecryptRequest{
		Ciphertext: envelope.EncryptedDEKSource, KeyId: envelope.KeyID, Annotations: envelope.Annotations, Uid: uuid.NewString(),
	})
	if code := status.Code(err); code == codes.Unavailable || code == codes.DeadlineExceeded {
		return nil, fmt.Errorf("%w (%w)", err, store.ErrLater)
	} else if err != nil {
		return nil, err
	}
	newCipher := aestransformer.NewHKDFExtendedNonceGCMTransformer
	if envelope.EncryptedDEKSourceType == envelopev2.EncryptedDEKSourceType_AES_GCM_KEY {
		newCipher = newGCM
	}
	cipher, err := newCipher(secret.Plaintext)
	if err == nil {
		p.ciphers.Store(id, cipher)
	}
	return cipher, err
}
