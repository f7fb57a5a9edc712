// Package plugins is where a node's drivers meet it: the directory that they take for the kubelet's,
// their registration, and what they offer.
package plugins

import (
	"errors"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-project/proa/internal/runtime"
)

// Offer is what a node's drivers have at one moment. It is never changed.
type Offer struct {
	// Storage is ordered by name.
	Storage []StorageDriver
	// Preparers names the DRA drivers, in order.
	Preparers []string
	Resources map[corev1.ResourceName]Resource
}

// StorageDriver is a CSI driver as it knows this node.
type StorageDriver struct {
	storagev1.CSINodeDriver
	Topology map[string]string
}

// Resource is what a device plugin last listed.
type Resource struct {
	Connected bool
	// Healthy has an entry for each device.
	Healthy map[string]bool
}

// Board holds the current Offer. Its zero value has none yet.
type Board struct {
	mu      sync.Mutex
	offer   *Offer
	changed func(Offer)
}

// Watch has a quick function called with each Offer. There is none on a node that has never had a driver.
func (b *Board) Watch(changed func(Offer)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.changed = changed; b.offer != nil {
		changed(*b.offer)
	}
}

// Post replaces some fields of the Offer.
func (b *Board) Post(change func(*Offer)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.offer == nil {
		b.offer = &Offer{}
	}
	if change(b.offer); b.changed != nil {
		b.changed(*b.offer)
	}
}

// Instances holds the running copies of drivers by name. During an upgrade there can be two, and
// the later one serves. It has no lock of its own.
type Instances[T comparable] map[string][]T

// Add adds one.
func (s Instances[T]) Add(name string, instance T) { s[name] = append(s[name], instance) }

// Remove undoes Add.
func (s Instances[T]) Remove(name string, instance T) {
	if s[name] = slices.DeleteFunc(s[name], func(other T) bool { return other == instance }); len(s[name]) == 0 {
		delete(s, name)
	}
}

// Get returns the one that serves.
func (s Instances[T]) Get(name string) (instance T, found bool) {
	if all := s[name]; len(all) > 0 {
		return all[len(all)-1], true
	}
	return instance, false
}

// Names lists the drivers in order.
func (s Instances[T]) Names() []string { return slices.Sorted(maps.Keys(s)) }

// ErrNotYet marks a failure to assign devices that time can mend.
var ErrNotYet = errors.New("waiting for devices")

// Assignment has the IDs of the devices that plugins have given a Pod, by container.
type Assignment map[string]map[corev1.ResourceName][]string

// Edits are what a container needs to use its devices.
type Edits struct {
	Env         []string          `json:"env,omitempty"`
	Mounts      []Mount           `json:"mounts,omitempty"`
	Devices     []runtime.Device  `json:"devices,omitempty"`
	CDIDevices  []string          `json:"cdiDevices,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// Mount binds a path of the host.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

// Apply adds them to a container, whose own variables win.
func (e Edits) Apply(spec *runtime.ContainerSpec) {
	spec.Env = slices.Concat(e.Env, spec.Env)
	for _, m := range e.Mounts {
		if !slices.ContainsFunc(spec.Mounts, func(own runtime.Mount) bool { return own.Target == m.Target }) {
			spec.Mounts = append(spec.Mounts, runtime.Mount{Source: m.Source, Target: m.Target, ReadOnly: m.ReadOnly})
		}
	}
	spec.Devices, spec.CDIDevices = append(spec.Devices, e.Devices...), append(spec.CDIDevices, e.CDIDevices...)
	if spec.Annotations == nil {
		spec.Annotations = map[string]string{}
	}
	maps.Copy(spec.Annotations, e.Annotations)
}
