package simulation

import (
	"context"
	"crypto"
	"crypto/tls"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/network/addressing"
)

// The ranges are small, so that Services contend for addresses.
var (
	serviceRange  = netip.MustParsePrefix("10.96.0.0/28")
	balancerRange = netip.MustParsePrefix("198.51.100.0/31")
)

// leaseDuration is longer than the default, whose renewals would be most of a run.
const leaseDuration = 45 * time.Second

type keys struct {
	authority   *auth.Authority
	certificate tls.Certificate
	token       crypto.Signer
}

// One set of keys serves all clusters, so that they never tell two histories apart.
var sharedKeys = sync.OnceValue(func() *keys {
	authority := must(auth.NewAuthority())
	token, _, err := auth.NewKey()
	return &keys{authority, must(authority.IssueServer("localhost")), must(token, err)}
})

// server is a machine of the control plane.
type server struct {
	*run
	name string
	// lag is how far behind the log its mirror may be.
	lag time.Duration
	// cluster and backend are nil while it is down.
	cluster *cluster.Cluster
	backend *connection
}

func (s *server) start() {
	if s.cluster != nil || s.failure != nil {
		return
	}
	s.tell("%s starts", s.name)
	keys, log := sharedKeys(), s.logger.With("server", s.name)
	s.backend = &connection{server: s}
	config := cluster.Config{
		Loop: s.clock.Guest(log), Backend: s.backend, Log: log,
		Authority: keys.authority, FrontProxy: keys.authority, Certificate: &keys.certificate, TokenKey: keys.token,
		Plan:     addressing.Plan{Services: []netip.Prefix{serviceRange}, Balancers: []netip.Prefix{balancerRange}},
		Trespass: func(err error) { s.fail("subscriptions", "%v", err) },
	}
	if len(s.servers) > 1 {
		config.Peer = &cluster.Peer{Name: s.name, LeaseDuration: leaseDuration}
	}
	var err error
	if s.cluster, err = cluster.Start(withAuthor(context.Background(), &author{starting: true}), config); err != nil {
		s.fail("starts", "%s: %v", s.name, err)
		return
	}
	s.cluster.Loop.SetFaults(s.weather.components)
	s.backend.exposed = true
}

func (s *server) stop() {
	if s.cluster == nil {
		return
	}
	s.tell("%s stops", s.name)
	s.backend.doomed = false
	// Without its backend it may be unable to give up its Leases.
	if err := s.cluster.Close(); err != nil && !s.backend.cut && s.weather == (weather{}) {
		s.fail("stops", "%s: %v", s.name, err)
	}
	s.cluster, s.backend = nil, nil
}

// restart has the server down for a while.
func (s *server) restart() {
	s.stop()
	s.clock.AfterFunc(s.upTo(pick(s.run, time.Second, 2*leaseDuration)), s.start)
}

// crash may come in the middle of a write. What the server still does in memory reaches nobody.
func (c *connection) crash() {
	c.tell("%s crashes", c.name)
	c.saw("server crashed")
	c.cut, c.doomed, c.exposed = true, false, false
	c.clock.AfterFunc(0, func() {
		if c.backend == c {
			c.restart()
		}
	})
}

func (r *run) running() []*server {
	return where(r.servers, func(s *server) bool { return s.cluster != nil && s.backend.exposed })
}

// runs reports whether any machine has a container of a Pod running.
func (r *run) runs(pod *corev1.Pod) bool {
	for _, s := range r.running() {
		if machine := s.cluster.Simulator.Runtime(pod.Spec.NodeName); machine != nil {
			if len(must(machine.PodUsage(context.Background(), pod.UID, false)).Containers) > 0 {
				return true
			}
		}
	}
	return false
}
