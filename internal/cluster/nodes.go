package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/node/endpoint"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/simulator"
)

// AddNode starts a node's agent in this process.
func (c *Cluster) AddNode(config node.Config) { c.addNode(config, nil) }

func (c *Cluster) addNode(config node.Config, term func() *api.Term) {
	connected := c.connect(auth.Node(config.Name), "kubelet")
	config.Settings, connected.Term = cmp.Or(config.Settings, c.NodeSettings), term
	c.nodes.Store(config.Name, RunAgent(c.Loop, connected, c.Plan, config))
}

// simulatedAgents write only while their server has the simulator.
type simulatedAgents struct{ *Cluster }

func (s simulatedAgents) AddNode(config node.Config) {
	var term func() *api.Term
	if s.Peer != nil {
		term = s.office(serverLease).current
	}
	s.addNode(config, term)
}

// RunAgent starts a node's agent, and returns what answers for its logs, streams and statistics.
func RunAgent(on *loop.Loop, connected client.Client, plan addressing.Plan, config node.Config) http.Handler {
	config.DNS.Server, config.DNS.Domain = plan.DNS(), plan.Domain
	on.Run("node/"+config.Name, connected, node.Agent(config))
	return &endpoint.Handler{
		Node: config.Name, Cluster: connected, Runtime: config.Runtime, Volumes: config.Volumes.Usage, Disks: config.Disks,
		Now: on.Now, Simulated: config.Script != nil,
	}
}

// nodeHandler returns nil for a node that cannot be reached.
func (c *Cluster) nodeHandler(name string) http.Handler {
	if own, found := c.nodes.Load(name); found {
		return own.(http.Handler)
	}
	if other, found := c.API.Reader().Get(kinds.Node.Resource(), object.Key{Name: name}).(*corev1.Node); found && !simulator.Simulated(other) {
		return c.caller.To(other)
	}
	return nil
}

// StopNode ends a node's agent, as a crash would.
func (c *Cluster) StopNode(name string) {
	c.nodes.Delete(name)
	c.Loop.Stop("node/" + name)
}

// KeepSimNodes makes the Nodes of some groups, and deletes those that an earlier start made
// for others. A Node that is there already stays as it is, unless its group has changed. It
// returns the names of those that are to run.
func (c *Cluster) KeepSimNodes(ctx context.Context, groups []simulator.Group) (names []string, err error) {
	wanted, err := simulator.Nodes(groups)
	if err != nil {
		return nil, err
	}
	earlier := map[string]*corev1.Node{}
	for _, obj := range c.API.Reader().List(kinds.Node.Resource(), object.Query{}) {
		if obj.GetAnnotations()[simulator.GroupAnnotation] != "" {
			earlier[obj.GetName()] = obj.(*corev1.Node)
		}
	}
	var removals, creations []client.Write
	for _, node := range wanted {
		if found := earlier[node.Name]; found != nil && found.Annotations[simulator.GroupAnnotation] == node.Annotations[simulator.GroupAnnotation] {
			delete(earlier, node.Name)
			node = found
		} else {
			creations = append(creations, client.Create(node))
		}
		if simulator.Powered(node) {
			names = append(names, node.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(earlier)) {
		removals = append(removals, client.Delete(earlier[name]))
	}
	if len(removals) > 0 {
		if err := c.tryNodes(ctx, creations, earlier); err != nil {
			return nil, fmt.Errorf("making the simulated nodes: %w", err)
		}
	}
	for _, writes := range [][]client.Write{removals, creations} {
		for _, result := range c.Client(auth.Controller("simulator"), "proa-simulator").Write(ctx, writes...) {
			if raced := c.Peer != nil && (apierrors.IsAlreadyExists(result.Err) || apierrors.IsNotFound(result.Err)); result.Err != nil && !raced {
				return nil, fmt.Errorf("making the simulated nodes: %w", result.Err)
			}
		}
	}
	return names, nil
}

// tryNodes is a dry run, so that a mistake in a group costs none of the nodes that it would replace.
func (c *Cluster) tryNodes(ctx context.Context, creations []client.Write, leaving map[string]*corev1.Node) error {
	for _, creation := range creations {
		err := c.API.Write(ctx, api.Request{
			Verb: api.Create, Kind: kinds.Node, Object: creation.Object, DryRun: true, User: auth.Controller("simulator"), Manager: "proa-simulator",
		})[0].Err
		if replaces := apierrors.IsAlreadyExists(err) && leaving[creation.Object.GetName()] != nil; err != nil && !replaces {
			return err
		}
	}
	return nil
}
