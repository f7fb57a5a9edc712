package oci

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	goruntime "runtime"
	"slices"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

const threadNamespaces = "/proc/thread-self/ns/"

// ownNamespaces lists the kinds of namespace that a Pod does not share with the host.
func ownNamespaces(pod *corev1.Pod) []string {
	var kinds []string
	if !pod.Spec.HostNetwork {
		kinds = append(kinds, "net", "uts")
	}
	if !pod.Spec.HostIPC {
		kinds = append(kinds, "ipc")
	}
	return kinds
}

func cloneFlag(kind string) int {
	return map[string]int{"net": unix.CLONE_NEWNET, "uts": unix.CLONE_NEWUTS, "ipc": unix.CLONE_NEWIPC}[kind]
}

// pinNamespaces makes a Pod's namespaces. Bind mounts keep them alive, with no process.
func pinNamespaces(s *sandbox, spec runtime.SandboxSpec) error {
	kinds := ownNamespaces(spec.Pod)
	setUp := func() error {
		if slices.Contains(kinds, "uts") {
			if err := unix.Sethostname([]byte(spec.Hostname)); err != nil {
				return fmt.Errorf("set the hostname %q: %w", spec.Hostname, err)
			}
		}
		return writeSysctls(spec.Pod, defaultSysctls(spec.Pod))
	}
	if s.HostID != 0 {
		if err := pinUserNamespace(s, kinds); err != nil {
			return err
		}
		return s.enter(kinds, setUp)
	}
	return visit(kinds, func() error {
		for _, kind := range kinds {
			if err := unix.Unshare(cloneFlag(kind)); err != nil {
				return fmt.Errorf("make a %s namespace: %w", kind, err)
			}
			if err := pin(threadNamespaces+kind, s.namespacePath(kind)); err != nil {
				return err
			}
		}
		return setUp()
	})
}

func pin(namespace, path string) error {
	if err := os.WriteFile(path, nil, 0o600); err != nil {
		return err
	}
	return mount(namespace, path, "", unix.MS_BIND, "")
}

// enter runs work on a thread that is in some of the Pod's namespaces.
func (s *sandbox) enter(kinds []string, work func() error) error {
	return visit(kinds, func() error {
		for _, kind := range kinds {
			namespace, err := os.Open(s.namespacePath(kind))
			if err != nil {
				return err
			}
			if err := errors.Join(unix.Setns(int(namespace.Fd()), cloneFlag(kind)), namespace.Close()); err != nil {
				return fmt.Errorf("enter the Pod's %s namespace: %w", kind, err)
			}
		}
		return work()
	})
}

// visit runs work on a thread of its own, which work may move to other namespaces of the
// given kinds, and then brings the thread home.
func visit(kinds []string, work func() error) error {
	result := make(chan error, 1)
	go func() {
		goruntime.LockOSThread()
		var homes []*os.File
		defer func() { closeAll(homes...) }()
		for _, kind := range kinds {
			home, err := os.Open(threadNamespaces + kind)
			if err != nil {
				goruntime.UnlockOSThread()
				result <- err
				return
			}
			homes = append(homes, home)
		}
		err := work()
		var lost error
		for _, home := range homes {
			lost = errors.Join(lost, unix.Setns(int(home.Fd()), 0))
		}
		if lost == nil { // Otherwise the thread ends with this goroutine.
			goruntime.UnlockOSThread()
		}
		result <- errors.Join(err, lost)
	}()
	return <-result
}

// Dial connects to a TCP port on a Pod's loopback.
func (r *Runtime) Dial(ctx context.Context, pod types.UID, port int32) (conn net.Conn, err error) {
	s, running := r.sandbox(pod)
	if running == nil {
		return nil, fmt.Errorf("the sandbox of Pod %s is not running", pod)
	}
	// Given an address, and not a name, the dialer makes its socket on the calling thread.
	dial := func() (err error) {
		var dialer net.Dialer
		if conn, err = dialer.DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			return nil
		}
		if conn, _ = dialer.DialContext(ctx, "tcp", fmt.Sprint("[::1]:", port)); conn != nil {
			return nil
		}
		return err
	}
	if running.HostNetwork {
		err = dial()
	} else {
		err = s.enter([]string{"net"}, dial)
	}
	return conn, err
}
