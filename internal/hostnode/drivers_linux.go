package hostnode

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/node"
	"github.com/proa-project/proa/internal/node/csi"
	"github.com/proa-project/proa/internal/node/deviceplugin"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/node/draplugin"
	"github.com/proa-project/proa/internal/node/plugins"
	"github.com/proa-project/proa/internal/runtime"
)

// drivers implements node.Drivers. It listens for none until a Pod mounts the directory that they need.
type drivers struct {
	plugins.Board
	dir     plugins.Dir
	log     *slog.Logger
	disks   *disks.Store
	volumes *csi.Manager
	devices *deviceplugin.Manager
	claims  *draplugin.Manager

	mu        sync.Mutex
	listening closers
}

func openDrivers(dir, shared *datadir.Dir, log *slog.Logger) (_ *drivers, err error) {
	d := &drivers{dir: plugins.Dir(dir.Path(datadir.Kubelet)), log: log, disks: &disks.Store{Dir: shared.Path(datadir.Disks)}}
	var failures [3]error
	d.volumes, failures[0] = csi.Open(d.dir, &d.Board, map[string]csi.Driver{disks.Driver: d.disks})
	d.devices, failures[1] = deviceplugin.Open(d.dir, &d.Board)
	d.claims, failures[2] = draplugin.Open(d.dir, &d.Board)
	if err := errors.Join(failures[:]...); err != nil {
		return nil, err
	}
	d.disks.Users = func(name string) []types.UID {
		return d.volumes.Users(func(v csi.Identity) bool { return v.Driver == disks.Driver && disks.ParseHandle(v.Handle).Name == name })
	}
	if exists(d.dir.Path(plugins.Registry)) {
		err = d.listen()
	}
	return d, err
}

func (d *drivers) listen() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.listening != nil {
		return nil
	}
	if err := d.volumes.Share(); err != nil {
		return err
	}
	stopServing, err := d.devices.Serve()
	if err != nil {
		return err
	}
	stopWatching, err := d.dir.WatchRegistry(map[string]plugins.Handler{registration.CSIPlugin: d.volumes.Register, registration.DRAPlugin: d.claims.Register}, d.log)
	if err != nil {
		stopServing()
		return err
	}
	d.listening = closers{closer(stopServing), closer(stopWatching)}
	return nil
}

// locate says where a path that a Pod or a driver names is on this node.
func (d *drivers) locate(path string) (string, error) {
	if found, moved := d.dir.OnHost(path); moved {
		return found, d.listen()
	}
	return path, nil
}

func (d *drivers) Close() error { return d.listening.Close() }

func (d *drivers) Holdings() map[types.UID]node.Holding {
	all := map[types.UID]node.Holding{}
	for pod, attached := range d.volumes.Held() {
		all[pod] = node.Holding{Attached: attached}
	}
	for _, pod := range d.claims.Held() {
		all[pod] = node.Holding{Attached: all[pod].Attached, Devices: true}
	}
	for pod, assigned := range d.devices.Held() {
		all[pod] = node.Holding{Attached: all[pod].Attached, Devices: true, Assigned: assigned}
	}
	return all
}

func (d *drivers) Publish(ctx context.Context, pod types.UID, v *csi.Volume) (string, error) {
	return d.volumes.Publish(ctx, pod, v)
}

func (d *drivers) Expand(ctx context.Context, pod types.UID, v *csi.Volume, bytes int64) error {
	return d.volumes.Expand(ctx, pod, v, bytes)
}

func (d *drivers) ReleaseVolumes(ctx context.Context, pod types.UID) error {
	return d.volumes.Release(ctx, pod)
}

func (d *drivers) Assign(ctx context.Context, pod *corev1.Pod) (plugins.Assignment, error) {
	return d.devices.Assign(ctx, pod)
}

func (d *drivers) Prepare(ctx context.Context, pod *corev1.Pod, claims map[string]*resourcev1.ResourceClaim) error {
	return d.claims.Prepare(ctx, pod, claims)
}

func (d *drivers) Equip(ctx context.Context, spec *runtime.ContainerSpec) error {
	d.claims.Equip(spec)
	return d.devices.Equip(ctx, spec)
}

func (d *drivers) ReleaseDevices(ctx context.Context, pod types.UID) error {
	return errors.Join(d.devices.Release(pod), d.claims.Release(ctx, pod))
}
