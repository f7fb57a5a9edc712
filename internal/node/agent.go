// Package node is the node agent: one Pod state machine, whatever runtime is under it.
package node

import (
	"context"
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/runtime"
)

// retryLimit caps the wait before a failed step is tried again.
const retryLimit = 10 * time.Second

// Config describes a node.
type Config struct {
	Name string
	// Registered says that someone else makes the Node.
	Registered bool
	Address    netip.Addr
	PodRange   netip.Prefix
	Capacity   corev1.ResourceList
	Info       corev1.NodeSystemInfo
	DNS        DNS

	Runtime runtime.Runtime
	Prober  runtime.Prober
	Volumes Volumes
	// Script is nil unless the node is simulated.
	Script Script
}

// Script is how a simulated Pod departs from what its spec alone would give.
type Script interface {
	// StartDelay is how long the Pod waits before its sandbox is made.
	StartDelay(pod *corev1.Pod) time.Duration
	// ImpliedProbe returns a readiness probe for a container that has none, if it needs one.
	ImpliedProbe(pod *corev1.Pod, container *corev1.Container) *corev1.Probe
}

// Volumes makes the directories that containers mount.
type Volumes interface {
	// Sync brings one volume of a Pod up to date, and returns its path on the host.
	Sync(ctx context.Context, pod types.UID, spec volume.Spec) (string, error)
	// SubPath returns a path of the host for a part of a volume that Sync returned. It stays
	// inside the volume whatever the Pod does to it.
	SubPath(ctx context.Context, pod types.UID, part volume.Part) (string, error)
	// Variable reads a key from an environment file in a volume. A file that is absent has no keys.
	Variable(ctx context.Context, volumePath, file, key string) (value string, found bool, err error)
	// Usage measures, by name, the volumes of a Pod that are directories of its own.
	Usage(ctx context.Context, pod types.UID) (map[string]runtime.DiskUsage, error)
	// Remove deletes all the volumes of a Pod.
	Remove(ctx context.Context, pod types.UID) error
	// Pods lists, in order, the Pods that have volumes.
	Pods(ctx context.Context) ([]types.UID, error)
}

type agent struct {
	Config
	env *loop.Env

	pods       map[types.UID]*podState
	references map[reference]*referenceWatch
	// pulls holds who waits for each image.
	pulls map[string][]pullWaiter
	// adopted is false until the runtime has said what already runs.
	adopted bool
	// unadmitted holds the new Pods that wait for that.
	unadmitted []types.UID
	// early holds the exits that overtook the news of their container's start.
	early map[string]runtime.Container

	lifecycles, statuses *loop.Queue[types.UID]
	pullQueue            *loop.Queue[string]
	probes               *loop.Queue[probeKey]
}

// Agent returns the component that runs a node's Pods.
func Agent(config Config) loop.Component {
	return func(env *loop.Env) {
		a := &agent{
			Config: config, env: env,
			pods: map[types.UID]*podState{}, references: map[reference]*referenceWatch{},
			pulls: map[string][]pullWaiter{}, early: map[string]runtime.Container{},
		}
		env.SetEventSource(corev1.EventSource{Component: "kubelet", Host: config.Name})
		a.lifecycles = newQueue(env, a.decideLifecycle)
		a.statuses = newQueue(env, a.decideStatus)
		a.pullQueue = newQueue(env, a.decidePull)
		a.probes = newQueue(env, a.decideProbe)
		newQueue(env, a.decideAdoption).Add(struct{}{})
		a.register()
	}
}

func newQueue[K comparable](env *loop.Env, decide func(K) loop.Plan) *loop.Queue[K] {
	queue := loop.NewQueue(env, decide)
	queue.MaxBackOff = retryLimit
	return queue
}

// decideAdoption learns what outlived the last agent, and only then turns to the API's Pods.
func (a *agent) decideAdoption(struct{}) loop.Plan {
	var sandboxes []runtime.Sandbox
	var withVolumes []types.UID
	return loop.Do(loop.Effect(func(ctx context.Context) (err error) {
		if withVolumes, err = a.Volumes.Pods(ctx); err != nil {
			return err
		}
		sandboxes, err = a.Runtime.Adopt(ctx, func(exited runtime.Container) {
			a.env.Post(func() { a.containerExited(exited) })
		})
		return err
	}).Done(func(result client.Result) {
		if result.Err != nil {
			return
		}
		for _, sandbox := range sandboxes {
			a.adopt(sandbox)
			withVolumes = append(withVolumes, sandbox.Pod)
		}
		loop.Watch(a.env, client.Scope{Node: a.Name}, a.podChanged).OnSynced(func() {
			a.adopted = true
			a.admitInOrder()
			// Those that the API no longer has are now known to be orphans.
			for _, uid := range withVolumes {
				a.touch(a.stateOf(uid))
			}
		})
	}))
}

func (a *agent) adopt(sandbox runtime.Sandbox) {
	state := a.stateOf(sandbox.Pod)
	state.sandboxUp, state.addresses = sandbox.Running, sandbox.Addresses
	for _, run := range sandbox.Containers {
		a.started(state, run)
	}
}

func (a *agent) stateOf(uid types.UID) *podState {
	if a.pods[uid] == nil {
		a.pods[uid] = &podState{uid: uid, gone: true, seenAt: a.env.Now()}
	}
	return a.pods[uid]
}

func (a *agent) podChanged(old, pod *corev1.Pod) {
	if old != nil && (pod == nil || pod.UID != old.UID) {
		state := a.stateOf(old.UID)
		state.gone = true
		a.touch(state)
	}
	if pod == nil {
		return
	}
	state := a.stateOf(pod.UID)
	previous := state.pod
	state.pod, state.gone = pod, false
	if previous == nil {
		state.recall()
		a.follow(state)
	}
	if previous == nil || metadataChanged(previous, pod) {
		state.volumesCurrent = false
		a.wakeProbes(state)
	}
	a.touch(state)
}

// touch has a Pod's next step and status worked out again.
func (a *agent) touch(state *podState) {
	a.lifecycles.Add(state.uid)
	a.statuses.Add(state.uid)
}

// started notes a run, which may have ended already.
func (a *agent) started(state *podState, run runtime.Container) {
	if exited, overtaken := a.early[run.ID]; overtaken {
		run = exited
		delete(a.early, run.ID)
	}
	state.container(run.Name).begin(run)
}

func (a *agent) containerExited(exited runtime.Container) {
	state := a.pods[exited.Pod]
	if state == nil {
		if !a.adopted {
			a.early[exited.ID] = exited
		}
		return
	}
	switch c := state.container(exited.Name); {
	case c.current != nil && c.current.ID == exited.ID:
		c.current = &exited
		a.touch(state)
	case c.current == nil || c.current.Attempt < exited.Attempt:
		a.early[exited.ID] = exited
	}
}
