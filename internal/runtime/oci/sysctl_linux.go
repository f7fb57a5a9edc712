package oci

import (
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// defaultSysctls lets anyone bind a low port, and ping, as under containerd.
func defaultSysctls(pod *corev1.Pod) []corev1.Sysctl {
	if pod.Spec.HostNetwork {
		return nil
	}
	return []corev1.Sysctl{
		{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"},
		{Name: "net.ipv4.ping_group_range", Value: "0 2147483647"},
	}
}

func askedSysctls(pod *corev1.Pod) []corev1.Sysctl {
	if pod.Spec.SecurityContext == nil {
		return nil
	}
	return pod.Spec.SecurityContext.Sysctls
}

// sysctlPath returns a setting's file in /proc/sys, if that belongs to a namespace of the Pod's.
// A name's first separator is the one that it uses throughout: the other is part of a word.
func sysctlPath(pod *corev1.Pod, name string) (string, error) {
	path := name
	if at := strings.IndexAny(name, "./"); at >= 0 && name[at] == '.' {
		path = strings.NewReplacer(".", "/", "/", ".").Replace(name)
	}
	var kind string
	switch {
	case !fs.ValidPath(path):
		return "", fmt.Errorf("%q is not the name of a sysctl", name)
	case strings.HasPrefix(path, "net/"):
		kind = "net"
	case path == "kernel/domainname":
		kind = "uts"
	case path == "kernel/sem" || strings.HasPrefix(path, "kernel/shm") || strings.HasPrefix(path, "kernel/msg") || strings.HasPrefix(path, "fs/mqueue/"):
		kind = "ipc"
	}
	if !slices.Contains(ownNamespaces(pod), kind) {
		return "", fmt.Errorf("sysctl %q is not in a separate kernel namespace", name)
	}
	return path, nil
}

// writeSysctls is called on a thread that is in the Pod's namespaces.
func writeSysctls(pod *corev1.Pod, settings []corev1.Sysctl) error {
	for _, setting := range settings {
		path, err := sysctlPath(pod, setting.Name)
		if err != nil {
			return err
		}
		if err := os.WriteFile("/proc/sys/"+path, []byte(setting.Value), 0); err != nil {
			return fmt.Errorf("set sysctl %s to %q: %w", setting.Name, setting.Value, err)
		}
	}
	return nil
}

// setSysctls sets those that a Pod asks for. It follows the network, whose links they may name.
func setSysctls(s *sandbox, pod *corev1.Pod) error {
	if len(askedSysctls(pod)) == 0 || s.HostID != 0 {
		return nil
	}
	return s.enter(ownNamespaces(pod), func() error { return writeSysctls(pod, askedSysctls(pod)) })
}

// engineSysctls returns those that are left to the engine: in a user namespace, only its own root
// may set some, and the IDs in a value are its own.
func engineSysctls(s *sandbox, pod *corev1.Pod) (map[string]string, error) {
	if s.HostID == 0 {
		return nil, nil
	}
	settings := map[string]string{}
	for _, setting := range askedSysctls(pod) {
		path, err := sysctlPath(pod, setting.Name)
		if err != nil {
			return nil, err
		}
		settings[strings.ReplaceAll(path, "/", ".")] = setting.Value
	}
	return settings, nil
}
