// Package cluster puts the parts of a cluster together: the API, its server, the
// controllers, the scheduler and nodes. It is the same on the real and the virtual clock.
package cluster

import (
	"cmp"
	"context"
	"crypto"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/proa-project/proa/internal/audit"
	"github.com/proa-project/proa/internal/auth/authn"
	"github.com/proa-project/proa/internal/encryption"
	"github.com/proa-project/proa/internal/settings"

	"github.com/proa-project/proa/internal/aggregate"
	"github.com/proa-project/proa/internal/controller/selfdescription"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/client/local"
	"github.com/proa-project/proa/internal/controller"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/builtin"
	"github.com/proa-project/proa/internal/scheduler"
	"github.com/proa-project/proa/internal/server"
	"github.com/proa-project/proa/internal/store"
)

// The cluster's address plan.
var (
	PodRange     = netip.MustParsePrefix("10.244.0.0/16")
	ServiceRange = netip.MustParsePrefix("10.96.0.0/16")
	APIAddress   = netip.MustParseAddr("10.96.0.1")
	DNSAddress   = netip.MustParseAddr("10.96.0.10")
)

// DefaultEventTTL is upstream's.
const DefaultEventTTL = time.Hour

// Domain ends the cluster's DNS names.
const Domain = "cluster.local"

// The parts that can be disabled.
const (
	Controllers = "controllers"
	Scheduler   = "scheduler"
	DNS         = "dns"
	Proxy       = "proxy"
)

// Parts lists them.
var Parts = []string{Controllers, Scheduler, DNS, Proxy}

// CheckDisabled refuses a name that is not that of a part.
func CheckDisabled(names []string) error {
	for _, name := range names {
		if !slices.Contains(Parts, name) {
			return fmt.Errorf("cannot disable %q: choose from %s", name, strings.Join(Parts, ", "))
		}
	}
	return nil
}

// Config describes a cluster. The cluster closes Loop and Backend.
type Config struct {
	Loop      *loop.Loop
	Backend   store.Backend
	Authority *auth.Authority
	// FrontProxy vouches for the server to aggregated ones. Nil has one generated.
	FrontProxy *auth.Authority
	// TokenKey signs ServiceAccount tokens. Nil has one generated.
	TokenKey crypto.Signer
	Settings settings.Settings
	// EventTTL is how long an Event outlives its last write. Zero means DefaultEventTTL.
	EventTTL time.Duration
	Disable  []string
	Log      *slog.Logger
	// Trespass, if set, hears of each read that a component makes outside its subscriptions.
	Trespass func(error)
}

// Cluster is a running control plane, with the nodes that were added to it.
type Cluster struct {
	Config
	API *api.API

	server    *server.Server
	auditor   *audit.Auditor
	encrypted *encryption.Backend
	// nodes maps a node's name to its agent's http.Handler.
	nodes sync.Map
}

// Start starts a control plane that listens nowhere and has no nodes.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{Config: config}
	if err := c.open(ctx); err != nil {
		config.Loop.Close()
		return nil, err
	}
	if err := c.start(); err != nil {
		config.Loop.Close()
		return nil, errors.Join(err, c.auditor.Close(), c.API.Close())
	}
	return c, nil
}

// open opens the API, and closes the backend if it fails.
func (c *Cluster) open(ctx context.Context) (err error) {
	if c.FrontProxy == nil {
		if c.FrontProxy, err = auth.NewFrontProxyAuthority(); err != nil {
			return errors.Join(err, c.Backend.Close())
		}
	}
	if c.encrypted, err = encryption.Wrap(ctx, c.Backend, c.Settings.Encryption, c.Log); err != nil {
		return err
	}
	c.API, err = api.Open(ctx, api.Config{
		Backend: c.encrypted, Now: c.Loop.Now, Random: c.Loop, ServiceRange: ServiceRange,
		Simulated: []netip.Prefix{simNodeRange, simPodRange}, Settings: c.Settings,
		Authentication: authn.Config{Authority: c.Authority, FrontProxy: c.FrontProxy, TokenKey: c.TokenKey, Log: c.Log},
	})
	return err
}

func (c *Cluster) start() (err error) {
	if c.auditor, err = audit.Open(c.Settings.Audit, c.encrypted.Protects, c.Log); err != nil {
		return err
	}
	aggregator := aggregate.New(c.API.Dialer, c.FrontProxy)
	c.server, err = server.New(server.Config{
		API: c.API, Aggregator: aggregator, Authority: c.Authority, Node: c.nodeHandler, Now: c.Loop.Now, Log: c.Log,
		Auditor: c.auditor, Overload: c.Settings.Overload,
		Hosts: []string{
			"localhost", "127.0.0.1", "::1", APIAddress.String(),
			"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + Domain,
		},
	})
	if err != nil {
		return err
	}

	// Field managers keep upstream's names, which users' tools look for.
	own := append(controller.OfTheServer(selfdescription.Facts{
		ClientCA: c.API.Authenticator.ClientCAs(), FrontProxyCA: c.FrontProxy.Certificate, ServiceRange: ServiceRange,
		Controllers: c.Enabled(Controllers), Scheduler: c.Enabled(Scheduler),
	}, cmp.Or(c.EventTTL, DefaultEventTTL)), controller.Controller{Name: "apiservice-availability", Component: aggregator.Availability})
	for _, each := range own {
		c.Run(each.Name, auth.Server, "kube-apiserver", each.Component)
	}
	if c.Enabled(Controllers) {
		for _, each := range controller.All(controller.Config{Authority: c.Authority, Authenticator: c.API.Authenticator}) {
			c.Run(each.Name, each.User(), "kube-controller-manager", each.Component)
		}
	}
	if c.Enabled(Scheduler) {
		c.Run("default-scheduler", &auth.User{Name: "system:kube-scheduler"}, "kube-scheduler", scheduler.Run)
	}
	return nil
}

// Enabled reports whether a part is to run.
func (c *Cluster) Enabled(part string) bool { return !slices.Contains(c.Disable, part) }

// Client returns a client in this process.
func (c *Cluster) Client(user *auth.User, manager string) client.Client {
	connected := local.New(c.API, user, manager)
	if c.Trespass != nil {
		connected.Confine(c.Trespass)
	}
	return connected
}

// Run starts a component that writes as user, and owns fields as manager.
func (c *Cluster) Run(name string, user *auth.User, manager string, component loop.Component) {
	c.Loop.Run(name, c.Client(user, manager), component)
}

// Serve starts to answer HTTPS on a listener, which Close closes.
func (c *Cluster) Serve(listener net.Listener) { c.server.Serve(listener) }

// PublishAPI keeps the Service default/kubernetes, leading to where Pods reach the API. That
// is the zero value if they cannot.
func (c *Cluster) PublishAPI(endpoint netip.AddrPort) {
	c.Run("kubernetes-service", auth.Server, "kube-apiserver", builtin.Component(builtin.API(APIAddress, endpoint)))
}

func (c *Cluster) nodeHandler(name string) http.Handler {
	found, _ := c.nodes.Load(name)
	handler, _ := found.(http.Handler)
	return handler
}

// Close stops everything in this process. It leaves containers running.
func (c *Cluster) Close() error {
	err := c.server.Close()
	c.Loop.Close()
	return errors.Join(err, c.auditor.Close(), c.API.Close())
}
