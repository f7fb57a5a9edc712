package draplugin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"google.golang.org/grpc"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/proa-project/proa/internal/node/keylock"
	"github.com/proa-project/proa/internal/node/plugins"
	"github.com/proa-project/proa/internal/runtime"
)

const recordFile = "proa-claims.json"

// Manager notes that a Pod has a claim before it calls any driver, so that a crash leaves nothing
// prepared that is not also unprepared.
type Manager struct {
	dir   plugins.Dir
	board *plugins.Board
	// turns is by claim.
	turns keylock.Locks

	mu      sync.Mutex
	drivers plugins.Instances[*driver]
	pods    map[types.UID]holding
	// prepared is by claim. It is not kept, since a reboot undoes what drivers have done.
	prepared map[types.UID][]*api.Device
}

// holding is what is kept of a Pod.
type holding struct {
	Claims []claim `json:"claims"`
	// CDIDevices is by container.
	CDIDevices map[string][]string `json:"cdiDevices,omitempty"`
}

type claim struct {
	UID       types.UID `json:"uid"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Drivers   []string  `json:"drivers"`
}

func (c claim) message() []*api.Claim {
	return []*api.Claim{{Uid: string(c.UID), Namespace: c.Namespace, Name: c.Name}}
}

type driver struct{ socket, version string }

// call relies on both versions having the same messages.
func (d *driver) call(ctx context.Context, method string, request, answer any) error {
	return plugins.Call(ctx, d.socket, func(ctx context.Context, connection *grpc.ClientConn) error {
		return connection.Invoke(ctx, "/k8s.io.kubelet.pkg.apis.dra."+d.version+"/"+method, request, answer)
	})
}

// Open reads the record of an earlier start.
func Open(dir plugins.Dir, board *plugins.Board) (*Manager, error) {
	m := &Manager{dir: dir, board: board, drivers: plugins.Instances[*driver]{}, pods: map[types.UID]holding{}, prepared: map[types.UID][]*api.Device{}}
	return m, plugins.Load(dir.Path(recordFile), &m.pods)
}

// Register is the plugins.Handler for DRA drivers.
func (m *Manager) Register(_ context.Context, plugin plugins.Plugin) (leave func(), err error) {
	known := []string{api.DRAPluginService, "v1beta1.DRAPlugin"}
	i := slices.IndexFunc(known, func(version string) bool { return slices.Contains(plugin.Versions, version) })
	if i < 0 {
		return nil, fmt.Errorf("none of the services %q is supported: it must be one of %q", plugin.Versions, known)
	}
	d := &driver{plugin.Socket, known[i]}
	change := func(apply func(string, *driver)) {
		m.mu.Lock()
		defer m.mu.Unlock()
		apply(plugin.Name, d)
		m.board.Post(func(offer *plugins.Offer) { offer.Preparers = m.drivers.Names() })
	}
	change(m.drivers.Add)
	return func() { change(m.drivers.Remove) }, nil
}

func (m *Manager) driver(name string) (*driver, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if d, registered := m.drivers.Get(name); registered {
		return d, nil
	}
	return nil, fmt.Errorf("DRA driver %s is not registered", name)
}

// change keeps what a function makes of a Pod's holding. One without claims is forgotten.
func (m *Manager) change(pod types.UID, edit func(*holding)) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	next, h := maps.Clone(m.pods), m.pods[pod]
	h.Claims = slices.Clone(h.Claims)
	edit(&h)
	if next[pod] = h; len(h.Claims) == 0 {
		delete(next, pod)
	}
	if err := plugins.Save(m.dir.Path(recordFile), next); err != nil {
		return err
	}
	m.pods = next
	return nil
}

// Held lists the Pods that have claims.
func (m *Manager) Held() []types.UID {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.pods))
}

// Equip adds its devices to a container that is about to start.
func (m *Manager) Equip(spec *runtime.ContainerSpec) {
	m.mu.Lock()
	defer m.mu.Unlock()
	spec.CDIDevices = append(spec.CDIDevices, m.pods[spec.Pod.UID].CDIDevices[spec.Container.Name]...)
}
