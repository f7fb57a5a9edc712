package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/runtime"
)

// pullErrorShownFor is how long a status says ErrImagePull before it says ImagePullBackOff.
const pullErrorShownFor = 2 * time.Second

// pullState is a container's search for one image.
type pullState struct {
	image   string
	waiting bool

	failure   error
	delay     time.Duration
	notBefore time.Time
}

type pullWaiter struct {
	state  *podState
	member member
}

// obtainImage looks on the node first, even while a pull is backing off: the image may
// have been loaded meanwhile.
func (a *agent) obtainImage(state *podState, m member) loop.Plan {
	if m.pull.waiting {
		return loop.Plan{}
	}
	name, policy := m.spec.Image, m.spec.ImagePullPolicy
	var image runtime.Image
	var found bool
	return loop.Do(a.step(state, func(ctx context.Context) (err error) {
		image, found, err = a.Runtime.FindImage(ctx, name)
		return err
	}, func(err error) {
		a.lifecycles.Add(state.uid)
		switch {
		case errors.Is(err, runtime.ErrInvalidImageName):
			a.blockOnImage(state, m, "InvalidImageName", "InspectFailed", fmt.Sprintf("Failed to apply default image tag %q: %v", name, err))
		case err != nil:
			a.blockOnImage(state, m, "ImageInspectError", "InspectFailed", fmt.Sprintf("Failed to inspect image %q: %v", name, err))
		case found && policy != corev1.PullAlways:
			m.image = &image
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
			m.pull.waiting = true
			a.pulls[name] = append(a.pulls[name], pullWaiter{state, m})
			a.pullQueue.Add(name)
		}
	}).Optional())
}

func (a *agent) blockOnImage(state *podState, m member, reason, eventReason, message string) {
	a.record(m, loop.Warning(state.pod, eventReason, "%s", message))
	a.block(state, m, reason, reason)
	m.blocked.Message = message
}

// decidePull pulls an image once for all who wait for it. It has a queue of its own, so that
// a Pod can be deleted while its image is on the way.
func (a *agent) decidePull(name string) loop.Plan {
	if len(a.pulls[name]) == 0 {
		return loop.Plan{}
	}
	began := a.env.Now()
	var image runtime.Image
	return loop.Do(loop.Effect(func(ctx context.Context) (err error) {
		image, err = a.Runtime.PullImage(ctx, name, nil)
		return err
	}).Done(func(result client.Result) {
		took := a.env.Now().Sub(began).Round(time.Millisecond)
		for _, waiter := range a.pulls[name] {
			state, m := waiter.state, waiter.member
			if state.gone || m.pull.image != name || !m.pull.waiting {
				continue
			}
			m.pull.waiting = false
			if result.Err != nil {
				a.pullFailed(state, m, result.Err)
			} else {
				m.image = &image
				a.record(m, loop.Normal(state.pod, "Pulled",
					"Successfully pulled image %q in %v (%v including waiting). Image size: %d bytes.", name, took, took, image.Size))
			}
			a.touch(state)
		}
		delete(a.pulls, name)
	}).Optional())
}

func (a *agent) pullFailed(state *podState, m member, err error) {
	now := a.env.Now()
	a.record(m, loop.Warning(state.pod, "Failed", "Failed to pull image %q: %v", m.pull.image, err))
	a.block(state, m, "ErrImagePull", "ErrImagePull")
	m.blocked.Message, m.retryAt = err.Error(), now.Add(pullErrorShownFor)
	m.pull.failure, m.pull.delay = err, nextBackOff(m.pull.delay)
	m.pull.notBefore = now.Add(m.pull.delay)
}
