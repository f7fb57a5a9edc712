package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller"
	"github.com/proa-project/proa/internal/controller/nodelifecycle"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// takesPods reports whether a node is Ready, and rid of the taints that say otherwise. They
// stay if no controller runs.
func (c *Cluster) takesPods(node *corev1.Node) bool {
	return podstate.NodeReady(node) && (nodelifecycle.Settled(node) || !slices.ContainsFunc(c.controllers, keepsTaints))
}

func keepsTaints(c controller.Controller) bool { return c.Name == "node-lifecycle-controller" }

// lacksNetwork reports whether a node waits for a network plugin, which is most often installed through the API.
func lacksNetwork(n *corev1.Node) bool {
	return slices.ContainsFunc(n.Status.Conditions, func(c corev1.NodeCondition) bool { return strings.HasPrefix(c.Message, node.NetworkNotReady) })
}

// Started reports whether a node has come as far as it can by itself.
func Started(node *corev1.Node) bool { return podstate.NodeReady(node) || lacksNetwork(node) }

// AwaitReady returns once the named nodes take Pods, or wait for a network plugin. It is for the real clock.
func (c *Cluster) AwaitReady(ctx context.Context, names []string) error {
	if len(names) == 0 {
		return nil
	}
	waiting, done := sets.New(names...), make(chan struct{})
	cancel := c.API.View(kinds.Node.Resource()).Subscribe(object.Query{}, func(change store.Change) {
		if node, _ := change.New.Object().(*corev1.Node); node != nil && waiting.Has(node.Name) && (c.takesPods(node) || lacksNetwork(node)) {
			if waiting.Delete(node.Name); len(waiting) == 0 {
				close(done)
			}
		}
	})
	defer cancel()
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("waiting for the nodes to be Ready: %w", context.Cause(ctx))
	}
}

// MarkAbsent takes Ready from the real node, which an earlier start ran and this one does
// not, so that no Pod is sent to it.
func (c *Cluster) MarkAbsent(ctx context.Context, name string) error {
	node, _ := c.API.Reader().Get(kinds.Node.Resource(), object.Key{Name: name}).(*corev1.Node)
	if node == nil || !podstate.NodeReady(node) {
		return nil
	}
	node = node.DeepCopy()
	ready := podstate.NodeReadyCondition(node)
	ready.Status, ready.LastTransitionTime = corev1.ConditionUnknown, metav1.NewTime(c.Loop.Now())
	ready.Reason, ready.Message = "NodeStatusUnknown", "Proa was started without this node."
	node.ResourceVersion = "" // a controller may be changing its taints
	return c.Client(auth.Controller("node-controller"), "kube-controller-manager").Write(ctx, client.UpdateStatus(node))[0].Err
}
