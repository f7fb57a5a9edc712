package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// csiDriver keeps each volume in a directory of /disks, and an inline one in memory. It writes
// what it was told to the volume's file "told", and its size to "size".
//
// The attribute "hang" has it never answer, and "loop" gives the number of a block volume's device.
type csiDriver struct{ csi.UnimplementedNodeServer }

func runCSI(ctx context.Context) {
	plug(ctx, registration.CSIPlugin, "csi.example.com", "1.0.0", func(server *grpc.Server) { csi.RegisterNodeServer(server, csiDriver{}) })
}

func (csiDriver) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{
		NodeId: "machine-1", MaxVolumesPerNode: 8, AccessibleTopology: &csi.Topology{Segments: map[string]string{"example.com/rack": "7"}},
	}, nil
}

func (csiDriver) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	answer := &csi.NodeGetCapabilitiesResponse{}
	for _, kind := range []csi.NodeServiceCapability_RPC_Type{csi.NodeServiceCapability_RPC_STAGE_UNSTAGE_VOLUME, csi.NodeServiceCapability_RPC_EXPAND_VOLUME} {
		answer.Capabilities = append(answer.Capabilities, &csi.NodeServiceCapability{Type: &csi.NodeServiceCapability_Rpc{Rpc: &csi.NodeServiceCapability_RPC{Type: kind}}})
	}
	return answer, nil
}

func mountOnce(source, target, kind string, flags uintptr) error {
	if mounted, _ := mountinfo.Mounted(target); mounted {
		return nil
	}
	if err := os.Mkdir(target, 0o750); err != nil && !os.IsExist(err) {
		return err
	}
	return unix.Mount(source, target, kind, flags, "")
}

func unmount(target string) error {
	if err := unix.Unmount(target, 0); err != nil && !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOENT) {
		return err
	}
	return nil
}

func (csiDriver) NodeStageVolume(ctx context.Context, r *csi.NodeStageVolumeRequest) (*csi.NodeStageVolumeResponse, error) {
	if r.VolumeId == unknownVolume {
		return nil, errUnknownVolume
	}
	if r.VolumeContext["hang"] != "" {
		fmt.Println("hanging")
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if r.VolumeCapability.GetBlock() != nil {
		return &csi.NodeStageVolumeResponse{}, nil
	}
	disk := path.Join("/disks", r.VolumeId)
	return &csi.NodeStageVolumeResponse{}, errors.Join(os.MkdirAll(disk, 0o755), mountOnce(disk, r.StagingTargetPath, "", unix.MS_BIND))
}

func (csiDriver) NodeUnstageVolume(_ context.Context, r *csi.NodeUnstageVolumeRequest) (*csi.NodeUnstageVolumeResponse, error) {
	return &csi.NodeUnstageVolumeResponse{}, unmount(r.StagingTargetPath)
}

func (csiDriver) NodePublishVolume(_ context.Context, r *csi.NodePublishVolumeRequest) (_ *csi.NodePublishVolumeResponse, err error) {
	switch {
	case r.VolumeCapability.GetBlock() != nil:
		const loopMajor = 7
		minor, _ := strconv.Atoi(r.VolumeContext["loop"])
		return &csi.NodePublishVolumeResponse{}, errors.Join(os.RemoveAll(r.TargetPath), unix.Mknod(r.TargetPath, unix.S_IFBLK|0o660, int(unix.Mkdev(loopMajor, uint32(minor)))))
	case r.StagingTargetPath == "":
		err = mountOnce("tmpfs", r.TargetPath, "tmpfs", 0)
	default:
		err = mountOnce(r.StagingTargetPath, r.TargetPath, "", unix.MS_BIND)
	}
	var told strings.Builder
	for _, pairs := range []map[string]string{r.PublishContext, r.VolumeContext, r.Secrets} {
		for _, key := range slices.Sorted(maps.Keys(pairs)) {
			told.WriteString(key + "=" + pairs[key] + "\n")
		}
	}
	return &csi.NodePublishVolumeResponse{}, errors.Join(err, os.WriteFile(path.Join(r.TargetPath, "told"), []byte(told.String()), 0o644))
}

func (csiDriver) NodeUnpublishVolume(_ context.Context, r *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	if r.VolumeId == unknownVolume {
		return nil, errUnknownVolume
	}
	err := unmount(r.TargetPath)
	if removal := os.Remove(r.TargetPath); !os.IsNotExist(removal) {
		err = errors.Join(err, removal)
	}
	return &csi.NodeUnpublishVolumeResponse{}, err
}

func (csiDriver) NodeExpandVolume(_ context.Context, r *csi.NodeExpandVolumeRequest) (*csi.NodeExpandVolumeResponse, error) {
	bytes := r.CapacityRange.RequiredBytes
	return &csi.NodeExpandVolumeResponse{CapacityBytes: bytes}, os.WriteFile(path.Join(r.VolumePath, "size"), fmt.Append(nil, bytes), 0o644)
}

const unknownVolume = "mistyped"

var errUnknownVolume = status.Error(codes.NotFound, "no such volume")
