package deviceplugin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/node/keylock"
	"github.com/proa-project/proa/internal/node/plugins"
)

const recordFile = "proa-devices.json"

// Manager is a node's side of the protocol.
type Manager struct {
	dir   plugins.Dir
	board *plugins.Board
	// turns is by resource.
	turns keylock.Locks

	mu        sync.Mutex
	connected map[corev1.ResourceName]*plugin
	listed    map[corev1.ResourceName]map[string]bool
	record    record
}

// record is what outlasts a restart.
type record struct {
	// Resources are those that ever had a plugin, and so are not to be had without one.
	Resources []corev1.ResourceName `json:"resources"`
	Grants    []grant               `json:"grants"`
}

// grant is one container's devices of one resource.
type grant struct {
	Pod       types.UID           `json:"pod"`
	Container string              `json:"container"`
	Resource  corev1.ResourceName `json:"resource"`
	IDs       []string            `json:"ids"`
	Edits     plugins.Edits       `json:"edits"`
	PreStart  bool                `json:"preStart,omitempty"`
}

type plugin struct {
	api.DevicePluginClient
	options *api.DevicePluginOptions
	end     context.CancelFunc
}

// Open reads the record of an earlier start.
func Open(dir plugins.Dir, board *plugins.Board) (*Manager, error) {
	m := &Manager{dir: dir, board: board, connected: map[corev1.ResourceName]*plugin{}, listed: map[corev1.ResourceName]map[string]bool{}}
	return m, plugins.Load(dir.Path(recordFile), &m.record)
}

// Serve takes registrations. It first removes every socket, which tells the plugins to register anew.
func (m *Manager) Serve() (stop func(), err error) {
	dir := m.dir.Path(plugins.DevicePlugins)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type()&fs.ModeSocket != 0 {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, entry.Name())))
		}
	}
	if err != nil {
		return nil, err
	}
	listener, err := plugins.Listen(filepath.Join(dir, filepath.Base(api.KubeletSocket)))
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(context.Background())
	server, desk := grpc.NewServer(grpc.WaitForHandlers(true)), &desk{Manager: m, life: life}
	api.RegisterRegistrationServer(server, desk)
	desk.running.Go(func() { _ = server.Serve(listener) }) // it ends only with Stop
	m.mu.Lock()
	defer m.mu.Unlock()
	m.post()
	return func() {
		end()
		server.Stop()
		desk.running.Wait()
	}, nil
}

// post is called with the lock.
func (m *Manager) post() {
	resources := map[corev1.ResourceName]plugins.Resource{}
	for _, name := range m.record.Resources {
		resources[name] = plugins.Resource{Connected: m.connected[name] != nil, Healthy: m.listed[name]}
	}
	m.board.Post(func(offer *plugins.Offer) { offer.Resources = resources })
}

type desk struct {
	api.UnimplementedRegistrationServer
	*Manager
	life    context.Context
	running sync.WaitGroup
}

// Register replaces any earlier plugin of the resource.
func (d *desk) Register(ctx context.Context, request *api.RegisterRequest) (*api.Empty, error) {
	name := corev1.ResourceName(request.ResourceName)
	switch {
	case request.Version != api.Version:
		return nil, fmt.Errorf("requested API version %q is not supported by kubelet. Supported version is %q", request.Version, api.Version)
	case !check.IsExtendedResource(name):
		return nil, fmt.Errorf("the ResourceName %q is invalid", name)
	case !filepath.IsLocal(request.Endpoint):
		return nil, fmt.Errorf("the endpoint %q is not a name within %s", request.Endpoint, api.DevicePluginPath)
	}
	connection, err := plugins.Connect(d.dir.Path(plugins.DevicePlugins, request.Endpoint))
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancel(d.life)
	context.AfterFunc(life, func() { _ = connection.Close() })
	p := &plugin{DevicePluginClient: api.NewDevicePluginClient(connection), end: end}
	ctx, cancel := context.WithTimeout(ctx, plugins.Patience)
	defer cancel()
	if p.options, err = p.GetDevicePluginOptions(ctx, &api.Empty{}, grpc.WaitForReady(true)); err == nil {
		err = d.take(name, p)
	}
	if err != nil {
		end()
		return nil, fmt.Errorf("failed to connect to the plugin of %s: %w", name, err)
	}
	d.running.Go(func() { d.follow(life, name, p) })
	return &api.Empty{}, nil
}

func (m *Manager) take(name corev1.ResourceName, p *plugin) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !slices.Contains(m.record.Resources, name) {
		if err := m.save(record{append(slices.Clip(m.record.Resources), name), m.record.Grants}); err != nil {
			return err
		}
	}
	if earlier := m.connected[name]; earlier != nil {
		earlier.end()
	}
	m.connected[name] = p
	return nil
}

// save is called with the lock.
func (m *Manager) save(next record) error {
	if err := plugins.Save(m.dir.Path(recordFile), next); err != nil {
		return err
	}
	m.record = next
	return nil
}

func (m *Manager) follow(ctx context.Context, name corev1.ResourceName, p *plugin) {
	defer p.end()
	note := func(change func()) {
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.connected[name] == p {
			change()
			m.post()
		}
	}
	stream, err := p.ListAndWatch(ctx, &api.Empty{})
	for err == nil {
		var list *api.ListAndWatchResponse
		if list, err = stream.Recv(); err == nil {
			healthy := map[string]bool{}
			for _, device := range list.Devices {
				healthy[device.ID] = device.Health == api.Healthy
			}
			note(func() { m.listed[name] = healthy })
		}
	}
	note(func() {
		delete(m.connected, name)
		unknown := maps.Clone(m.listed[name])
		for id := range unknown {
			unknown[id] = false
		}
		m.listed[name] = unknown
	})
}
