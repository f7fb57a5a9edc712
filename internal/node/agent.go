// Package node is the node agent: one Pod state machine, whatever runtime is under it.
package node

import (
	"context"
	"net/http"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/images"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
	"github.com/proa-project/proa/internal/node/plugins"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

// retryLimit caps the wait before a failed step is tried again.
const retryLimit = 10 * time.Second

// Config describes a node.
type Config struct {
	Name string
	// Registered says that someone else makes the Node.
	Registered bool
	// Addresses and PodRanges have one of each family, the primary first.
	Addresses []netip.Addr
	PodRanges []netip.Prefix
	Capacity  corev1.ResourceList
	Info      corev1.NodeSystemInfo
	DNS       DNS
	// Port is where it answers the API server, or zero if they share a process.
	Port int32
	// Cores lists the CPUs of each core, for the static CPU policy.
	Cores [][]int
	// Settings is nil for those of a simulated node without a file.
	Settings *kubeletconfig.Settings

	Runtime runtime.Runtime
	// Images is nil for one that remembers nothing.
	Images  *images.Keeper
	Prober  runtime.Prober
	Volumes Volumes
	// Drivers is nil on a simulated node, where whatever a driver would do succeeds.
	Drivers Drivers
	// Disks, if set, takes the orders of the built-in storage.
	Disks http.Handler
	// CheckNetwork, if set, says why Pods cannot be linked yet.
	CheckNetwork func(context.Context) error
	// Script is nil unless the node is simulated.
	Script Script
	// Static and Power may be nil.
	Static StaticSource
	Power  Power
}

// StaticSource has the Pods that a node runs without the API.
type StaticSource interface {
	// Read returns them, defaulted and valid. It may call changed when they are worth reading again.
	Read(changed func()) ([]*corev1.Pod, error)
}

// Power tells of the machine's shutdown, which then waits for Release.
type Power interface {
	Watch(changed func(shuttingDown bool))
	Release()
}

// Script is how a simulated Pod departs from what its spec alone would give.
type Script interface {
	// StartDelay is how long the Pod waits before its sandbox is made.
	StartDelay(pod *corev1.Pod) time.Duration
	// ImpliedProbe returns a readiness probe for a container that has none, if it needs one.
	ImpliedProbe(pod *corev1.Pod, container *corev1.Container) *corev1.Probe
	// Rescript gives running containers the usage that the Pod now states, and reports whether there is any.
	Rescript(pod *corev1.Pod) bool
	// PreStopTime is how long a container's hook takes, unless that is a sleep action.
	PreStopTime(pod *corev1.Pod, container *corev1.Container) time.Duration
	// Burden gives the machine the usage that its Node now states, and reports whether that is a change.
	Burden(node *corev1.Node) bool
	// ShuttingDown reports whether a Node asks for its machine's shutdown to be played.
	ShuttingDown(node *corev1.Node) bool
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
	pulls      map[pullKey]*pull
	// adopted is false until the runtime has said what already runs.
	adopted bool
	// waiting holds the Pods that wait for that, or for room.
	waiting []*podState
	// early holds the exits that overtook the news of their container's start.
	early map[string]runtime.Container

	self     selfState
	drivers  driverState
	statics  staticState
	pressure pressureState
	shutdown shutdownState

	lifecycles, statuses, disks *loop.Queue[types.UID]
	pullQueue                   *loop.Queue[pullKey]
	probes                      *loop.Queue[probeKey]
	hooks                       *loop.Queue[hookKey]
	mirrors                     *loop.Queue[object.Key]
	// chores holds the work that is for the node as a whole.
	chores *loop.Queue[chore]
}

type chore int

const (
	adopting chore = iota
	reporting
	renewing
	readingStatics
	watchingPressure
	tendingImages
	pinning
	shuttingDown
	awaitingNetwork
	announcingDrivers
	wipingSlices
)

func (a *agent) decideChore(c chore) loop.Plan {
	return [...]func(*agent) loop.Plan{
		adopting: (*agent).decideAdoption, reporting: (*agent).decideNode, renewing: (*agent).decideLease,
		readingStatics: (*agent).decideStatics, watchingPressure: (*agent).decidePressure,
		tendingImages: (*agent).decideImages, pinning: (*agent).decidePins, shuttingDown: (*agent).decideShutdown,
		awaitingNetwork: (*agent).decideNetwork, announcingDrivers: (*agent).decideAnnouncement, wipingSlices: (*agent).decideSlices,
	}[c](a)
}

var simulatedSettings = sync.OnceValue(kubeletconfig.Simulated)

// Agent returns the component that runs a node's Pods.
func Agent(config Config) loop.Component {
	if config.Settings == nil {
		config.Settings = simulatedSettings()
	}
	return func(env *loop.Env) {
		a := &agent{
			Config: config, env: env,
			pods: map[types.UID]*podState{}, references: map[reference]*referenceWatch{},
			pulls: map[pullKey]*pull{}, early: map[string]runtime.Container{},
		}
		if a.Images == nil {
			a.Images = &images.Keeper{Runtime: a.Runtime, Now: env.Now}
		}
		env.SetEventSource(corev1.EventSource{Component: "kubelet", Host: config.Name})
		a.lifecycles, a.statuses = newQueue(env, a.decideLifecycle), newQueue(env, a.decideStatus)
		a.pullQueue, a.probes, a.hooks = newQueue(env, a.decidePull), newQueue(env, a.decideProbe), newQueue(env, a.decideHook)
		a.disks, a.mirrors, a.chores = newQueue(env, a.decideDisk), newQueue(env, a.decideMirror), newQueue(env, a.decideChore)
		a.chores.Add(adopting)
		a.register()
		if a.Script == nil {
			a.chores.Add(watchingPressure)
			a.chores.Add(tendingImages)
		}
		if a.Drivers != nil {
			a.Drivers.Watch(func(offer plugins.Offer) { env.Post(func() { a.offerChanged(offer) }) })
		}
		if a.Power != nil {
			a.Power.Watch(func(down bool) { env.Post(func() { a.powerChanged(down) }) })
		}
	}
}

// interruptible returns an effect that also ends when interrupt is called, even before it begins.
func interruptible(effect func(context.Context) error) (_ func(context.Context) error, interrupt func()) {
	interrupted, interrupt := context.WithCancel(context.Background())
	return func(ctx context.Context) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(interrupted, cancel)()
		return effect(ctx)
	}, interrupt
}

func newQueue[K comparable](env *loop.Env, decide func(K) loop.Plan) *loop.Queue[K] {
	queue := loop.NewQueue(env, decide)
	queue.MaxBackOff = retryLimit
	return queue
}
