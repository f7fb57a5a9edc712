package sim

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
)

func (r *Runtime) usageOf(measured *run) runtime.Usage {
	usage := measured.script.usage
	usage.Memory, usage.RSS, usage.Tasks = usage.WorkingSet, usage.WorkingSet, 1
	usage.CPU = r.clock.Now().Sub(measured.StartedAt) / 1000 * time.Duration(usage.Millicores)
	return usage
}

func add(total *runtime.Usage, part runtime.Usage) {
	total.CPU += part.CPU
	total.Millicores += part.Millicores
	total.WorkingSet += part.WorkingSet
	total.Memory, total.RSS = total.WorkingSet, total.WorkingSet
	total.Tasks += part.Tasks
}

// NodeUsage implements runtime.Meter. A simulated machine has the capacity that its Node states.
func (r *Runtime) NodeUsage(context.Context) (usage runtime.NodeUsage, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, each := range r.runs {
		if each.Exit == nil {
			add(&usage.Usage, r.usageOf(each))
		}
	}
	usage.Pods = usage.Usage
	return usage, nil
}

// PodUsage implements runtime.Meter.
func (r *Runtime) PodUsage(_ context.Context, pod types.UID, _ bool) (usage runtime.PodUsage, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, each := range r.runsOf(pod) {
		if each.Exit == nil {
			used := runtime.ContainerUsage{ID: each.ID, Name: each.Name, StartedAt: each.StartedAt, Usage: r.usageOf(each)}
			usage.Containers = append(usage.Containers, used)
			add(&usage.Usage, used.Usage)
		}
	}
	return usage, nil
}

// Resize implements runtime.Runtime.
func (r *Runtime) Resize(_ context.Context, pod *corev1.Pod) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, each := range r.runsOf(pod.UID) {
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			limit, used := c.Resources.Limits.Memory().Value(), each.script.usage.WorkingSet
			if c.Name == each.Name && each.Exit == nil && limit > 0 && used > limit {
				return fmt.Errorf("cannot decrease memory limits: attempting to set container %q memory limit (%d) below current usage (%d)", c.Name, limit, used)
			}
		}
	}
	return nil
}
