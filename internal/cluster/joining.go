package cluster

import (
	"context"
	"encoding/json"
	"net/netip"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/noderanges"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/internal/storage"
)

// The ConfigMap of kube-system that holds the NodeTerms, and its key.
const (
	NodeTermsName = "proa-nodes"
	NodeTermsKey  = "terms"
)

// NodeTerms is what a node in another process must know of its cluster.
type NodeTerms struct {
	Plan    addressing.Plan `json:"plan"`
	Disable []string        `json:"disable,omitempty"`
	// Joinable is false if all the nodes are on the control plane's machine.
	Joinable bool   `json:"joinable"`
	Overlay  string `json:"overlay,omitempty"`
}

// AdmitNodes readies the cluster for nodes in other processes. It gives them no range that is taken.
func (c *Cluster) AdmitNodes(ctx context.Context, overlay string, joinable bool, taken func(netip.Prefix) bool) error {
	text, err := json.Marshal(NodeTerms{Plan: c.Plan, Disable: c.Disable, Joinable: joinable, Overlay: overlay})
	if err != nil {
		return err
	}
	terms := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: NodeTermsName}, Data: map[string]string{NodeTermsKey: string(text)},
	}
	write := client.Create(terms)
	if c.API.Reader().Get(corev1.Resource("configmaps"), object.KeyOf(terms)) != nil {
		write = client.Update(terms)
	}
	c.Lead("node-ipam-controller", auth.Controller("node-controller"), "kube-controller-manager",
		noderanges.Component(noderanges.Config{Pods: c.Plan.Pods, Taken: taken, Exempt: simulator.Simulated}))
	return c.tidy(ctx, []client.Write{write})
}

// RetireNodes deletes the Nodes of this machine that it no longer runs, and their Pods, which have been stopped.
func (c *Cluster) RetireNodes(ctx context.Context, names ...string) error {
	for _, name := range names {
		node := c.API.Reader().Get(corev1.Resource("nodes"), object.Key{Name: name})
		if node == nil {
			continue
		}
		c.Log.Warn("deleting a node that the last start had, and its Pods", "node", name)
		for _, volume := range c.API.Reader().List(corev1.Resource("persistentvolumes"), storage.VolumesOn(name)) {
			c.Log.Warn("a volume is out of reach until a start has its node again, as with the earlier --nodes", "volume", volume.GetName(), "node", name)
		}
		writes := []client.Write{client.Delete(node)}
		for _, pod := range c.API.Reader().List(corev1.Resource("pods"), client.Scope{Node: name}.Query()) {
			writes = append(writes, client.DeleteWith(pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}))
		}
		if err := c.tidy(ctx, writes); err != nil {
			return err
		}
	}
	return nil
}
