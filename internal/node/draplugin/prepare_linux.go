package draplugin

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	api "k8s.io/kubelet/pkg/apis/dra/v1"
)

// Prepare takes a Pod's claims, which are reserved for it, by its own names for them.
func (m *Manager) Prepare(ctx context.Context, pod *corev1.Pod, claims map[string]*resourcev1.ResourceClaim) error {
	devices := map[string][]*api.Device{}
	for _, entry := range slices.Sorted(maps.Keys(claims)) {
		var err error
		if devices[entry], err = m.prepare(ctx, pod.UID, claimOf(claims[entry])); err != nil {
			return err
		}
	}
	byContainer := map[string][]string{}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		var names []string
		for _, use := range c.Resources.Claims {
			for _, device := range devices[use.Name] {
				asked := func(request string) bool { return resourceclaim.BaseRequestRef(request) == use.Request }
				if use.Request == "" || len(device.RequestNames) == 0 || slices.ContainsFunc(device.RequestNames, asked) {
					names = append(names, device.CdiDeviceIds...)
				}
			}
		}
		for _, name := range names {
			if !slices.Contains(byContainer[c.Name], name) {
				byContainer[c.Name] = append(byContainer[c.Name], name)
			}
		}
	}
	return m.change(pod.UID, func(h *holding) { h.CDIDevices = byContainer })
}

func claimOf(allocated *resourcev1.ResourceClaim) claim {
	c := claim{UID: allocated.UID, Namespace: allocated.Namespace, Name: allocated.Name}
	for _, result := range allocated.Status.Allocation.Devices.Results {
		if !slices.Contains(c.Drivers, result.Driver) {
			c.Drivers = append(c.Drivers, result.Driver)
		}
	}
	return c
}

func (c claim) is(other claim) bool { return c.UID == other.UID }

func (m *Manager) prepare(ctx context.Context, pod types.UID, c claim) ([]*api.Device, error) {
	unlock, err := m.turns.Lock(ctx, string(c.UID))
	if err != nil {
		return nil, err
	}
	defer unlock()
	// A Pod whose driver never came must be free to go without it.
	drivers := make([]*driver, len(c.Drivers))
	for i, name := range c.Drivers {
		if drivers[i], err = m.driver(name); err != nil {
			return nil, err
		}
	}
	m.mu.Lock()
	devices, done := m.prepared[c.UID]
	noted := slices.ContainsFunc(m.pods[pod].Claims, c.is)
	m.mu.Unlock()
	if !noted {
		err = m.change(pod, func(h *holding) { h.Claims = append(h.Claims, c) })
	}
	if done || err != nil {
		return devices, err
	}
	for _, d := range drivers {
		var answer api.NodePrepareResourcesResponse
		if err := d.call(ctx, "NodePrepareResources", &api.NodePrepareResourcesRequest{Claims: c.message()}, &answer); err != nil {
			return nil, fmt.Errorf("NodePrepareResources: %w", err)
		}
		switch result := answer.Claims[string(c.UID)]; {
		case result == nil:
			return nil, fmt.Errorf("NodePrepareResources skipped ResourceClaim %s", c.Name)
		case result.Error != "":
			return nil, fmt.Errorf("NodePrepareResources failed for ResourceClaim %s: %s", c.Name, result.Error)
		default:
			devices = append(devices, result.Devices...)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.prepared[c.UID] = devices
	return devices, nil
}

// Release gives up a Pod's claims.
func (m *Manager) Release(ctx context.Context, pod types.UID) (err error) {
	m.mu.Lock()
	claims := m.pods[pod].Claims
	m.mu.Unlock()
	for _, c := range claims {
		err = errors.Join(err, m.release(ctx, pod, c))
	}
	return err
}

func (m *Manager) release(ctx context.Context, pod types.UID, c claim) error {
	unlock, err := m.turns.Lock(ctx, string(c.UID))
	if err != nil {
		return err
	}
	defer unlock()
	m.mu.Lock()
	shared := false
	for uid, h := range m.pods {
		shared = shared || uid != pod && slices.ContainsFunc(h.Claims, c.is)
	}
	if !shared {
		delete(m.prepared, c.UID)
	}
	m.mu.Unlock()
	for i := 0; i < len(c.Drivers) && !shared; i++ {
		d, err := m.driver(c.Drivers[i])
		var answer api.NodeUnprepareResourcesResponse
		if err == nil {
			err = d.call(ctx, "NodeUnprepareResources", &api.NodeUnprepareResourcesRequest{Claims: c.message()}, &answer)
		}
		switch result := answer.Claims[string(c.UID)]; {
		case err != nil:
			return fmt.Errorf("NodeUnprepareResources: %w", err)
		case result == nil:
			return fmt.Errorf("NodeUnprepareResources skipped ResourceClaim %s", c.Name)
		case result.Error != "":
			return fmt.Errorf("NodeUnprepareResources failed for ResourceClaim %s: %s", c.Name, result.Error)
		}
	}
	return m.change(pod, func(h *holding) { h.Claims = slices.DeleteFunc(h.Claims, c.is) })
}
