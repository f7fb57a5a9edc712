package hostnode

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/runtime/cri"
	"github.com/proa-project/proa/internal/runtime/image"
	"github.com/proa-project/proa/internal/runtime/oci"
)

// heldRuntime is a runtime as a real node holds it.
type heldRuntime interface {
	runtime.Runtime
	io.Closer
	socketKeeper
	Cgroup(pod types.UID) cgroup.Group
}

// Check says, in one line, what keeps this machine from being a node. Without an endpoint that
// is one with the built-in runtime.
func Check(runtimeEndpoint string) error {
	switch {
	case runtimeEndpoint == "":
		return oci.Check()
	case os.Geteuid() != 0:
		return errors.New("real containers need root: run Proa with sudo, or use simulated nodes (--sim-nodes)")
	}
	return cri.Check(runtimeEndpoint)
}

// checkSameRuntime refuses a runtime while another may have the node's Pods, which would then run twice.
func checkSameRuntime(dir *datadir.Dir, endpoint string) error {
	switch recorded, inUse := cri.Recorded(dir.Path(datadir.CRI)); {
	case inUse && !cri.SameEndpoint(recorded, endpoint):
		return fmt.Errorf("the Pods of %s are on the runtime at %s: give that as --container-runtime-endpoint, or stop them first with `proa down`", dir.Root, recorded)
	case endpoint != "" && oci.InUse(dir.Path(datadir.Runtime)):
		return fmt.Errorf("the Pods of %s are on the built-in runtime: leave out --container-runtime-endpoint, or stop them first with `proa down`", dir.Root)
	}
	return nil
}

// openRuntime also tells the agent how to learn whether the network is ready.
func (n *Node) openRuntime(dir *datadir.Dir, place placement, agent *node.Config) (heldRuntime, error) {
	settings := enforced(n.settings, agent.Capacity)
	if endpoint := n.settings.RuntimeEndpoint; endpoint != "" {
		other, err := cri.New(cri.Config{
			Endpoint: endpoint, Dir: dir.Path(datadir.CRI), ID: dir.ID,
			PodRanges: n.network.NodeRanges(), Addressed: n.network.SetPods, Settings: settings, Log: n.cluster.Log,
		})
		agent.CheckNetwork = other.CheckNetwork
		return other, err
	}
	var links runtime.Network = n.network
	if place.cniDir != "" {
		plugins, err := openPlugins(dir, place, n.network)
		if err != nil {
			return nil, err
		}
		links, agent.CheckNetwork = plugins, plugins.Check
	}
	// The records of a runtime that was used before would be out of date when it is next used.
	if err := os.RemoveAll(dir.Path(datadir.CRI)); err != nil {
		return nil, err
	}
	images, err := image.Open(n.shared.Path(datadir.Images), n.shared.Path(datadir.Registries), "/etc/containerd/certs.d")
	if err != nil {
		return nil, err
	}
	return oci.New(oci.Config{
		Dir: dir.Path(datadir.Runtime), ID: dir.ID, HandlerDir: n.shared.Path(datadir.Handlers),
		Images: images, Network: links, Locate: n.drivers.locate, Settings: settings, Log: n.cluster.Log,
	})
}

func shutDownRuntime(ctx context.Context, dir *datadir.Dir, log *slog.Logger) error {
	if endpoint, _ := cri.Recorded(dir.Path(datadir.CRI)); endpoint != "" {
		return cri.Shutdown(ctx, cri.Config{Dir: dir.Path(datadir.CRI), ID: dir.ID, Log: log})
	}
	links, err := recordedLinks(dir)
	if err != nil {
		return err
	}
	return oci.Shutdown(ctx, oci.Config{Dir: dir.Path(datadir.Runtime), ID: dir.ID, Network: links, Log: log})
}
