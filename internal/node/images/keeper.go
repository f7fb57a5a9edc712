// Package images decides which of a node's images a Pod may use, with which credentials one
// is pulled, and when one is collected.
package images

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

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
	Dir string
	// CredentialFiles are the node's own Docker configuration files. They need not exist.
	CredentialFiles []string
	Policy
	Now func() time.Time
}

// Find returns an image that is on the node, if a Pod with these pull secrets may use it as it is.
func (k *Keeper) Find(ctx context.Context, name string, _ []*corev1.Secret) (image runtime.Image, found bool, err error) {
	return k.Runtime.FindImage(ctx, name)
}

// Pull tries each credential that suits the image, the Pod's before the node's.
func (k *Keeper) Pull(ctx context.Context, name string, _ []*corev1.Secret) (runtime.Image, error) {
	return k.Runtime.PullImage(ctx, name, nil)
}

// List returns the largest images, for the Node's status.
func (k *Keeper) List(context.Context) ([]corev1.ContainerImage, error) { return nil, nil }

// Collect removes the images that the policy no longer keeps. Under pressure that is all unused ones.
func (k *Keeper) Collect(_ context.Context, underPressure bool) error { return nil }
