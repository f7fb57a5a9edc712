package hostnode

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"os"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/image"
	"github.com/proa-project/proa/internal/runtime/oci"
)

// engine is a runtime as a real node holds it.
type engine interface {
	runtime.Runtime
	io.Closer
	KeepSocket(name string, open func() (*os.File, error)) (*os.File, error)
}

// Check says, in one line, what keeps this machine from being a node. Without an endpoint that
// is one with the built-in runtime.
func Check(runtimeEndpoint string) error { return oci.Check() }

func (n *Node) openRuntime(dir *datadir.Dir, settings runtime.Settings) (engine, error) {
	images, err := image.Open(dir.Path(datadir.Images), dir.Path("certs.d"), "/etc/containerd/certs.d")
	if err != nil {
		return nil, err
	}
	return oci.New(oci.Config{
		Dir: dir.Path(datadir.Runtime), ID: dir.ID, HandlerDir: dir.Path(datadir.Handlers),
		Images: images, Network: n.network, Settings: settings, Log: n.cluster.Log,
	})
}

func shutDownRuntime(ctx context.Context, dir *datadir.Dir, log *slog.Logger) error {
	return oci.Shutdown(ctx, oci.Config{Dir: dir.Path(datadir.Runtime), ID: dir.ID, Network: doomedNetwork{}, Log: log})
}

// doomedNetwork stands for a network that is about to be removed whole.
type doomedNetwork struct{}

func (doomedNetwork) Connect(context.Context, types.UID, string) ([]netip.Addr, error) {
	return nil, errors.New("the node is shutting down")
}

func (doomedNetwork) Disconnect(context.Context, types.UID) error { return nil }
