// Package cluster puts the parts of a cluster together: the API, its server, the
// controllers, the scheduler and nodes. It is the same on the real and the virtual clock.
package cluster

import (
	"cmp"
	"context"
	"crypto"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/aggregate"
	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/audit"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/authn"
	"github.com/proa-project/proa/internal/backup"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/client/local"
	"github.com/proa-project/proa/internal/controller"
	"github.com/proa-project/proa/internal/controller/claimrepair"
	"github.com/proa-project/proa/internal/controller/selfdescription"
	"github.com/proa-project/proa/internal/encryption"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/metrics"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
	"github.com/proa-project/proa/internal/nodeapi"
	"github.com/proa-project/proa/internal/scheduler"
	"github.com/proa-project/proa/internal/server"
	"github.com/proa-project/proa/internal/settings"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/internal/store"
)

// DefaultEventTTL is upstream's.
const DefaultEventTTL = time.Hour

// The parts that can be disabled.
const (
	Controllers = "controllers"
	Scheduler   = "scheduler"
	DNS         = "dns"
	Proxy       = "proxy"
	Policy      = "network-policy"
	Balancer    = "load-balancer"
	Router      = "router"
	Storage     = "local-storage"
	Snapshots   = "snapshots"
	Metrics     = "metrics"
	Vertical    = "vertical-autoscaler"
)

// Parts lists them.
var Parts = []string{Controllers, Scheduler, DNS, Proxy, Policy, Balancer, Router, Storage, Snapshots, Metrics, Vertical}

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
	Loop    *loop.Loop
	Backend store.Backend
	// Peer is nil if no other server can have the backend. Then nothing is elected.
	Peer      *Peer
	Authority *auth.Authority
	// FrontProxy vouches for the server to aggregated ones. Nil has one generated.
	FrontProxy *auth.Authority
	// TokenKey signs ServiceAccount tokens. Nil has one generated.
	TokenKey crypto.Signer
	// Certificate, if set, is served in place of one from Authority.
	Certificate *tls.Certificate
	// Plan is addressing.Default() if it has no Services, and otherwise gets what it lacks from that.
	Plan     addressing.Plan
	Exposure Exposure
	// Hosts are more names and addresses for the serving certificate.
	Hosts    []string
	Settings settings.Settings
	// Controllers chooses among them, as upstream's flag of that name does.
	Controllers []string
	// EventTTL is how long an Event outlives its last write. Zero means DefaultEventTTL.
	EventTTL time.Duration
	// NodeSettings, if set, are those of every node in this process.
	NodeSettings *kubeletconfig.Settings
	Disable      []string
	Log          *slog.Logger
	// Charter, if set, returns what a snapshot needs besides the objects.
	Charter func() backup.Charter
	// Unserved is the API's. Serve must then not be called.
	Unserved bool
	// Trespass, if set, hears of each read that a component makes outside its subscriptions.
	Trespass func(error)
}

// Cluster is a running control plane, with the nodes that were added to it.
type Cluster struct {
	Config
	API       *api.API
	Simulator *simulator.Simulator

	controllers []controller.Controller
	server      *server.Server
	aggregator  *aggregate.Aggregator
	usage       *metrics.Collector
	auditor     *audit.Auditor
	encrypted   *encryption.Backend
	// nodes maps a node's name to its agent's http.Handler.
	nodes  sync.Map
	caller *nodeapi.Caller
	// offices maps a Lease's name to its *office.
	offices sync.Map
	// savedAt is when a scheduled snapshot was last saved, in Unix seconds.
	savedAt atomic.Int64
}

// Start starts a control plane that listens nowhere and has no nodes.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	if len(config.Plan.Services) == 0 {
		config.Plan = addressing.Default()
	}
	config.Plan = config.Plan.Over(addressing.Default())
	c := &Cluster{Config: config, caller: nodeapi.NewCaller(config.Authority, config.Log)}
	if err := c.open(ctx); err != nil {
		config.Loop.Close()
		return nil, err
	}
	if err := c.start(ctx); err != nil {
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
		Backend: c.encrypted, Now: c.Loop.Now, Hold: c.Loop.Hold, Random: c.Loop, ServiceRanges: c.Plan.Services,
		Simulated: []netip.Prefix{simulator.NodeRange, simulator.PodRange}, Settings: c.Settings, AddOn: c.addOnAdmission(), Unserved: c.Unserved,
		Authentication: authn.Config{Authority: c.Authority, FrontProxy: c.FrontProxy, TokenKey: c.TokenKey, Log: c.Log},
	})
	return err
}

func (c *Cluster) start(ctx context.Context) (err error) {
	if c.auditor, err = audit.Open(c.Settings.Audit, c.encrypted.Protects, c.Log); err != nil {
		return err
	}
	if c.aggregator = aggregate.New(c.API.Dialer, c.FrontProxy); c.Enabled(Metrics) {
		c.usage = &metrics.Collector{Clock: c.Loop, Node: c.nodeHandler, Log: c.Log}
	}
	c.server, err = server.New(server.Config{
		API: c.API, Aggregator: c.aggregator, Usage: c.usage, Authority: c.Authority, Node: c.nodeHandler, Now: c.Loop.Now, Log: c.Log,
		Certificate: c.Certificate, Auditor: c.auditor, Overload: c.Settings.Overload, Snapshot: c.snapshot, Meters: c.meters(),
		StoreTrouble: c.storeTrouble,
		Hosts: append([]string{
			"localhost", "127.0.0.1", "::1", c.Plan.API().String(),
			"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + c.Plan.Domain,
		}, c.Hosts...),
	})
	if err != nil {
		return err
	}

	// Field managers keep upstream's names, which users' tools look for.
	own := append(controller.OfTheServer(selfdescription.Facts{
		ClientCA: c.API.Authenticator.ClientCAs(), FrontProxyCA: c.FrontProxy.Certificate, ServiceRanges: c.Plan.Services,
		Controllers: c.Enabled(Controllers), Scheduler: c.Enabled(Scheduler),
	}, cmp.Or(c.EventTTL, DefaultEventTTL)), controller.Controller{Name: "apiservice-availability", Component: c.aggregator.Availability},
		controller.Controller{Name: "service-claim-repair", Component: claimrepair.Component(c.API.RepairClaims)})
	for _, each := range own {
		c.Lead(each.Name, auth.Server, "kube-apiserver", each.Component)
	}
	c.Simulator = &simulator.Simulator{Clock: c.Loop, Agents: simulatedAgents{c}}
	c.lead(serverLease, duty{"simulator", auth.Controller("simulator"), "proa-simulator", c.Simulator.Run, c.Simulator.Unplug})
	c.Lead("simulated-demand", auth.Controller("simulator"), "proa-simulator", c.Simulator.RunDemand)
	if c.Enabled(Scheduler) {
		c.lead(schedulerLease, duty{name: schedulerName, user: &auth.User{Name: "system:kube-scheduler"}, manager: "kube-scheduler", component: scheduler.Run})
	}
	c.runNetworkParts()
	c.runVertical()
	if err := c.runStorageParts(ctx); err != nil || !c.Enabled(Controllers) {
		return err
	}
	c.controllers, err = controller.Choose(controller.All(controller.Config{
		Authority: c.Authority, Authenticator: c.API.Authenticator, Scaling: c.scaling,
		Beating: func(node *corev1.Node) bool { return c.Loop.Jumps() && simulator.Powered(node) },
	}), c.Controllers)
	for _, each := range c.controllers {
		c.lead(controllersLease, duty{name: each.Name, user: each.User(), manager: "kube-controller-manager", component: each.Component})
	}
	return err
}

func (c *Cluster) storeTrouble() error {
	if troubled, is := c.Backend.(store.Troubled); is {
		return troubled.Trouble()
	}
	return nil
}

const schedulerName = "default-scheduler"

// Switch stops the scheduler or a running controller, or starts it again.
func (c *Cluster) Switch(name string, on bool) error {
	found, err := controller.Find(append([]controller.Controller{{Name: Scheduler}}, c.controllers...), name)
	if found.Name == Scheduler {
		found.Name = schedulerName
	}
	if on {
		c.Loop.Resume(found.Name)
	} else {
		c.Loop.Stop(found.Name)
	}
	return err
}

// Enabled reports whether a part is to run.
func (c *Cluster) Enabled(part string) bool { return !slices.Contains(c.Disable, part) }

// Client returns a client in this process.
func (c *Cluster) Client(user *auth.User, manager string) client.Client {
	return c.connect(user, manager)
}

func (c *Cluster) connect(user *auth.User, manager string) *local.Client {
	connected := local.New(c.API, user, manager)
	if connected.Auditor = c.auditor; c.Trespass != nil {
		connected.Confine(c.Trespass)
	}
	return connected
}

// Run starts a component of this server's own, which writes as user, and owns fields as manager.
func (c *Cluster) Run(name string, user *auth.User, manager string, component loop.Component) {
	c.Loop.Run(name, c.Client(user, manager), component)
}

// Serve starts to answer HTTPS on a listener, which Close closes.
func (c *Cluster) Serve(listener net.Listener) { c.server.Serve(listener) }

// Close stops everything in this process. It leaves containers running.
func (c *Cluster) Close() error {
	err := c.server.Close()
	c.Loop.Close()
	c.resign()
	return errors.Join(err, c.auditor.Close(), c.API.Close())
}
