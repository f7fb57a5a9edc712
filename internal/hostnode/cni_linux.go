package hostnode

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/network/cni"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/oci"
)

// cniCache holds the plugins' records. pluginsLink, in it, leads to the plugins, for `down` to find them.
func cniCache(dir *datadir.Dir) string    { return filepath.Join(dir.Path(datadir.Network), "cni") }
func pluginsLink(dir *datadir.Dir) string { return filepath.Join(cniCache(dir), "bin") }

// checkSameLinks refuses to link new Pods by other means than those that may be running.
func checkSameLinks(dir *datadir.Dir, place placement) error {
	switch had, has := exists(pluginsLink(dir)), place.cniDir != ""; {
	case has && place.cri:
		return errors.New("a CRI runtime has its own CNI configuration: leave out --cni-conf-dir")
	case had == has:
		return nil
	case oci.InUse(dir.Path(datadir.Runtime)):
		return fmt.Errorf("the Pods of %s were started %s --cni-conf-dir: do the same, or stop them first with `proa down`", dir.Root, map[bool]string{true: "with", false: "without"}[had])
	}
	return os.RemoveAll(cniCache(dir))
}

func openPlugins(dir *datadir.Dir, place placement, host *network.Host) (*cni.Network, error) {
	bin, err := filepath.Abs(place.cniBinDir)
	if err := errors.Join(err, os.MkdirAll(cniCache(dir), 0o700), os.RemoveAll(pluginsLink(dir)), os.Symlink(bin, pluginsLink(dir))); err != nil {
		return nil, err
	}
	return cni.Open(cni.Config{ConfDir: place.cniDir, BinDir: bin, CacheDir: cniCache(dir), Ranges: host.NodeRanges(), Addressed: host.SetPods})
}

// recordedLinks returns what unlinks the Pods of a node that is not running.
func recordedLinks(dir *datadir.Dir) (runtime.Network, error) {
	if !exists(pluginsLink(dir)) {
		return doomedNetwork{}, nil
	}
	return cni.Open(cni.Config{BinDir: pluginsLink(dir), CacheDir: cniCache(dir)})
}

// doomedNetwork stands for a network that is about to be removed whole.
type doomedNetwork struct{}

func (doomedNetwork) Connect(context.Context, runtime.PodName, string) ([]netip.Addr, error) {
	return nil, errors.New("the node is shutting down")
}

func (doomedNetwork) Disconnect(context.Context, types.UID) error { return nil }
