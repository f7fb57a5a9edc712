package csi

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	api "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/proa-project/proa/internal/node/plugins"
)

// remote is a CSI driver behind a socket.
type remote struct {
	plugins.Plugin
	dir   plugins.Dir
	about plugins.StorageDriver

	stages, expands, takesGroup, countsWriters bool
}

// Register is the plugins.Handler for CSI drivers.
func (m *Manager) Register(ctx context.Context, plugin plugins.Plugin) (leave func(), err error) {
	switch {
	case m.builtin[plugin.Name] != nil || len(validation.IsDNS1123Subdomain(strings.ToLower(plugin.Name))) > 0:
		return nil, fmt.Errorf("%q cannot be the name of a CSI driver", plugin.Name)
	case !slices.ContainsFunc(plugin.Versions, func(version string) bool { return strings.HasPrefix(strings.TrimPrefix(version, "v"), "1.") }):
		return nil, fmt.Errorf("none of the CSI versions %v is supported: it must be 1.x", plugin.Versions)
	}
	r := &remote{Plugin: plugin, dir: m.dir}
	if err := r.call(ctx, r.introduce); err != nil {
		return nil, err
	}
	change := func(apply func(string, *remote)) {
		m.mu.Lock()
		defer m.mu.Unlock()
		apply(plugin.Name, r)
		var all []plugins.StorageDriver
		for _, name := range m.remotes.Names() {
			serving, _ := m.remotes.Get(name)
			all = append(all, serving.about)
		}
		m.board.Post(func(offer *plugins.Offer) { offer.Storage = all })
	}
	change(m.remotes.Add)
	return func() { change(m.remotes.Remove) }, nil
}

func (r *remote) call(ctx context.Context, call func(context.Context, api.NodeClient) error) error {
	return plugins.Call(ctx, r.Socket, func(ctx context.Context, connection *grpc.ClientConn) error {
		return call(ctx, api.NewNodeClient(connection))
	})
}

func (r *remote) introduce(ctx context.Context, node api.NodeClient) error {
	info, err := node.NodeGetInfo(ctx, &api.NodeGetInfoRequest{})
	if err != nil {
		return err
	}
	if info.NodeId == "" {
		return errors.New("the driver gave no node ID")
	}
	topology := info.GetAccessibleTopology().GetSegments()
	r.about = plugins.StorageDriver{
		CSINodeDriver: storagev1.CSINodeDriver{Name: r.Name, NodeID: info.NodeId, TopologyKeys: slices.Sorted(maps.Keys(topology))}, Topology: topology,
	}
	if info.MaxVolumesPerNode > 0 {
		r.about.Allocatable = &storagev1.VolumeNodeResources{Count: new(int32(min(info.MaxVolumesPerNode, math.MaxInt32)))}
	}
	abilities, err := node.NodeGetCapabilities(ctx, &api.NodeGetCapabilitiesRequest{})
	can := func(kind api.NodeServiceCapability_RPC_Type) bool {
		return slices.ContainsFunc(abilities.GetCapabilities(), func(c *api.NodeServiceCapability) bool { return c.GetRpc().GetType() == kind })
	}
	r.stages, r.expands = can(api.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME), can(api.NodeServiceCapability_RPC_EXPAND_VOLUME)
	r.takesGroup, r.countsWriters = can(api.NodeServiceCapability_RPC_VOLUME_MOUNT_GROUP), can(api.NodeServiceCapability_RPC_SINGLE_NODE_MULTI_WRITER)
	return err
}

// seen returns the places as the driver knows them. A volume that is not staged has none for that.
func (r *remote) seen(v Identity, at Places) Places {
	if r.InPod {
		at = Places{r.dir.InPods(at.Staging), r.dir.InPods(at.Target)}
	}
	if !r.stages || v.Lifecycle == ephemeral {
		at.Staging = ""
	}
	return at
}

func (r *remote) capability(v *Volume) *api.VolumeCapability {
	mode := api.VolumeCapability_AccessMode_SINGLE_NODE_WRITER
	switch {
	case v.AccessMode == corev1.ReadWriteMany:
		mode = api.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER
	case v.AccessMode == corev1.ReadOnlyMany:
		mode = api.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
	case v.AccessMode == corev1.ReadWriteOncePod && r.countsWriters:
		mode = api.VolumeCapability_AccessMode_SINGLE_NODE_SINGLE_WRITER
	case r.countsWriters:
		mode = api.VolumeCapability_AccessMode_SINGLE_NODE_MULTI_WRITER
	}
	capability := &api.VolumeCapability{AccessMode: &api.VolumeCapability_AccessMode{Mode: mode}}
	if v.Block {
		capability.AccessType = &api.VolumeCapability_Block{Block: &api.VolumeCapability_BlockVolume{}}
		return capability
	}
	mount := &api.VolumeCapability_MountVolume{FsType: v.FSType, MountFlags: v.MountOptions}
	if v.Group != nil && r.takesGroup {
		mount.VolumeMountGroup = strconv.FormatInt(*v.Group, 10)
	}
	capability.AccessType = &api.VolumeCapability_Mount{Mount: mount}
	return capability
}

func (r *remote) Publish(ctx context.Context, v *Volume, at Places) (string, error) {
	seen := r.seen(v.Identity, at)
	if seen.Staging != "" {
		if err := os.MkdirAll(at.Staging, 0o750); err != nil && !os.IsExist(err) { // a broken mount is the driver's to mend
			return "", err
		}
		if err := r.call(ctx, func(ctx context.Context, node api.NodeClient) error {
			_, err := node.NodeStageVolume(ctx, &api.NodeStageVolumeRequest{
				VolumeId: v.Handle, PublishContext: v.AttachContext, StagingTargetPath: seen.Staging,
				VolumeCapability: r.capability(v), Secrets: v.StageSecrets, VolumeContext: v.Attributes,
			})
			return err
		}); err != nil {
			return "", StagingError{err}
		}
	}
	attributes := map[string]string{}
	maps.Copy(attributes, v.Attributes)
	maps.Copy(attributes, v.PodAttributes)
	return at.Target, r.call(ctx, func(ctx context.Context, node api.NodeClient) error {
		_, err := node.NodePublishVolume(ctx, &api.NodePublishVolumeRequest{
			VolumeId: v.Handle, PublishContext: v.AttachContext, StagingTargetPath: seen.Staging, TargetPath: seen.Target,
			VolumeCapability: r.capability(v), Readonly: v.ReadOnly, Secrets: v.PublishSecrets, VolumeContext: attributes,
		})
		return err
	})
}

func (r *remote) Expand(ctx context.Context, v *Volume, at Places, bytes int64) error {
	if !r.expands {
		return nil
	}
	seen := r.seen(v.Identity, at)
	return r.call(ctx, func(ctx context.Context, node api.NodeClient) error {
		_, err := node.NodeExpandVolume(ctx, &api.NodeExpandVolumeRequest{
			VolumeId: v.Handle, VolumePath: seen.Target, StagingTargetPath: seen.Staging,
			CapacityRange: &api.CapacityRange{RequiredBytes: bytes}, VolumeCapability: r.capability(v), Secrets: v.ExpandSecrets,
		})
		return err
	})
}

func (r *remote) Unpublish(ctx context.Context, v Identity, at Places, last bool) error {
	seen := r.seen(v, at)
	return r.call(ctx, func(ctx context.Context, node api.NodeClient) error {
		_, err := node.NodeUnpublishVolume(ctx, &api.NodeUnpublishVolumeRequest{VolumeId: v.Handle, TargetPath: seen.Target})
		if unlessUnknown(err) == nil && last && seen.Staging != "" {
			_, err = node.NodeUnstageVolume(ctx, &api.NodeUnstageVolumeRequest{VolumeId: v.Handle, StagingTargetPath: seen.Staging})
		}
		return unlessUnknown(err)
	})
}

// unlessUnknown forgives a driver that has never heard of a volume: it has nothing to undo.
func unlessUnknown(err error) error {
	if status.Code(err) == codes.NotFound {
		return nil
	}
	return err
}
