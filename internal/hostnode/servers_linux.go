package hostnode

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"strconv"
	"sync"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/join"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/builtin"
	"github.com/proa-project/proa/internal/object"
)

// learnServers tells a node's credential of each server that default/kubernetes leads to.
func learnServers(credential *join.Credential, path string) loop.Component {
	return func(env *loop.Env) {
		queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
			slice := client.Get[*discoveryv1.EndpointSlice](env, key)
			if slice == nil || len(slice.Ports) == 0 || slice.Ports[0].Port == nil {
				return loop.Plan{}
			}
			var servers []string
			for _, endpoint := range slice.Endpoints {
				servers = append(servers, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*slice.Ports[0].Port))))
			}
			return loop.Do(loop.Effect(func(context.Context) error { return credential.Learn(path, servers) }))
		})
		key := builtin.APIKey
		loop.Watch(env, client.Scope{Namespace: key.Namespace, Name: key.Name}, func(_, _ *discoveryv1.EndpointSlice) { queue.Add(key) })
	}
}

// startAmongPeers runs the node of one of several servers. It is a client like any other
// machine's, so that it goes on through another server while this one cannot reach etcd.
func (h *Host) startAmongPeers(ctx context.Context, dir *datadir.Dir, n *Node, place placement) error {
	c, o := h.cluster, h.options
	if found, _ := c.API.Reader().Get(corev1.Resource("nodes"), object.Key{Name: dir.NodeName}).(*corev1.Node); found != nil && podstate.NodeReady(found) && !dir.Started() {
		return fmt.Errorf("the cluster has a Ready node named %s already: choose another --node-name, or if it was this machine, wait a minute for it to be missed", dir.NodeName)
	}
	if err := c.AdmitNodes(ctx, o.Overlay, true, RangeTaken); err != nil {
		return err
	}
	earlier, err := join.Load(dir.Path(datadir.Credential))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	record, err := h.certify(dir.NodeName, netip.AddrPortFrom(o.Address, o.Port))
	if record.Others = earlier.Others; err != nil {
		return err
	}
	r, err := startRemote(ctx, dir, record, n, place, 1, c.Log)
	if err != nil {
		return err
	}
	h.opened, h.stopSpokes = r.machine, sync.OnceFunc(func() { _ = r.running.Close() }) // nothing there has anything to save
	return nil
}

// certify returns the credential of a node that this server starts.
func (h *Host) certify(node string, server netip.AddrPort) (join.Record, error) {
	authority := h.cluster.Authority
	pair, err := authority.IssueClient(auth.Node(node).Name, "system:nodes")
	return join.Record{
		Server: "https://" + server.String(), Node: node,
		Authority: string(authority.Certificate), Certificate: string(pair.Certificate), Key: string(pair.Key),
	}, err
}
