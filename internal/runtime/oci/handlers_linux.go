package oci

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

// knownHandlers pairs RuntimeClass handlers with the programs on PATH that they stand for. A
// handler comes from the API, so it must never be looked up there itself.
var knownHandlers = [...][2]string{
	{"crun", "crun"}, {"runc", "runc"}, {"youki", "youki"}, {"runsc", "runsc"}, {"gvisor", "runsc"},
	{"kata", "kata-runtime"}, {"nvidia", "nvidia-container-runtime"},
}

// handlerPath returns the program for a handler, or "" if there is none.
func (r *Runtime) handlerPath(handler string) string {
	if r.config.HandlerDir != "" && filepath.Base(handler) == handler {
		if path, err := exec.LookPath(filepath.Join(r.config.HandlerDir, handler)); err == nil {
			return path
		}
	}
	for _, known := range knownHandlers {
		if known[0] == handler {
			if path, err := exec.LookPath(known[1]); err == nil {
				return path
			}
		}
	}
	return ""
}

// engineFor returns the engine that a handler names.
func (r *Runtime) engineFor(handler string) (*engine, error) {
	if handler == "" {
		return r.engine, nil
	}
	path := r.handlerPath(handler)
	if path == "" {
		return nil, fmt.Errorf("failed to get sandbox runtime: no runtime for %q is configured", handler)
	}
	e, host := &engine{Path: path}, r.cgroups.base
	switch e.family() {
	case "crun":
		if flaw := crunFlaw(e.banner, host.Unified(), host.Split()); flaw != "" {
			return nil, fmt.Errorf("failed to get sandbox runtime: %s %s", path, flaw)
		}
		e.OwnCgroups = !host.Unified()
	case "runc":
	default:
		e.NeedsDelete = true
	}
	return e, nil
}

// Features lists the handlers that were there when it was first asked.
func (r *Runtime) Features() runtime.Features { return r.features() }

func (r *Runtime) findFeatures() runtime.Features {
	var names []string
	for _, known := range knownHandlers {
		names = append(names, known[0])
	}
	added, _ := os.ReadDir(r.config.HandlerDir) // There is seldom such a directory.
	for _, entry := range added {
		names = append(names, entry.Name())
	}
	names = slices.DeleteFunc(names, func(name string) bool { return r.handlerPath(name) == "" })
	slices.Sort(names)
	features := runtime.Features{AppArmor: appArmorParser() != "", StrictGroups: true}
	// The runtime makes these mounts itself, so they depend on the kernel and not on the engine.
	able := &corev1.NodeRuntimeHandlerFeatures{
		RecursiveReadOnlyMounts: new(kernelAtLeast(5, 12)),
		UserNamespaces:          new(kernelAtLeast(5, 19) && exists("/proc/self/ns/user")),
	}
	for _, name := range append([]string{""}, slices.Compact(names)...) {
		features.Handlers = append(features.Handlers, corev1.NodeRuntimeHandler{Name: name, Features: able})
	}
	return features
}

func kernelAtLeast(major, minor int) bool {
	var system unix.Utsname
	var has [2]int
	if unix.Uname(&system) != nil {
		return false
	}
	_, err := fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &has[0], &has[1])
	return err == nil && slices.Compare(has[:], []int{major, minor}) >= 0
}
