package deviceplugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/proa-project/proa/internal/node/plugins"
	"github.com/proa-project/proa/internal/runtime"
)

// Assign gives a Pod's containers the devices that they lack. An error that is not
// plugins.ErrNotYet is the plugin's refusal.
func (m *Manager) Assign(ctx context.Context, pod *corev1.Pod) (plugins.Assignment, error) {
	m.mu.Lock()
	resources := m.record.Resources
	m.mu.Unlock()
	for _, name := range resources {
		if err := m.assign(ctx, pod, name); err != nil {
			return nil, err
		}
	}
	return m.Held()[pod.UID], nil
}

// assign lets later containers have the devices of init containers, which have ended by then.
func (m *Manager) assign(ctx context.Context, pod *corev1.Pod, name corev1.ResourceName) error {
	containers := slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers)
	count := func(c corev1.Container) int { return int(c.Resources.Limits.Name(name, "").Value()) }
	if !slices.ContainsFunc(containers, func(c corev1.Container) bool { return count(c) > 0 }) {
		return nil
	}
	unlock, err := m.turns.Lock(ctx, string(name))
	if err != nil {
		return err
	}
	defer unlock()
	var spare []string
	for i, c := range containers {
		if count(c) == 0 {
			continue
		}
		ids, err := m.grant(ctx, grant{Pod: pod.UID, Container: c.Name, Resource: name}, count(c), spare)
		if err != nil {
			return err
		}
		spare = slices.DeleteFunc(spare, func(id string) bool { return slices.Contains(ids, id) })
		if i < len(pod.Spec.InitContainers) && (c.RestartPolicy == nil || *c.RestartPolicy != corev1.ContainerRestartPolicyAlways) {
			spare = append(spare, ids...)
		}
	}
	return nil
}

func (m *Manager) grant(ctx context.Context, g grant, count int, spare []string) (ids []string, err error) {
	p, free, had := m.survey(g)
	switch g.IDs = slices.Clone(spare[:min(count, len(spare))]); {
	case p == nil:
		return nil, fmt.Errorf("%w: no plugin for %s is running", plugins.ErrNotYet, g.Resource)
	case had != nil:
		return had, nil
	case len(g.IDs)+len(free) < count:
		// Those of a Pod that was deleted by force stay its own until it has stopped.
		return nil, fmt.Errorf("%w: %d of %s are wanted, and %d are healthy and free", plugins.ErrNotYet, count, g.Resource, len(g.IDs)+len(free))
	}
	ctx, cancel := context.WithTimeout(ctx, plugins.Patience)
	defer cancel()
	g.PreStart = p.options.GetPreStartRequired()
	if g.IDs, err = p.choose(ctx, g.IDs, free, count); err == nil {
		g.Edits, err = m.allocate(ctx, p, g.IDs)
	}
	if code := status.Code(err); code == codes.Unavailable || code == codes.Canceled {
		return nil, fmt.Errorf("%w: the plugin for %s has gone", plugins.ErrNotYet, g.Resource)
	} else if err != nil {
		return nil, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return g.IDs, m.save(record{m.record.Resources, append(slices.Clip(m.record.Grants), g)})
}

// survey returns a resource's plugin, its free devices in order, and those that a container has already.
func (m *Manager) survey(g grant) (p *plugin, free, had []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	available := maps.Clone(m.listed[g.Resource])
	maps.DeleteFunc(available, func(_ string, healthy bool) bool { return !healthy })
	for _, other := range m.record.Grants {
		if other.Resource != g.Resource {
			continue
		}
		for _, id := range other.IDs {
			delete(available, id)
		}
		if other.Pod == g.Pod && other.Container == g.Container {
			had = other.IDs
		}
	}
	return m.connected[g.Resource], slices.Sorted(maps.Keys(available)), had
}

// choose makes up a number of devices from the free ones, first those that the plugin prefers.
func (p *plugin) choose(ctx context.Context, chosen, free []string, count int) ([]string, error) {
	var preferred []string
	if p.options.GetGetPreferredAllocationAvailable() && len(chosen) < count {
		answer, err := p.GetPreferredAllocation(ctx, &api.PreferredAllocationRequest{ContainerRequests: []*api.ContainerPreferredAllocationRequest{{
			AvailableDeviceIDs: slices.Concat(chosen, free), MustIncludeDeviceIDs: chosen, AllocationSize: int32(count),
		}}})
		if err != nil {
			return nil, err
		}
		for _, response := range answer.ContainerResponses {
			preferred = append(preferred, response.DeviceIDs...)
		}
	}
	for _, id := range slices.Concat(preferred, free) {
		if len(chosen) < count && slices.Contains(free, id) && !slices.Contains(chosen, id) {
			chosen = append(chosen, id)
		}
	}
	return chosen, nil
}

func (m *Manager) allocate(ctx context.Context, p *plugin, ids []string) (edits plugins.Edits, err error) {
	answer, err := p.Allocate(ctx, &api.AllocateRequest{ContainerRequests: []*api.ContainerAllocateRequest{{DevicesIds: ids}}})
	if err != nil {
		return edits, err
	}
	if len(answer.ContainerResponses) == 0 {
		return edits, errors.New("no containers return in allocation response")
	}
	given := answer.ContainerResponses[0]
	edits.Annotations = given.Annotations
	for _, name := range slices.Sorted(maps.Keys(given.Envs)) {
		edits.Env = append(edits.Env, name+"="+given.Envs[name])
	}
	for _, mount := range given.Mounts {
		source, _ := m.dir.OnHost(mount.HostPath)
		edits.Mounts = append(edits.Mounts, plugins.Mount{Source: source, Target: mount.ContainerPath, ReadOnly: mount.ReadOnly})
	}
	for _, device := range given.Devices {
		source, _ := m.dir.OnHost(device.HostPath)
		edits.Devices = append(edits.Devices, runtime.Device{Source: source, Target: device.ContainerPath, Permissions: device.Permissions})
	}
	for _, device := range given.CdiDevices {
		edits.CDIDevices = append(edits.CDIDevices, device.Name)
	}
	return edits, nil
}

// Equip adds its devices to a container that is about to start, and tells the plugins that want to know.
func (m *Manager) Equip(ctx context.Context, spec *runtime.ContainerSpec) error {
	m.mu.Lock()
	grants, connected := m.record.Grants, maps.Clone(m.connected)
	m.mu.Unlock()
	for _, g := range grants {
		if g.Pod != spec.Pod.UID || g.Container != spec.Container.Name {
			continue
		}
		if p := connected[g.Resource]; p == nil && g.PreStart {
			return fmt.Errorf("the plugin for %s must be told of each start, and is not running", g.Resource)
		} else if p != nil && p.options.GetPreStartRequired() {
			ctx, cancel := context.WithTimeout(ctx, api.KubeletPreStartContainerRPCTimeoutInSecs*time.Second)
			_, err := p.PreStartContainer(ctx, &api.PreStartContainerRequest{DevicesIds: g.IDs})
			if cancel(); err != nil {
				return fmt.Errorf("device plugin PreStartContainer rpc failed with err: %w", err)
			}
		}
		g.Edits.Apply(spec)
	}
	return nil
}

// Held returns what each Pod has.
func (m *Manager) Held() map[types.UID]plugins.Assignment {
	m.mu.Lock()
	defer m.mu.Unlock()
	held := map[types.UID]plugins.Assignment{}
	for _, g := range m.record.Grants {
		if held[g.Pod] == nil {
			held[g.Pod] = plugins.Assignment{}
		}
		if held[g.Pod][g.Container] == nil {
			held[g.Pod][g.Container] = map[corev1.ResourceName][]string{}
		}
		held[g.Pod][g.Container][g.Resource] = g.IDs
	}
	return held
}

// Release frees the devices of a Pod.
func (m *Manager) Release(pod types.UID) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	left := slices.DeleteFunc(slices.Clone(m.record.Grants), func(g grant) bool { return g.Pod == pod })
	if len(left) == len(m.record.Grants) {
		return nil
	}
	return m.save(record{m.record.Resources, left})
}
