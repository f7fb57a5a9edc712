package plugins

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// Plugin is a driver that asks to be taken on.
type Plugin struct {
	Name     string
	Versions []string
	Socket   string
	// InPod says that it knows the node's directory as Usual.
	InPod bool
}

// Handler takes on one type of plugin, until it calls leave.
type Handler func(ctx context.Context, plugin Plugin) (leave func(), err error)

type registry struct {
	dir      Dir
	handlers map[string]Handler
	log      *slog.Logger
	watcher  *fsnotify.Watcher
	// sockets has, for each, what ends its registration.
	sockets map[string]context.CancelFunc
	running sync.WaitGroup
}

// WatchRegistry registers the plugins whose sockets are in the directory, now and later, by their type.
func (d Dir) WatchRegistry(handlers map[string]Handler, log *slog.Logger) (stop func(), err error) {
	for _, part := range []string{Registry, Data} {
		if err := os.MkdirAll(d.Path(part), 0o750); err != nil {
			return nil, err
		}
	}
	r := &registry{dir: d, handlers: handlers, log: log, sockets: map[string]context.CancelFunc{}}
	if r.watcher, err = fsnotify.NewWatcher(); err != nil {
		return nil, fmt.Errorf("watching for drivers: %w", err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	r.running.Go(func() { r.run(ctx) })
	return func() {
		cancel()
		r.running.Wait()
		_ = r.watcher.Close() // it only reads
	}, nil
}

func (r *registry) run(ctx context.Context) {
	r.survey(ctx, r.dir.Path(Registry))
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-r.watcher.Events:
			if event.Has(fsnotify.Create) {
				r.survey(ctx, event.Name)
			} else if event.Has(fsnotify.Remove) || event.Has(fsnotify.Rename) {
				r.forget(event.Name)
			}
		case <-r.watcher.Errors: // whatever it is, events were lost
			r.forget(r.dir.Path(Registry))
			r.survey(ctx, r.dir.Path(Registry))
		}
	}
}

func (r *registry) survey(ctx context.Context, top string) {
	// What has gone meanwhile needs no more than to be left out.
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error {
		switch {
		case entry == nil || strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			if err := r.watcher.Add(path); err != nil {
				r.log.Warn("drivers cannot register", "directory", path, "error", err)
			}
		case entry.Type()&fs.ModeSocket != 0:
			r.forget(path)
			life, end := context.WithCancel(ctx)
			r.sockets[path] = end
			r.running.Go(func() { r.attend(life, path) })
		}
		return nil
	})
}

func (r *registry) forget(top string) {
	for path, end := range r.sockets {
		if path == top || strings.HasPrefix(path, top+"/") {
			end()
			delete(r.sockets, path)
		}
	}
}

// attend keeps a plugin registered while its socket is there. It may not be listening yet.
func (r *registry) attend(ctx context.Context, socket string) {
	const longest = 30 * time.Second
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, longest) {
		leave, err := r.register(ctx, socket)
		if err == nil {
			<-ctx.Done()
			leave()
			return
		}
		if wait > time.Second && wait <= 2*time.Second {
			r.log.Warn("a driver cannot be registered", "socket", socket, "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}

func (r *registry) register(ctx context.Context, socket string) (leave func(), err error) {
	err = Call(ctx, socket, func(ctx context.Context, connection *grpc.ClientConn) error {
		registrar := api.NewRegistrationClient(connection)
		info, err := registrar.GetInfo(ctx, &api.InfoRequest{})
		if err != nil {
			return err
		}
		plugin := Plugin{Name: info.Name, Versions: info.SupportedVersions}
		plugin.Socket, plugin.InPod = r.dir.OnHost(cmp.Or(info.Endpoint, r.dir.InPods(socket)))
		if handler := r.handlers[info.Type]; handler == nil {
			err = fmt.Errorf("no handler registered for plugin type: %s", info.Type)
		} else {
			leave, err = handler(ctx, plugin)
		}
		status := &api.RegistrationStatus{PluginRegistered: err == nil}
		if err != nil {
			status.Error = err.Error()
		}
		_, untold := registrar.NotifyRegistrationStatus(ctx, status)
		if err == nil && untold != nil {
			leave()
		}
		return cmp.Or(err, untold)
	})
	return leave, err
}
