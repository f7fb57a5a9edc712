package qos

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
)

// Resize gives a Pod's group, and its running containers, the CPU and memory that pod states.
// running has the ID of each by its name, and update applies limits to one of them. If a memory
// limit would fall below what is in use, nothing changes.
func (t *Tree) Resize(pod *corev1.Pod, running map[string]string, update func(id string, limits cgroup.Limits) error) error {
	type change struct {
		id     string
		limits cgroup.Limits
	}
	group, whole := t.Group(pod.UID, pod.Status.QOSClass), t.Policy().Pod(pod)
	if !group.Only("memory").Exists() {
		return t.AddPod(pod)
	}
	var changes []change
	refusals := []error{tooTight(group, "pod", whole.Memory)}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		id, runs := running[c.Name]
		if !runs {
			continue
		}
		spec := runtime.ContainerSpec{Pod: pod, Container: &c}
		if own := group.Child(id); own.Quota() == 0 { // It may be without one because it owns its CPUs.
			spec.CPUs = own.Read("cpuset.cpus")
		}
		if ownsCPUs(spec) {
			whole.Quota = 0
		}
		limits := t.Policy().Container(spec)
		limits.CPUs = ""
		changes = append(changes, change{id, limits})
		refusals = append(refusals, tooTight(group.Child(id), fmt.Sprintf("container %q", c.Name), limits.Memory))
	}
	if err := utilerrors.NewAggregate(refusals); err != nil {
		return fmt.Errorf("cannot decrease memory limits: %w", err)
	}

	// The Pod grows before its containers and shrinks after them, so that they always fit.
	roomy := whole
	roomy.Memory, roomy.Quota = looser(whole.Memory, group.MemoryLimit()), looser(whole.Quota, group.Quota())
	if err := group.Resize(roomy); err != nil {
		return err
	}
	for _, each := range changes {
		if err := update(each.id, each.limits); err != nil {
			return err
		}
	}
	return cmp.Or(group.Resize(whole), t.weigh(pod.UID, pod.Status.QOSClass, whole.Shares))
}

func looser[T int64 | time.Duration](a, b T) T {
	if a == 0 || b == 0 {
		return 0
	}
	return max(a, b)
}

func tooTight(group cgroup.Group, what string, limit int64) error {
	if used := group.Memory(); limit != looser(limit, group.MemoryLimit()) && used >= limit {
		return fmt.Errorf("attempting to set %s memory limit (%d) below current usage (%d)", what, limit, used)
	}
	return nil
}
