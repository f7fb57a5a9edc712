// Package nodepool is the node autoscaler. It adds nodes that the scheduler would put pending
// Pods on, and drains those that the others can stand in for. It reads requests, never usage.
// Its timers, annotations and events are those of upstream's Cluster Autoscaler.
package nodepool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const (
	// A change is looked at after gather, so that a burst of Pods is seen whole, and no sooner
	// than scanInterval after the last look.
	gather, scanInterval = 2 * time.Second, 10 * time.Second
	// provisionPatience is how long a node has to become Ready.
	provisionPatience            = 15 * time.Minute
	firstBackOff, longestBackOff = 5 * time.Minute, 30 * time.Minute
)

// Config describes the pools, which have been through Check.
type Config struct {
	Pools []Pool
	// Machine provides the nodes of the pools that are real.
	Machine Machine
	// Allocatable says what a node of some capacity is expected to leave for Pods.
	Allocatable func(capacity corev1.ResourceList) corev1.ResourceList
}

// Machine is the Provider of real nodes.
type Machine interface {
	Provider
	// Capacity is that of each of its nodes.
	Capacity() corev1.ResourceList
	// Running names them.
	Running() []string
}

// pool is a Pool, and what has been learnt of it since the last restart.
type pool struct {
	Pool
	// provider is nil for simulated nodes, which need only their Node.
	provider Provider
	// sample is the last of its Nodes that was seen Ready.
	sample *corev1.Node

	failure error
	backOff time.Duration
	retryAt time.Time
}

type controller struct {
	Config
	env    *loop.Env
	pools  []*pool
	scans  *loop.Queue[struct{}]
	lives  *loop.Queue[string]
	writes *loop.Queue[struct{}]
	// unwritten holds the lines that are on their way to the ledger.
	unwritten map[string]string

	scannedAt, changedAt, grewAt time.Time
	// reviewAt is when a scan would decide otherwise though nothing has changed.
	reviewAt time.Time
	// unneeded holds since when each node could have gone, and spared until when one is left alone.
	unneeded, spared map[string]time.Time
	// removeAt holds when to try a removal again.
	removeAt map[string]time.Time
	news     loop.News[types.UID]
}

// Component returns the autoscaler.
func Component(config Config) loop.Component {
	return func(env *loop.Env) {
		c := &controller{
			Config: config, env: env, reviewAt: env.Now(), unneeded: map[string]time.Time{}, spared: map[string]time.Time{},
			unwritten: map[string]string{}, removeAt: map[string]time.Time{}, news: loop.News[types.UID]{},
		}
		for _, each := range config.Pools {
			p := &pool{Pool: each}
			if c.pools = append(c.pools, p); p.Real {
				p.provider = config.Machine
			} else if p.Command != "" {
				p.provider = hook(p.Command)
			}
		}
		c.scans, c.lives = loop.NewQueue(env, c.decideScan), loop.NewQueue(env, c.decideLife)
		c.lives.MaxBackOff = firstBackOff
		c.writes = loop.NewQueue(env, c.decideWrite)
		c.writes.Add(struct{}{})
		c.watch()
	}
}

func (c *controller) changed() {
	if c.changedAt.IsZero() {
		c.changedAt = c.env.Now()
		c.scans.Add(struct{}{})
	}
}

func (c *controller) watch() {
	everywhere := client.Scope{}
	loop.Watch(c.env, client.Scope{Namespace: ledgerKey.Namespace, Name: ledgerKey.Name}, func(old, ledger *corev1.ConfigMap) {
		if c.changed(); old == nil || ledger == nil {
			c.writes.Add(struct{}{})
			c.scans.Add(struct{}{})
		}
		for _, name := range slices.Sorted(maps.Keys(cmp.Or(ledger, old).Data)) {
			if old == nil || ledger != nil && old.Data[name] != ledger.Data[name] {
				c.lives.Add(name)
			}
		}
	})
	loop.Watch(c.env, everywhere, func(old, node *corev1.Node) {
		if old == nil || node == nil || podstate.NodeReady(old) != podstate.NodeReady(node) || !maps.Equal(old.Labels, node.Labels) ||
			!maps.Equal(old.Annotations, node.Annotations) || old.Spec.String() != node.Spec.String() ||
			!object.Equal(old.Status.Allocatable, node.Status.Allocatable) {
			c.changed()
			c.lives.Add(loop.Latest(old, node).Name)
		}
	})
	loop.Watch(c.env, everywhere, func(old, pod *corev1.Pod) {
		if c.changed(); pod == nil {
			delete(c.news, old.UID)
		}
		if node := loop.Latest(old, pod).Spec.NodeName; node != "" {
			c.lives.Add(node)
		}
	})
	for _, resource := range []object.Resource{
		corev1.Resource("namespaces"), corev1.Resource("persistentvolumeclaims"), corev1.Resource("persistentvolumes"),
		appsv1.Resource("daemonsets"), policyv1.Resource("poddisruptionbudgets"),
		storagev1.Resource("csidrivers"), storagev1.Resource("csinodes"), storagev1.Resource("csistoragecapacities"),
		storagev1.Resource("storageclasses"), storagev1.Resource("volumeattachments"),
		resourcev1.Resource("deviceclasses"), resourcev1.Resource("resourceclaims"), resourcev1.Resource("resourceslices"),
	} {
		c.env.Watch(resource, everywhere, func(_, _ object.Object) { c.changed() })
	}
}

// reviewBy asks for a scan at a time to come.
func (c *controller) reviewBy(t time.Time) {
	if t.After(c.env.Now()) && (c.reviewAt.IsZero() || t.Before(c.reviewAt)) {
		c.reviewAt = t
	}
}

func (c *controller) decideScan(struct{}) loop.Plan {
	now, wait := c.env.Now(), loop.Plan{WakeAt: c.reviewAt}
	if !c.changedAt.IsZero() {
		wait = wait.WakeBy(slices.MaxFunc([]time.Time{c.changedAt.Add(gather), c.scannedAt.Add(scanInterval)}, time.Time.Compare))
	}
	if wait.WakeAt.IsZero() || now.Before(wait.WakeAt) {
		return wait
	}
	if c.ledger() == nil {
		return loop.Plan{}
	}
	c.scannedAt, c.changedAt, c.reviewAt = now, time.Time{}, time.Time{}
	s := c.newScan()
	s.grow()
	s.shrink()
	for _, p := range c.pools {
		c.reviewBy(p.retryAt)
		if line := s.describe(p); line != s.lines[poolPrefix+p.Name] {
			c.note(poolPrefix+p.Name, line)
		}
	}
	return loop.Do(s.events...).WakeBy(c.reviewAt)
}

func (s *scan) describe(p *pool) string {
	line := fmt.Sprintf("%d nodes, of %d to %d", s.size(p), p.Count, p.Max)
	if s.now.Before(p.retryAt) {
		line += fmt.Sprintf("; backed off until %s: %v", p.retryAt.UTC().Format(time.RFC3339), p.failure)
	}
	for _, m := range s.members {
		if why := s.kept[m.name]; m.pool == p && why != "" && len(line) < longestReport {
			line += "\n" + m.name + ": " + why
		}
	}
	return line
}

// longestReport is where the reasons for keeping the nodes of a pool are cut off.
const longestReport = 4000

// fail leaves a pool alone for a time. Nodes that fail together count once.
func (c *controller) fail(p *pool, err error) {
	if now := c.env.Now(); !now.Before(p.retryAt) {
		p.backOff = min(max(2*p.backOff, firstBackOff), longestBackOff)
		p.retryAt, p.failure = now.Add(p.backOff), err
		c.env.Log.Warn("cannot add a node", "pool", p.Name, "error", err)
	}
	if ledger := c.ledger(); ledger != nil {
		c.env.Record(loop.Warning(ledger, "FailedToScaleUpGroup", "Scale-up failed for group %s: %v", p.Name, err))
	}
	c.changed()
}
