// Package election lets one of several servers hold a Lease. It reads and writes the Lease as
// client-go does, so upstream's components can stand for the same one.
package election

import (
	"fmt"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// DefaultDuration is upstream's.
const DefaultDuration = 15 * time.Second

// Config describes one server's standing for one Lease.
type Config struct {
	Lease object.Key
	// Server names it, the same at every start. No two processes have it at once.
	Server   string
	Duration time.Duration
	// Changed is told the holder's name when a term begins, and "" when it ends.
	Changed func(holder string)
}

// At the default duration these are upstream's 2 and 10 seconds.
func renewEvery(duration time.Duration) time.Duration  { return duration * 2 / 15 }
func giveUpAfter(duration time.Duration) time.Duration { return duration * 2 / 3 }

type candidate struct {
	Config
	env       *loop.Env
	deadlines *loop.Queue[struct{}]

	// holder is the name for the present or the next term. None is used for two.
	holder  string
	leading bool
	// former names an earlier term of this server's, which need not be waited out.
	former string
	// sightedAt is when the Lease last changed, by this clock: the holder's may be wrong.
	sightedAt time.Time
	// renewedAt is when the last renewal that succeeded was sent.
	renewedAt time.Time
}

// Component stands for the Lease.
func Component(config Config) loop.Component {
	return func(env *loop.Env) {
		c := &candidate{Config: config, env: env}
		c.stepDown()
		queue := loop.NewQueue(env, c.decide)
		queue.MaxBackOff = renewEvery(c.Duration) / 2
		// Apart, since a renewal may hang.
		c.deadlines = loop.NewQueue(env, c.watchDeadline)
		loop.Watch(env, client.Scope{Namespace: c.Lease.Namespace, Name: c.Lease.Name}, func(_, lease *coordinationv1.Lease) {
			if c.sightedAt.IsZero() && strings.HasPrefix(holderOf(lease), c.Server+"_") {
				c.former = holderOf(lease)
			}
			c.sightedAt = env.Now()
			queue.Add(struct{}{})
		})
		queue.Add(struct{}{})
	}
}

func holderOf(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func (c *candidate) stepDown() {
	c.former, c.holder, c.leading = c.holder, fmt.Sprintf("%s_%016x", c.Server, c.env.Rand.Uint64()), false
	c.Changed("")
}

func (c *candidate) watchDeadline(struct{}) loop.Plan {
	if deadline := c.renewedAt.Add(giveUpAfter(c.Duration)); c.leading && c.env.Now().Before(deadline) {
		return loop.Plan{WakeAt: deadline}
	}
	if c.leading {
		c.env.Log.Warn("cannot renew the Lease, and so no longer leading", "lease", c.Lease.Name)
		c.stepDown()
	}
	return loop.Plan{}
}

func (c *candidate) decide(struct{}) loop.Plan {
	lease, now := client.Get[*coordinationv1.Lease](c.env, c.Lease), c.env.Now()
	held := holderOf(lease)
	if c.leading && held != c.holder {
		c.env.Log.Warn("another has taken the Lease", "lease", c.Lease.Name, "holder", held)
		c.stepDown()
	}
	var due time.Time
	switch {
	case c.leading:
		due = c.renewedAt.Add(renewEvery(c.Duration))
	case held != "" && held != c.holder && held != c.former:
		due = c.sightedAt.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
	}
	if now.Before(due) {
		return loop.Plan{WakeAt: due}
	}
	holder := c.holder
	return loop.Do(loop.Write(hold(lease, metav1.ObjectMeta{Namespace: c.Lease.Namespace, Name: c.Lease.Name}, holder, c.Duration, now)).Done(func(result client.Result) {
		if result.Err != nil || holder != c.holder {
			return
		}
		// The Lease came after every write of the last leader, so the view has them all.
		if c.renewedAt = now; !c.leading {
			c.leading = true
			c.env.Log.Info("leading", "lease", c.Lease.Name)
			c.Changed(holder)
			c.deadlines.Add(struct{}{})
		}
	})).WakeBy(now.Add(renewEvery(c.Duration)))
}

// hold returns the write that takes or renews a Lease, which is made with meta if it is nil.
func hold(lease *coordinationv1.Lease, meta metav1.ObjectMeta, holder string, duration time.Duration, now time.Time) client.Write {
	next, write, transitions := &coordinationv1.Lease{ObjectMeta: meta}, client.Create, int32(0)
	if lease != nil {
		next, write, transitions = object.Shallow(lease), client.Update, ptr.Deref(lease.Spec.LeaseTransitions, 0)+1
	}
	spec, at := &next.Spec, new(metav1.NewMicroTime(now))
	if holderOf(lease) != holder {
		spec.HolderIdentity, spec.AcquireTime, spec.LeaseTransitions = &holder, at, &transitions
	}
	spec.RenewTime, spec.LeaseDurationSeconds = at, new(int32(duration/time.Second))
	return write(next)
}

// Resign returns the writes by which a server that has stopped its components saves the others
// from waiting for its Leases to run out.
func Resign(cluster object.Reader, server string) (writes []client.Write) {
	for _, obj := range cluster.List(client.ResourceOf[*coordinationv1.Lease](), object.Query{Namespace: metav1.NamespaceSystem}) {
		switch lease := obj.(*coordinationv1.Lease); {
		case lease.Name == presenceName(server):
			writes = append(writes, client.Delete(lease))
		case strings.HasPrefix(holderOf(lease), server+"_"):
			vacant := object.Shallow(lease)
			vacant.Spec.HolderIdentity = nil
			writes = append(writes, client.Update(vacant))
		}
	}
	return writes
}
