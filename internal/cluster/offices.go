package cluster

import (
	"cmp"
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/election"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Peer makes a cluster one of several servers that share a backend.
type Peer struct {
	// Name is its own, and the same at every start.
	Name string
	// LeaseDuration is zero for upstream's.
	LeaseDuration time.Duration
}

func (p *Peer) leaseDuration() time.Duration {
	return cmp.Or(p.LeaseDuration, election.DefaultDuration)
}

// The Leases of kube-system. Two are upstream's, so that its components can take the place of
// ours. The third is for all else that must run once.
const (
	controllersLease = "kube-controller-manager"
	schedulerLease   = "kube-scheduler"
	serverLease      = "proa-server"
)

// office is the work that goes with one Lease.
type office struct {
	mu sync.Mutex
	// term has no holder while the Lease is another's.
	term   api.Term
	duties []duty
}

type duty struct {
	name      string
	user      *auth.User
	manager   string
	component loop.Component
	// standby, if set, takes the component's place when a term ends.
	standby loop.Component
}

func (o *office) current() *api.Term {
	o.mu.Lock()
	defer o.mu.Unlock()
	return new(o.term)
}

// Lead is Run for a component of which the whole cluster has one.
func (c *Cluster) Lead(name string, user *auth.User, manager string, component loop.Component) {
	c.lead(serverLease, duty{name: name, user: user, manager: manager, component: component})
}

func (c *Cluster) lead(lease string, d duty) {
	if c.Peer == nil {
		c.Run(d.name, d.user, d.manager, d.component)
		return
	}
	o := c.office(lease)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.duties = append(o.duties, d); o.term.Holder != "" {
		c.assume(d, o.term)
	}
}

// office returns that of a Lease, for which the server stands from the first call on.
func (c *Cluster) office(lease string) *office {
	key := object.Key{Namespace: metav1.NamespaceSystem, Name: lease}
	found, known := c.offices.LoadOrStore(lease, &office{term: api.Term{Lease: key}})
	o := found.(*office)
	if !known {
		c.Run("election/"+lease, auth.Server, "kube-apiserver", election.Component(election.Config{
			Lease: key, Server: c.Peer.Name, Duration: c.Peer.leaseDuration(), Changed: func(holder string) { c.changeTerm(o, holder) },
		}))
	}
	return o
}

func (c *Cluster) changeTerm(o *office, holder string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.term.Holder == holder {
		return
	}
	o.term.Holder = holder
	for _, d := range o.duties {
		switch {
		case holder != "":
			c.assume(d, o.term)
		case d.standby != nil:
			c.Run(d.name, d.user, d.manager, d.standby)
		default:
			c.Loop.Stop(d.name)
		}
	}
}

// assume starts a component for one term. What it decided then cannot be stored in any other.
func (c *Cluster) assume(d duty, term api.Term) {
	fenced := c.connect(d.user, d.manager)
	fenced.Term = func() *api.Term { return &term }
	c.Loop.Run(d.name, fenced, d.component)
}

// resign is for a server whose components have stopped. If it fails, the Leases run out.
func (c *Cluster) resign() {
	const patience = 2 * time.Second
	if c.Peer != nil {
		ctx, cancel := context.WithTimeout(context.Background(), patience) //nolint:forbidigo // it limits a call that leaves the process
		defer cancel()
		c.Client(auth.Server, "kube-apiserver").Write(ctx, election.Resign(c.API.Reader(), c.Peer.Name)...)
	}
}
