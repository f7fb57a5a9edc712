package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

const (
	// pullErrorShownFor is how long a status says ErrImagePull before it says ImagePullBackOff.
	pullErrorShownFor = 2 * time.Second
	// collectionInterval is how often unused images are looked at.
	collectionInterval = 5 * time.Minute
)

// imageNeed is an image that a container is made of, or mounts as the named volume.
type imageNeed struct {
	name   string
	policy corev1.PullPolicy
	volume string
}

// pullState is a container's search for its images, which it needs one at a time.
type pullState struct {
	forImage string
	waiting  bool

	failure   error
	delay     time.Duration
	notBefore time.Time
}

// pullKey lets Pods share a pull only if they would make it with the same Secrets.
type pullKey struct{ image, secrets string }

type pull struct {
	waiters []pullWaiter
	// interrupt is set while it is under way.
	interrupt func()
}

type pullWaiter struct {
	member
	need imageNeed
}

func nextImage(state *podState, m member) (need imageNeed, lacks bool) {
	for _, v := range state.pod.Spec.Volumes {
		if _, has := state.volumeImages[v.Name]; v.Image != nil && !has && mounts(m.spec, v.Name) {
			return imageNeed{v.Image.Reference, v.Image.PullPolicy, v.Name}, true
		}
	}
	return imageNeed{name: m.spec.Image, policy: m.spec.ImagePullPolicy}, m.image == nil
}

func (a *agent) obtained(m member, need imageNeed, image runtime.Image) {
	m.pull = pullState{forImage: m.pull.forImage}
	switch {
	case need.volume == "":
		m.image = &image
	case m.of.volumeImages == nil:
		m.of.volumeImages = map[string]runtime.Image{need.volume: image}
	default:
		m.of.volumeImages[need.volume] = image
	}
	// Another process may have loaded it.
	if a.Script == nil && a.self.lastImage != image.ID && !slices.ContainsFunc(a.self.images, func(listed corev1.ContainerImage) bool {
		return slices.Contains(listed.Names, image.Name)
	}) {
		a.self.lastImage = image.ID
		a.chores.Add(tendingImages)
	}
}

// pullSecrets returns those of a Pod's Secrets that exist, and the names of the rest.
func (a *agent) pullSecrets(state *podState) (found []*corev1.Secret, missing []string) {
	pod := state.pod
	for _, ref := range pod.Spec.ImagePullSecrets {
		if ref.Name == "" {
			continue
		}
		if secret := client.Get[*corev1.Secret](a.readerFor(state), object.Key{Namespace: pod.Namespace, Name: ref.Name}); secret != nil {
			found = append(found, secret)
		} else {
			missing = append(missing, ref.Name)
		}
	}
	return found, missing
}

// obtainImage looks on the node first, even while a pull is backing off: the image may
// have been loaded meanwhile.
func (a *agent) obtainImage(state *podState, m member, need imageNeed) loop.Plan {
	if m.pull.waiting {
		return loop.Plan{}
	}
	name, policy := need.name, need.policy
	secrets, missing := a.pullSecrets(state)
	if len(missing) > 0 {
		a.env.Record(loop.Warning(state.pod, "FailedToRetrieveImagePullSecret",
			"Unable to retrieve some image pull secrets (%s); attempting to pull the image may not succeed.", strings.Join(missing, ", ")))
	}
	var image runtime.Image
	var found bool
	return loop.Do(a.step(state, func(ctx context.Context) (err error) {
		image, found, err = a.Images.Find(ctx, name, secrets)
		return err
	}, func(err error) {
		a.lifecycles.Add(state.uid)
		switch {
		case errors.Is(err, runtime.ErrInvalidImageName):
			a.blockOnImage(state, m, "InvalidImageName", "InspectFailed", fmt.Sprintf("Failed to apply default image tag %q: %v", name, err))
		case err != nil:
			a.blockOnImage(state, m, "ImageInspectError", "InspectFailed", fmt.Sprintf("Failed to inspect image %q: %v", name, err))
		case found && policy != corev1.PullAlways:
			a.obtained(m, need, image)
			a.record(m, loop.Normal(state.pod, "Pulled", "Container image %q already present on machine", name))
		case policy == corev1.PullNever:
			a.blockOnImage(state, m, "ErrImageNeverPull", "ErrImageNeverPull",
				fmt.Sprintf("Container image %q is not present with pull policy of Never", name))
		case a.env.Now().Before(m.pull.notBefore):
			a.record(m, loop.Normal(state.pod, "BackOff", "Back-off pulling image %q", name))
			a.block(state, m, "ImagePullBackOff", "ImagePullBackOff")
			m.blocked.Message = fmt.Sprintf("Back-off pulling image %q: ErrImagePull: %v", name, m.pull.failure)
			m.retryAt = loop.Plan{WakeAt: m.retryAt}.WakeBy(m.pull.notBefore).WakeAt
		default:
			a.record(m, loop.Normal(state.pod, "Pulling", "Pulling image %q", name))
			a.joinPull(m, need, secrets)
		}
	}).Optional())
}

func (a *agent) blockOnImage(state *podState, m member, reason, eventReason, message string) {
	a.record(m, loop.Warning(state.pod, eventReason, "%s", message))
	a.block(state, m, reason, reason)
	m.blocked.Message = message
}

func (a *agent) joinPull(m member, need imageNeed, secrets []*corev1.Secret) {
	key := pullKey{image: need.name}
	for _, secret := range secrets {
		key.secrets += string(secret.UID) + secret.ResourceVersion + " "
	}
	if a.pulls[key] == nil {
		a.pulls[key] = &pull{}
	}
	m.pull.waiting = true
	a.pulls[key].waiters = append(a.pulls[key].waiters, pullWaiter{m, need})
	a.pullQueue.Add(key)
}

// abandonPulls interrupts those that nobody waits for any more.
func (a *agent) abandonPulls() {
	for key, p := range a.pulls {
		p.waiters = slices.DeleteFunc(p.waiters, func(w pullWaiter) bool { return !w.pull.waiting || !w.of.active() })
		if len(p.waiters) > 0 {
			continue
		}
		if delete(a.pulls, key); p.interrupt != nil {
			p.interrupt()
		}
	}
}

// decidePull pulls an image once for all who wait for it. It has a queue of its own, so that
// a Pod can be deleted while its image is on the way.
func (a *agent) decidePull(key pullKey) loop.Plan {
	a.abandonPulls()
	p, began := a.pulls[key], a.env.Now()
	if p == nil {
		return loop.Plan{}
	}
	secrets, _ := a.pullSecrets(p.waiters[0].of)
	var image runtime.Image
	effect, interrupt := interruptible(func(ctx context.Context) (err error) {
		image, err = a.Images.Pull(ctx, key.image, secrets)
		return err
	})
	p.interrupt = interrupt
	return loop.Do(loop.Effect(effect).Optional().Done(func(result client.Result) {
		took := a.env.Now().Sub(began).Round(time.Millisecond)
		for _, w := range p.waiters {
			if w.pull.waiting = false; result.Err != nil {
				a.pullFailed(w, result.Err)
			} else {
				a.obtained(w.member, w.need, image)
				a.record(w.member, loop.Normal(w.of.pod, "Pulled",
					"Successfully pulled image %q in %v (%v including waiting). Image size: %d bytes.", key.image, took, took, image.Size))
			}
			a.touch(w.of)
		}
		p.waiters = nil
		a.abandonPulls()
	}))
}

func (a *agent) pullFailed(w pullWaiter, err error) {
	now, m := a.env.Now(), w.member
	a.record(m, loop.Warning(m.of.pod, "Failed", "Failed to pull image %q: %v", w.need.name, err))
	a.block(m.of, m, "ErrImagePull", "ErrImagePull")
	m.blocked.Message, m.retryAt = err.Error(), now.Add(pullErrorShownFor)
	m.pull.failure, m.pull.delay = err, nextBackOff(m.pull.delay, longestBackOff)
	m.pull.notBefore = now.Add(m.pull.delay)
}

// decideImages lists the node's images for its status, and from time to time collects unused ones.
func (a *agent) decideImages() loop.Plan {
	if a.Script != nil {
		return loop.Plan{}
	}
	now := a.env.Now()
	collects := !a.self.collectAt.IsZero() && !now.Before(a.self.collectAt)
	if !now.Before(a.self.collectAt) {
		a.self.collectAt = now.Add(collectionInterval)
	}
	var listed []corev1.ContainerImage
	var uncollected error
	return loop.Plan{WakeAt: a.self.collectAt, Routine: true}.Then(loop.Effect(func(ctx context.Context) (err error) {
		if collects {
			uncollected = a.Images.Collect(ctx, false)
		}
		listed, err = a.Images.List(ctx)
		return err
	}).Done(func(result client.Result) {
		if uncollected != nil {
			a.recordOnNode(corev1.EventTypeWarning, "ImageGCFailed", uncollected.Error())
		}
		if result.Err == nil {
			a.self.images = listed
			a.chores.Add(reporting)
		}
	}))
}
