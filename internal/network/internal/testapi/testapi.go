// Package testapi gives the network's tests a real API on the virtual clock, with no
// controllers, that settles after each step.
package testapi

import (
	"log/slog"
	"testing"
	"time"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/client/local" //nolint:depguard // only tests import this package
	"github.com/proa-project/proa/internal/cluster"      //nolint:depguard // only tests import this package
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store" //nolint:depguard // only tests import this package
)

// API is a control plane that lasts as long as its test.
type API struct {
	client.Reader
	Clock *loop.Virtual

	t       testing.TB
	cluster *cluster.Cluster
	admin   client.Client
}

// Start starts one.
func Start(t testing.TB) *API {
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	a := &API{t: t, Clock: loop.NewVirtual(1, time.Unix(1e9, 0), log)}
	authority, err := auth.NewAuthority()
	a.check(err)
	a.cluster, err = cluster.Start(t.Context(), cluster.Config{
		Loop: a.Clock.Loop, Backend: store.Memory(), Authority: authority, Log: log,
		Disable: []string{cluster.Controllers, cluster.Scheduler}, Trespass: func(err error) { t.Error(err) },
	})
	a.check(err)
	t.Cleanup(func() { a.check(a.cluster.Close()) })
	a.admin = local.New(a.cluster.API, &auth.User{Name: "admin", Groups: []string{auth.GroupMasters}}, "test")
	a.Reader = a.admin
	return a
}

// Run starts a component.
func (a *API) Run(name string, component loop.Component) {
	a.t.Helper()
	a.cluster.Run(name, auth.Server, name, component)
	a.check(a.Clock.Settle())
}

// Write makes a write that must succeed.
func (a *API) Write(w client.Write) object.Object {
	a.t.Helper()
	result := a.admin.Write(a.t.Context(), w)[0]
	a.check(result.Err)
	a.check(a.Clock.Settle())
	return result.Object
}

func (a *API) check(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}
