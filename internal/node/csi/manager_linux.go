package csi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/mounts"
	"github.com/proa-project/proa/internal/node/keylock"
	"github.com/proa-project/proa/internal/node/plugins"
	"github.com/proa-project/proa/internal/storage"
)

const (
	podVolumes = "volumes/kubernetes.io~csi"
	recordFile = "vol_data.json"
	ephemeral  = string(storagev1.VolumeLifecycleEphemeral)
)

// Manager keeps a record of each volume from before its driver is first called until that has
// taken it away, so that a later start can finish what a crash cut short. It deletes no file
// but its records, and only empty directories.
type Manager struct {
	dir   plugins.Dir
	board *plugins.Board
	// turns is by volume.
	turns keylock.Locks

	mu      sync.Mutex
	shared  bool
	builtin map[string]Driver
	remotes plugins.Instances[*remote]
	records map[types.UID]map[string]Identity
}

// Open reads the records of an earlier start.
func Open(dir plugins.Dir, board *plugins.Board, builtin map[string]Driver) (*Manager, error) {
	m := &Manager{
		dir: dir, board: board, builtin: map[string]Driver{NFS: nfs{}, Local: local{}},
		remotes: plugins.Instances[*remote]{}, records: map[types.UID]map[string]Identity{},
	}
	maps.Copy(m.builtin, builtin)
	paths, err := fs.Glob(os.DirFS(dir.Path(plugins.Pods)), "*/"+podVolumes+"/*/"+recordFile)
	for _, path := range paths {
		var v Identity
		if err := plugins.Load(dir.Path(plugins.Pods, path), &v); err != nil {
			return nil, err
		}
		pod, _, _ := strings.Cut(path, "/")
		m.note(types.UID(pod), v)
	}
	return m, err
}

func (m *Manager) note(pod types.UID, v Identity) {
	if m.records[pod] == nil {
		m.records[pod] = map[string]Identity{}
	}
	m.records[pod][v.Name] = v
}

func (v Identity) unique() corev1.UniqueVolumeName { return storage.UniqueName(v.Driver, v.Handle) }

// Held lists the Pods that have volumes, each with those that are attached.
func (m *Manager) Held() map[types.UID][]corev1.UniqueVolumeName {
	m.mu.Lock()
	defer m.mu.Unlock()
	held := map[types.UID][]corev1.UniqueVolumeName{}
	for pod, volumes := range m.records {
		held[pod] = nil
		for _, v := range volumes {
			if v.Attached {
				held[pod] = append(held[pod], v.unique())
			}
		}
	}
	return held
}

// Users returns the Pods that have a volume which passes a test, once for each such volume.
func (m *Manager) Users(passes func(Identity) bool) (pods []types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for pod, volumes := range m.records {
		for _, v := range volumes {
			if passes(v) {
				pods = append(pods, pod)
			}
		}
	}
	return pods
}

func (m *Manager) recordDir(pod types.UID, v Identity) string {
	return m.dir.Path(plugins.Pods, string(pod), podVolumes, v.Name)
}

// places are the kubelet's.
func (m *Manager) places(pod types.UID, v Identity) Places {
	top := m.dir.Path(plugins.Data, "kubernetes.io/csi")
	if v.Block {
		return Places{filepath.Join(top, "volumeDevices/staging", v.Name), filepath.Join(top, "volumeDevices/publish", v.Name, string(pod))}
	}
	staging := filepath.Join(top, strings.ReplaceAll(v.Driver, "/", "~"), fmt.Sprintf("%x", sha256.Sum256([]byte(v.Handle))), "globalmount")
	return Places{staging, filepath.Join(m.recordDir(pod, v), "mount")}
}

// begin waits for a volume's turn, and finds its driver.
func (m *Manager) begin(ctx context.Context, v Identity) (driver Driver, end func(), err error) {
	m.mu.Lock()
	if found, registered := m.remotes.Get(v.Driver); registered {
		driver = found
	}
	driver = cmp.Or(m.builtin[v.Driver], driver)
	m.mu.Unlock()
	if driver == nil {
		return nil, nil, fmt.Errorf("driver name %s not found in the list of registered CSI drivers", v.Driver)
	}
	end, err = m.turns.Lock(ctx, string(v.unique()))
	return driver, end, err
}

// Share makes the node's directory fit for mounts, the first time that it is called.
func (m *Manager) Share() (err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.shared {
		err = m.dir.Share()
		m.shared = err == nil
	}
	return err
}

// Publish mounts a volume for a Pod, and returns its path or that of its device.
func (m *Manager) Publish(ctx context.Context, pod types.UID, v *Volume) (string, error) {
	driver, end, err := m.begin(ctx, v.Identity)
	if err != nil {
		return "", err
	}
	defer end()
	at := m.places(pod, v.Identity)
	if err := m.Share(); err != nil {
		return "", err
	}
	if err := cmp.Or(m.record(pod, v.Identity), os.MkdirAll(filepath.Dir(at.Target), 0o750)); err != nil {
		return "", err
	}
	path, err := driver.Publish(ctx, v, at)
	if other, is := driver.(*remote); err != nil || v.Group == nil || !v.Regroup || v.Block || v.ReadOnly || is && other.takesGroup {
		return path, err
	}
	return path, regroup(ctx, path, *v.Group, v.OnRootMismatch)
}

func (m *Manager) record(pod types.UID, v Identity) error {
	m.mu.Lock()
	known, has := m.records[pod][v.Name]
	m.mu.Unlock()
	if has && known.unique() != v.unique() {
		return fmt.Errorf("the Pod has another volume named %s", v.Name)
	} else if has && known == v {
		return nil
	}
	if err := plugins.Save(filepath.Join(m.recordDir(pod, v), recordFile), v); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.note(pod, v)
	return nil
}

// Expand grows a volume that is published.
func (m *Manager) Expand(ctx context.Context, pod types.UID, v *Volume, bytes int64) error {
	driver, end, err := m.begin(ctx, v.Identity)
	if err != nil {
		return err
	}
	defer end()
	return driver.Expand(ctx, v, m.places(pod, v.Identity), bytes)
}

// Release takes away all the volumes of a Pod.
func (m *Manager) Release(ctx context.Context, pod types.UID) (err error) {
	m.mu.Lock()
	volumes := slices.Collect(maps.Values(m.records[pod]))
	m.mu.Unlock()
	for _, v := range volumes {
		if failure := m.release(ctx, pod, v); failure != nil {
			err = errors.Join(err, fmt.Errorf("UnmountVolume.TearDown failed for volume %q : %w", v.Name, failure))
		}
	}
	return err
}

func (m *Manager) release(ctx context.Context, pod types.UID, v Identity) error {
	driver, end, err := m.begin(ctx, v)
	if err != nil {
		return err
	}
	defer end()
	at := m.places(pod, v)
	last := len(m.Users(func(other Identity) bool { return m.places("", other).Staging == at.Staging })) == 1
	if err := driver.Unpublish(ctx, v, at, last); err != nil {
		return err
	}
	leftovers := []string{at.Target}
	if last {
		leftovers = append(leftovers, at.Staging)
	}
	for _, path := range append(leftovers, filepath.Join(m.recordDir(pod, v), recordFile)) {
		if mounted, _ := mounts.Mounted(path); mounted { // if that cannot be told, the kernel refuses the removal
			return fmt.Errorf("the driver has left %s mounted", path)
		}
		if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// Those that still hold something stay.
	for dir := m.recordDir(pod, v); dir != m.dir.Path(plugins.Pods) && os.Remove(dir) == nil; {
		dir = filepath.Dir(dir)
	}
	if last && v.Block {
		_ = os.Remove(filepath.Dir(at.Target))
	} else if last {
		_ = os.Remove(filepath.Dir(at.Staging))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if delete(m.records[pod], v.Name); len(m.records[pod]) == 0 {
		delete(m.records, pod)
	}
	return nil
}
