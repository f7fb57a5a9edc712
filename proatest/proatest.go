// Package proatest runs a whole Kubernetes cluster inside a test: the API, the controllers,
// the scheduler and simulated nodes, on a clock that the test can move.
//
// A method that cannot do its work fails the test. Those that change the cluster return
// once it has settled. So neither they nor Settle and Advance may be called by code that
// Settle waits for: a reconciler, an informer's handler, a webhook, or a function given to
// the clock's AfterFunc. Such code can use a client instead.
package proatest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"k8s.io/client-go/rest"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/controller/nodepool"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/settings"
	"github.com/proa-project/proa/internal/store"
)

// T is what a cluster needs of a test. *testing.T, *testing.B and Ginkgo's GinkgoT() have it.
type T interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Fatalf(format string, args ...any)
	Logf(format string, args ...any)
}

// Cluster shares nothing with any other, and ends with its test.
type Cluster struct {
	t       T
	time    *loop.Virtual
	parts   *cluster.Cluster
	config  *rest.Config
	outside outside
	log     logWriter
}

var admin = &auth.User{Name: "proa-admin", Groups: []string{auth.GroupMasters, auth.GroupAuthenticated}}

// New starts a cluster. Unless options say otherwise it has three Ready nodes, sim-1 to
// sim-3, and its clock is the wall's plus whatever Advance has added. If the test fails, the
// cluster's latest events are printed.
func New(t T, options ...Option) *Cluster {
	t.Helper()
	chosen := choices{seed: 1}
	for _, option := range options {
		option(&chosen)
	}
	c := &Cluster{t: t, log: logWriter{t: t}}
	c.check("starting", c.start(chosen))
	return c
}

func (c *Cluster) start(chosen choices) error {
	flags, err := settings.Parse(chosen.flags)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(chosen.pools, func(p nodepool.Pool) bool { return p.Real }) {
		return errors.New("a pool of real nodes needs proa.Start")
	}
	if err := nodepool.Check(chosen.pools, chosen.groups()); err != nil {
		return err
	}
	authority, err := auth.NewAuthority()
	if err != nil {
		return err
	}
	credentials, err := authority.IssueClient(admin.Name, auth.GroupMasters)
	if err != nil {
		return err
	}
	log := slog.New(slog.NewTextHandler(&c.log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	start, flows := time.Now(), chosen.frozenAt == nil
	if !flows {
		start = *chosen.frozenAt
	}
	if start.Unix() <= 0 { // to much of Kubernetes, these mean that no time is set
		return fmt.Errorf("the option Frozen needs a time after 1970 began, not %v", start)
	}
	c.time = loop.NewVirtual(chosen.seed, start.Round(0), log)
	c.parts, err = cluster.Start(context.Background(), cluster.Config{
		Loop: c.time.Loop, Backend: store.Memory(), Authority: authority, Settings: flags, Log: log,
	})
	if err != nil {
		return err
	}
	c.t.Cleanup(c.close)
	c.outside.init(c.parts.API, c.time.Now)
	c.time.Outside = c.outside.await

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	c.parts.Serve(listener)
	c.config = &rest.Config{
		Host: "https://" + listener.Addr().String(), QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: authority.Certificate, CertData: credentials.Certificate, KeyData: credentials.Key},
	}
	c.parts.PublishAPI(netip.AddrPort{})
	if _, err := c.parts.KeepSimNodes(context.Background(), chosen.groups()); err != nil {
		return err
	}
	if _, err := c.parts.ScaleNodes(context.Background(), chosen.pools, nil); err != nil {
		return err
	}
	if err := c.time.Settle(); err != nil {
		return err
	}
	for _, name := range chosen.paused {
		if err := c.parts.Switch(name, false); err != nil {
			return err
		}
	}
	defer c.time.Attend(flows)
	return c.time.Settle()
}

func (c *Cluster) check(doing string, err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("proatest: %s: %v", doing, err)
	}
}

func (c *Cluster) close() {
	defer c.log.close()
	if c.t.Failed() {
		c.t.Logf("proatest: the cluster's latest events, as of %s:\n%s", c.time.Now().Format(time.RFC3339), c.latestEvents())
	}
	c.check("stopping", c.parts.Close())
}

// RESTConfig returns an administrator's configuration for client-go, without a rate limit. The
// cluster reacts to what such a client writes without being asked; Settle waits for that.
func (c *Cluster) RESTConfig() *rest.Config { return rest.CopyConfig(c.config) }

// Settle returns once nothing more can happen without time passing. That includes the work
// of controllers that use [NewQueue] and [Cluster.NewInformer], but not the retry of a failed
// reconcile, which comes after a delay. The test fails if they stay busy for a minute.
func (c *Cluster) Settle() {
	c.t.Helper()
	c.check("settling", c.advanceAfter(func() {}, 0))
}

// Advance moves the clock on by d. It stops to settle at each timer on the way, so all
// happens in the order and at the times that it would in a real wait.
func (c *Cluster) Advance(d time.Duration) {
	c.t.Helper()
	if d < 0 {
		c.t.Fatalf("proatest: cannot advance by %v: time does not go back", d)
	}
	c.check("advancing", c.advanceAfter(func() {}, d))
}

func (c *Cluster) advanceAfter(first func(), d time.Duration) error {
	return c.time.AdvanceAfter(func() {
		c.outside.waited = 0
		first()
	}, d)
}

// change runs fn while no component does, so that a seed gives one history, and then settles.
func (c *Cluster) change(doing string, fn func() error) {
	c.t.Helper()
	var err error
	settled := c.advanceAfter(func() { err = fn() }, 0)
	c.check(doing, err)
	c.check("settling", settled)
}

// Pause stops a controller until Resume. It takes upstream's names, such as
// "replicaset-controller", and "scheduler".
func (c *Cluster) Pause(controller string) {
	c.t.Helper()
	c.change("pausing", func() error { return c.parts.Switch(controller, false) })
}

// Resume starts a paused controller afresh, with no memory of what it did before.
func (c *Cluster) Resume(controller string) {
	c.t.Helper()
	c.change("resuming", func() error { return c.parts.Switch(controller, true) })
}
