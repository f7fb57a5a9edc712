package oci

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime"
)

const (
	// specVersion is the oldest that has all we use, so that old engines accept it.
	specVersion = "1.0.2"
	defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// specification describes a container, whose root is mounted, to the engine.
func (r *Runtime) specification(c *container, spec runtime.ContainerSpec, image v1.Config, hostname string) (*specs.Spec, error) {
	security := effectiveSecurity(spec.Pod, spec.Container)
	user, err := resolveUser(c.path(rootDir), image.User, spec.Pod.Spec.SecurityContext, security)
	if err != nil {
		return nil, err
	}
	args := commandLine(spec, image)
	if len(args) == 0 {
		return nil, errors.New("no command specified")
	}
	defaults := []string{defaultPath, "HOSTNAME=" + hostname}
	if spec.Container.TTY {
		defaults = append(defaults, "TERM=xterm")
	}
	config := &specs.Spec{
		Version: specVersion,
		Root:    &specs.Root{Path: c.path(rootDir), Readonly: isTrue(security.ReadOnlyRootFilesystem)},
		Process: &specs.Process{
			Args: args, Env: mergeEnv(defaults, image.Env, spec.Env), User: user, Terminal: spec.Container.TTY,
			Cwd: path.Join("/", cmp.Or(spec.Container.WorkingDir, image.WorkingDir)),
		},
		Mounts: mounts(c, spec, isTrue(security.Privileged), isTrue(security.ReadOnlyRootFilesystem)),
		Linux: &specs.Linux{
			Namespaces: namespaces(c.sandbox, spec),
			Resources:  &specs.LinuxResources{},
		},
	}
	return config, confine(config, security)
}

func commandLine(spec runtime.ContainerSpec, image v1.Config) []string {
	switch {
	case len(spec.Command) > 0:
		return slices.Concat(spec.Command, spec.Args)
	case len(spec.Args) > 0:
		return slices.Concat(image.Entrypoint, spec.Args)
	}
	return slices.Concat(image.Entrypoint, image.Cmd)
}

// mergeEnv keeps each name's last value, in the place of its first.
func mergeEnv(lists ...[]string) []string {
	var env []string
	places := map[string]int{}
	for _, pair := range slices.Concat(lists...) {
		name, _, ok := strings.Cut(pair, "=")
		if place, seen := places[name]; seen && ok {
			env[place] = pair
		} else if ok {
			places[name] = len(env)
			env = append(env, pair)
		}
	}
	return env
}

func namespaces(s *sandbox, spec runtime.ContainerSpec) []specs.LinuxNamespace {
	list := []specs.LinuxNamespace{{Type: specs.MountNamespace}, {Type: specs.CgroupNamespace}}
	if !spec.Pod.Spec.HostPID {
		list = append(list, specs.LinuxNamespace{Type: specs.PIDNamespace})
	}
	types := map[string]specs.LinuxNamespaceType{"net": specs.NetworkNamespace, "uts": specs.UTSNamespace, "ipc": specs.IPCNamespace}
	for _, kind := range ownNamespaces(spec.Pod) {
		list = append(list, specs.LinuxNamespace{Type: types[kind], Path: s.namespacePath(kind)})
	}
	return list
}

func mounts(c *container, spec runtime.ContainerSpec, privileged, readOnlyRoot bool) []specs.Mount {
	s := c.sandbox
	access := map[bool]string{true: "ro", false: "rw"}
	special := func(target, kind string, options ...string) specs.Mount {
		return specs.Mount{Destination: target, Type: kind, Source: kind, Options: append(options, "nosuid")}
	}
	bind := func(target, source string, readOnly bool, options ...string) specs.Mount {
		return specs.Mount{Destination: target, Type: "bind", Source: source, Options: append(options, "rbind", "rprivate", access[readOnly])}
	}
	shm := s.path(shmDir)
	if spec.Pod.Spec.HostIPC {
		shm = "/dev/shm"
	}
	list := []specs.Mount{
		special("/proc", "proc", "noexec", "nodev"),
		special("/dev", "tmpfs", "strictatime", "mode=755", "size=65536k"),
		special("/dev/pts", "devpts", "noexec", "newinstance", "ptmxmode=0666", "mode=0620", "gid=5"),
		special("/dev/mqueue", "mqueue", "noexec", "nodev"),
		special("/sys", "sysfs", "noexec", "nodev", access[!privileged]),
		special("/sys/fs/cgroup", "cgroup", "noexec", "nodev", "relatime", access[!privileged]),
		bind("/dev/shm", shm, false, "nosuid", "nodev", "noexec"),
		bind("/etc/hosts", s.path("hosts"), false),
		bind("/etc/hostname", s.path("hostname"), readOnlyRoot),
		bind("/etc/resolv.conf", s.path("resolv.conf"), readOnlyRoot),
	}
	if at := spec.Container.TerminationMessagePath; at != "" {
		list = append(list, bind(path.Join("/", at), c.path(messageFile), false))
	}
	for _, m := range spec.Mounts {
		target := path.Join("/", m.Target)
		list = slices.DeleteFunc(list, func(other specs.Mount) bool {
			// The host's /dev comes with its own mounts.
			return other.Destination == target || target == "/dev" && other.Type != "bind" && path.Dir(other.Destination) == target
		})
		list = append(list, bind(target, m.Source, m.ReadOnly))
	}
	// A mount would hide the deeper ones made before it.
	slices.SortStableFunc(list, func(a, b specs.Mount) int {
		return strings.Count(a.Destination, "/") - strings.Count(b.Destination, "/")
	})
	return list
}

// parseSignal reads an image's stop signal: a number, or a name such as SIGQUIT or RTMIN+3.
func parseSignal(text string) (unix.Signal, error) {
	const firstRealTime, lastRealTime = 34, 64
	name := strings.TrimPrefix(strings.ToUpper(cmp.Or(text, "TERM")), "SIG")
	if signal := unix.SignalNum("SIG" + name); signal != 0 {
		return signal, nil
	}
	base := 0
	if offset, ok := strings.CutPrefix(name, "RTMIN"); ok {
		base, name = firstRealTime, cmp.Or(offset, "0")
	} else if offset, ok := strings.CutPrefix(name, "RTMAX"); ok {
		base, name = lastRealTime, cmp.Or(offset, "0")
	}
	n, err := strconv.Atoi(name)
	if err != nil || base+n < 1 || base+n > lastRealTime {
		return 0, fmt.Errorf("the image's stop signal %q is not a signal", text)
	}
	return unix.Signal(base + n), nil
}

func isTrue(flag *bool) bool { return flag != nil && *flag }
