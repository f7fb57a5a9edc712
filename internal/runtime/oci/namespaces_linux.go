package oci

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	goruntime "runtime"
	"slices"
	"strings"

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

// pinNamespaces makes a Pod's namespaces. Bind mounts keep them alive, with no process.
func pinNamespaces(s *sandbox, spec runtime.SandboxSpec) error {
	kinds := ownNamespaces(spec.Pod)
	settings, err := sysctls(spec.Pod)
	if err != nil {
		return err
	}
	return visit(kinds, func() error {
		flags := map[string]int{"net": unix.CLONE_NEWNET, "uts": unix.CLONE_NEWUTS, "ipc": unix.CLONE_NEWIPC}
		for _, kind := range kinds {
			if err := unix.Unshare(flags[kind]); err != nil {
				return fmt.Errorf("make a %s namespace: %w", kind, err)
			}
			if err := os.WriteFile(s.namespacePath(kind), nil, 0o600); err != nil {
				return err
			}
			if err := mount(threadNamespaces+kind, s.namespacePath(kind), "", unix.MS_BIND, ""); err != nil {
				return err
			}
		}
		if slices.Contains(kinds, "uts") {
			if err := unix.Sethostname([]byte(spec.Hostname)); err != nil {
				return fmt.Errorf("set the hostname %q: %w", spec.Hostname, err)
			}
		}
		for _, setting := range settings {
			if err := os.WriteFile("/proc/sys/"+strings.ReplaceAll(setting.Name, ".", "/"), []byte(setting.Value), 0); err != nil {
				return fmt.Errorf("set sysctl %s to %q: %w", setting.Name, setting.Value, err)
			}
		}
		return nil
	})
}

// sysctls returns what to set in a Pod's namespaces. As on a kubelet that was told nothing
// else, a Pod may ask only for settings that cannot affect another.
func sysctls(pod *corev1.Pod) ([]corev1.Sysctl, error) {
	var settings []corev1.Sysctl
	if !pod.Spec.HostNetwork { // As under containerd, anyone may bind a low port, and ping.
		settings = []corev1.Sysctl{
			{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"},
			{Name: "net.ipv4.ping_group_range", Value: "0 2147483647"},
		}
	}
	if pod.Spec.SecurityContext == nil {
		return settings, nil
	}
	for _, setting := range pod.Spec.SecurityContext.Sysctls {
		var namespace string
		switch strings.ReplaceAll(setting.Name, "/", ".") {
		case "kernel.shm_rmid_forced":
			namespace = "ipc"
		case "net.ipv4.ip_local_port_range", "net.ipv4.ip_local_reserved_ports", "net.ipv4.ip_unprivileged_port_start",
			"net.ipv4.ping_group_range", "net.ipv4.tcp_syncookies", "net.ipv4.tcp_fin_timeout",
			"net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes",
			"net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem":
			namespace = "net"
		default:
			return nil, fmt.Errorf("forbidden sysctl: %q not allowlisted", setting.Name)
		}
		if !slices.Contains(ownNamespaces(pod), namespace) {
			return nil, fmt.Errorf("forbidden sysctl: %q not allowed with host %s enabled", setting.Name, namespace)
		}
		settings = append(settings, setting)
	}
	return settings, nil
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
		return conn, err
	}
	namespace, err := os.Open(s.namespacePath("net"))
	if err != nil {
		return nil, err
	}
	defer closeAll(namespace)
	err = visit([]string{"net"}, func() error {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return fmt.Errorf("enter the Pod's network: %w", err)
		}
		return dial()
	})
	return conn, err
}
