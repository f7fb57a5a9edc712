package oci

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/meter"
)

// NodeUsage implements runtime.Meter.
func (r *Runtime) NodeUsage(context.Context) (runtime.NodeUsage, error) {
	return r.cgroups.meter.Node(r.cgroups.node(), r.config.Dir, r.config.Images.Dir())
}

// PodUsage implements runtime.Meter.
func (r *Runtime) PodUsage(ctx context.Context, pod types.UID, withDisk bool) (_ runtime.PodUsage, err error) {
	s, running := r.sandbox(pod)
	if running == nil {
		return runtime.PodUsage{}, nil
	}
	var containers []runtime.ContainerUsage
	for _, c := range r.runningIn(s) {
		used := runtime.ContainerUsage{ID: idScheme + c.id, Name: c.Name, StartedAt: c.StartedAt}
		if withDisk {
			if used.Layer, err = meter.Files(ctx, c.path(bundleDir+"/upper")); err != nil {
				return runtime.PodUsage{}, err
			}
			if used.Logs, err = meter.Files(ctx, withRotated(c.logPath())...); err != nil {
				return runtime.PodUsage{}, err
			}
		}
		containers = append(containers, used)
	}
	return r.cgroups.meter.Pod(pod, r.cgroups.pod(s), containers, running.HostNetwork), nil
}

// withRotated lists a log and its earlier parts.
func withRotated(log string) (paths []string) {
	dir, name := filepath.Split(log)
	entries, _ := os.ReadDir(dir) // It may have gone with its container.
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), name) {
			paths = append(paths, dir+entry.Name())
		}
	}
	return paths
}
