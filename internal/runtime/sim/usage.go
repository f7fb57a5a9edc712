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
	if share := r.shares[measured.Pod]; share.Container == measured.Name {
		usage.Millicores += share.Millicores
	}
	if measured.cpuLimit > 0 {
		usage.Millicores = min(usage.Millicores, measured.cpuLimit)
	}
	usage.Memory, usage.RSS, usage.Tasks = usage.WorkingSet, usage.WorkingSet, 1
	usage.CPU = measured.earlierCPU + r.clock.Now().Sub(measured.usageSince)/1000*time.Duration(usage.Millicores)
	return usage
}

// closeBooks must come before anything that changes how much CPU a run uses.
func (r *Runtime) closeBooks(of *run) {
	of.earlierCPU, of.usageSince = r.usageOf(of).CPU, r.clock.Now()
}

// Share is a Pod's part in the demand on its workload. It comes on top of a container's script.
type Share struct {
	Container  string
	Millicores int64
}

// SetShare holds until it is called again, through restarts of the container.
func (r *Runtime) SetShare(pod types.UID, share Share) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.shares[pod] == share || r.sandboxes[pod] == nil {
		return
	}
	for _, each := range r.runsOf(pod) {
		r.closeBooks(each)
	}
	if r.shares == nil {
		r.shares = map[types.UID]Share{}
	}
	r.shares[pod] = share
}

// Rescript implements node.Script. A container that now uses more memory than its limit is killed.
func (r *Runtime) Rescript(pod *corev1.Pod) (uses bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, each := range r.runsOf(pod.UID) {
		spec := specOf(pod, each.Name)
		if spec == nil || each.Exit != nil {
			continue
		}
		if script, err := r.scripts.of(pod, spec); err == nil {
			r.closeBooks(each)
			each.script.usage, each.script.diskBytes = script.usage, script.diskBytes
			r.enforceLimit(each)
		}
		uses = uses || each.script.usage.WorkingSet > 0 || each.script.diskBytes > 0
	}
	return uses
}

// specOf returns nil for an ephemeral container.
func specOf(pod *corev1.Pod, name string) *corev1.Container {
	for _, list := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		if i := slices.IndexFunc(list, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
			return &list[i]
		}
	}
	return nil
}

func (r *Runtime) enforceLimit(limited *run) {
	if limited.memoryLimit > 0 && limited.script.usage.WorkingSet > limited.memoryLimit && !limited.outOfMemory {
		limited.outOfMemory = true
		r.endAfter(limited, 0, killedCode)
	}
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
			usage.Disk.Used += each.script.diskBytes
		}
	}
	usage.CPU += r.endedCPU
	usage.Pods = usage.Usage
	add(&usage.Usage, runtime.Usage{WorkingSet: r.burden})
	return usage, nil
}

// BurdenOf returns the memory that a Node says is used outside its Pods.
func BurdenOf(node *corev1.Node) (int64, error) {
	var stated script
	text, has := node.Annotations[MemoryAnnotation]
	if !has {
		return 0, nil
	}
	err := stated.set("memory", text)
	return stated.usage.WorkingSet, err
}

// Burden implements node.Script.
func (r *Runtime) Burden(node *corev1.Node) (changed bool) {
	bytes, _ := BurdenOf(node) // the simulator tells of a mistake
	r.mu.Lock()
	defer r.mu.Unlock()
	changed, r.burden = r.burden != bytes, bytes
	return changed
}

// PodUsage implements runtime.Meter.
func (r *Runtime) PodUsage(_ context.Context, pod types.UID, _ bool) (usage runtime.PodUsage, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, each := range r.runsOf(pod) {
		if each.Exit == nil {
			used := runtime.ContainerUsage{ID: each.ID, Name: each.Name, StartedAt: each.StartedAt, Usage: r.usageOf(each)}
			used.Layer.Bytes = each.script.diskBytes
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
		spec := specOf(pod, each.Name)
		if spec == nil || each.Exit != nil {
			continue
		}
		limit, used := spec.Resources.Limits.Memory().Value(), each.script.usage.WorkingSet
		if limit > 0 && used > limit {
			return fmt.Errorf("cannot decrease memory limits: attempting to set container %q memory limit (%d) below current usage (%d)", spec.Name, limit, used)
		}
		r.closeBooks(each)
		each.memoryLimit, each.cpuLimit = limit, spec.Resources.Limits.Cpu().MilliValue()
	}
	return nil
}
