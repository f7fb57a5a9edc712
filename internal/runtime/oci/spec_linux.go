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
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

const (
	// specVersion is the oldest that has all we use, so that old engines accept it.
	specVersion = "1.0.2"
	defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
)

// specification describes a container, whose root is mounted, to the engine.
func (r *Runtime) specification(at *stage, spec runtime.ContainerSpec, image v1.Config, hostname string) (*specs.Spec, error) {
	c := at.c
	security := runtime.EffectiveSecurity(spec.Pod, spec.Container)
	user, err := resolveUser(c.path(rootDir), image.User, spec.Pod.Spec.SecurityContext, security)
	if err != nil {
		return nil, err
	}
	args := commandLine(spec, image)
	if len(args) == 0 {
		return nil, errors.New("no command specified")
	}
	for _, variable := range spec.Env {
		if name, value, _ := strings.Cut(variable, "="); strings.ContainsRune(value, 0) {
			return nil, fmt.Errorf("invalid environment variable %q: its value contains a NUL byte", name)
		}
	}
	defaults := []string{defaultPath, "HOSTNAME=" + hostname}
	if spec.Container.TTY {
		defaults = append(defaults, "TERM=xterm")
	}
	processes, err := r.processNamespace(c.sandbox, spec)
	if err != nil {
		return nil, err
	}
	root, err := at.reachable(c.path(rootDir))
	if err != nil {
		return nil, err
	}
	config := &specs.Spec{
		Version: specVersion,
		Root:    &specs.Root{Path: root, Readonly: isTrue(security.ReadOnlyRootFilesystem)},
		Process: &specs.Process{
			Args: args, Env: mergeEnv(defaults, image.Env, spec.Env), User: user, Terminal: spec.Container.TTY,
			Cwd: path.Join("/", cmp.Or(spec.Container.WorkingDir, image.WorkingDir)),
		},
		Linux: c.sandbox.linux(spec.Pod, processes),
	}
	privileged := isTrue(security.Privileged)
	if privileged && r.cgroups.base.Unified() && c.sandbox.HostID == 0 { // As under containerd, it sees the host's cgroups.
		config.Linux.Namespaces = slices.DeleteFunc(config.Linux.Namespaces, func(n specs.LinuxNamespace) bool { return n.Type == specs.CgroupNamespace })
	}
	if config.Linux.Sysctl, err = engineSysctls(c.sandbox, spec.Pod); err != nil {
		return nil, err
	}
	if err := r.addMounts(config, at, spec, privileged); err != nil {
		return nil, err
	}
	if err := addImageVolumes(config, at, image.Volumes); err != nil {
		return nil, err
	}
	if err := r.confine(config, security); err != nil {
		return nil, err
	}
	return config, r.addDevices(config, spec)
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

// linux puts a container in its Pod's namespaces. Its processes get one of their own, unless
// they are the host's or there is the path of another to join.
func (s *sandbox) linux(pod *corev1.Pod, processes string) *specs.Linux {
	list := []specs.LinuxNamespace{{Type: specs.MountNamespace}, {Type: specs.CgroupNamespace}}
	if !pod.Spec.HostPID {
		list = append(list, specs.LinuxNamespace{Type: specs.PIDNamespace, Path: processes})
	}
	if s.HostID != 0 {
		list = append(list, specs.LinuxNamespace{Type: specs.UserNamespace, Path: s.namespacePath("user")})
	}
	types := map[string]specs.LinuxNamespaceType{"net": specs.NetworkNamespace, "uts": specs.UTSNamespace, "ipc": specs.IPCNamespace}
	for _, kind := range ownNamespaces(pod) {
		list = append(list, specs.LinuxNamespace{Type: types[kind], Path: s.namespacePath(kind)})
	}
	return &specs.Linux{Namespaces: list, UIDMappings: s.idMappings(), GIDMappings: s.idMappings(), Resources: &specs.LinuxResources{}}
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
