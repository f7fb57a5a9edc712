// Package images decides which of a node's images a Pod may use, with which credentials one
// is pulled, and when one is collected.
package images

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/proa-project/proa/internal/runtime"
)

// Policy holds the image settings of a KubeletConfiguration.
type Policy struct {
	// Once the disk is HighPercent full, unused images go until it is LowPercent full.
	HighPercent, LowPercent int
	// MinimumAge spares a new image. MaximumAge, if set, is how long one may go unused.
	MinimumAge, MaximumAge time.Duration
	// Verification is imagePullCredentialsVerificationPolicy, and Allowlist goes with it.
	Verification string
	Allowlist    []string
}

// Keeper stands between a node's agent and its images. Its methods may be called from any goroutine.
type Keeper struct {
	Runtime interface {
		runtime.Images
		runtime.Meter
	}
	// Dir holds what is remembered of pulls. It is empty on a simulated node, which reads no file.
	// Nodes that share an image store must share this too.
	Dir string
	// CredentialFiles are the node's own Docker configuration files. They need not exist.
	CredentialFiles []string
	Policy
	Now func() time.Time

	// removing keeps an image from going between its lookup and the note of its use.
	removing sync.RWMutex
	mu       sync.Mutex // Guards what follows.
	seen     map[string]sighting
	surveyed bool
}

// Find returns an image that is on the node, if a Pod with these pull secrets may use it as it is.
func (k *Keeper) Find(ctx context.Context, name string, secrets []*corev1.Secret) (image runtime.Image, found bool, err error) {
	k.removing.RLock()
	defer k.removing.RUnlock()
	if image, found, err = k.Runtime.FindImage(ctx, name); !found || err != nil {
		return runtime.Image{}, false, err
	}
	if allowed, err := k.mayUse(ctx, name, image, secrets); !allowed || err != nil {
		return runtime.Image{}, false, err
	}
	k.noteUse(image.ID, false)
	return image, true, nil
}

// Pull tries each credential that suits the image, the Pod's before the node's. Only if none
// does, it asks anonymously.
func (k *Keeper) Pull(ctx context.Context, name string, secrets []*corev1.Secret) (runtime.Image, error) {
	repository := repositoryOf(name)
	ofPod, ignored := fromSecrets(secrets)
	ofNode, unread := fromFiles(k.CredentialFiles)
	tries := append(ofPod.suiting(repository), ofNode.suiting(repository)...)
	if len(tries) == 0 {
		tries = []login{{}}
	}
	if tries[0].secret != "" {
		if err := k.markPrivate(repository); err != nil {
			return runtime.Image{}, err
		}
	}
	var failures []error
	for _, try := range tries {
		image, err := k.Runtime.PullImage(ctx, name, try.credential)
		if err == nil {
			k.noteUse(image.ID, true)
			return image, k.grant(name, image, try)
		}
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	err := utilerrors.Reduce(utilerrors.NewAggregate(failures))
	if ignored = append(ignored, unread...); len(ignored) > 0 {
		err = fmt.Errorf("%w (ignored %s)", err, strings.Join(ignored, "; "))
	}
	return runtime.Image{}, err
}

// repositoryOf returns a name in full, without tag or digest. The runtime refuses an invalid one.
func repositoryOf(name string) string {
	named, err := reference.ParseNormalizedNamed(name)
	if err != nil {
		return name
	}
	return named.Name()
}
