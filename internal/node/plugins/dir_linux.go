package plugins

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/moby/sys/atomicwriter"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/proa-project/proa/internal/mounts"
)

// Usual is where drivers look for the kubelet's directory.
const Usual = "/var/lib/kubelet"

// The parts of a Dir.
const (
	Registry      = "plugins_registry"
	DevicePlugins = "device-plugins"
	Data          = "plugins"
	Pods          = "pods"
)

// Dir is one node's stand-in for Usual. Pods that mount that get this, so that nodes and clusters
// can share a machine, with a kubelet too.
type Dir string

// Path returns where a part of it is.
func (d Dir) Path(parts ...string) string {
	return filepath.Join(append([]string{string(d)}, parts...)...)
}

// OnHost returns where a path that a driver names really is, and whether that is elsewhere.
func (d Dir) OnHost(path string) (_ string, moved bool) {
	rest, within := strings.CutPrefix(filepath.Clean(path)+"/", Usual+"/")
	if !within || strings.HasPrefix(rest, "seccomp/") { // runtimes read profiles from the host's own
		return path, false
	}
	return d.Path(rest), true
}

// InPods is the reverse of OnHost.
func (d Dir) InPods(path string) string { return Usual + strings.TrimPrefix(path, string(d)) }

// Share makes the directory, as a mount through which drivers' own mounts reach the host.
func (d Dir) Share() error {
	if err := os.MkdirAll(d.Path(Pods), 0o700); err != nil {
		return err
	}
	if holder, err := mounts.Holder(string(d)); err != nil || mounts.Shared(holder) {
		return err
	}
	if err := mounts.Mount(string(d), string(d), "", unix.MS_BIND|unix.MS_REC, ""); err != nil {
		return err
	}
	return mounts.Mount("", string(d), "", unix.MS_SHARED|unix.MS_REC, "")
}

// Unmount ends every mount, as a reboot would. The volumes are mounted afresh at the next start.
func (d Dir) Unmount() error {
	return errors.Join(mounts.UnmountBeneath(string(d)), mounts.Clear(string(d)))
}

// byShortPath gives a socket a path that fits in an address, however deep the directory.
func byShortPath[T any](path string, use func(string) (T, error)) (result T, err error) {
	dir, err := os.OpenFile(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return result, err
	}
	defer func() { _ = dir.Close() }()
	result, err = use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
	if failure, is := errors.AsType[*net.OpError](err); is {
		failure.Addr = &net.UnixAddr{Net: "unix", Name: path}
	}
	return result, err
}

// Listen leaves the socket's file behind when it is closed.
func Listen(path string) (net.Listener, error) {
	return byShortPath(path, func(short string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: short})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false)
		return listener, nil
	})
}

// Patience is how long a driver has to answer.
const Patience = 2 * time.Minute

// Connect returns a client that dials when it is first used.
func Connect(socket string) (*grpc.ClientConn, error) {
	return grpc.NewClient("passthrough:///localhost", grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			return byShortPath(socket, func(short string) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, "unix", short) })
		}))
}

// Call has a connection of its own, so that a driver which has just come back is reached at once.
func Call(ctx context.Context, socket string, call func(context.Context, *grpc.ClientConn) error) error {
	connection, err := Connect(socket)
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }()
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return call(ctx, connection)
}

// Load reads a record. One that does not exist leaves the value as it is.
func Load(path string, value any) error {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, value)
	}
	if err != nil {
		return fmt.Errorf("%s is damaged (%w): stop the Pods that it is for, and delete it", path, err)
	}
	return nil
}

// Save writes a record, whole or not at all.
func Save(path string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, data, 0o600)
}
