package node

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	podresource "k8s.io/component-helpers/resource"
	"k8s.io/utils/cpuset"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
)

// exclusiveCPUs returns how many CPUs the static policy gives a container for itself.
func exclusiveCPUs(pod *corev1.Pod, container *corev1.Container) int {
	milli := container.Resources.Requests.Cpu().MilliValue()
	if pod.Status.QOSClass != corev1.PodQOSGuaranteed || milli%1000 != 0 || podresource.IsPodLevelResourcesSet(pod) {
		return 0
	}
	return int(milli / 1000)
}

// takeCPUs picks n of the free CPUs: whole cores as far as they go, then from the cores that are
// most broken up already. It returns fewer if there are fewer.
func takeCPUs(cores [][]int, free cpuset.CPUSet, n int) cpuset.CPUSet {
	var taken []int
	var rest []cpuset.CPUSet
	for _, core := range cores {
		if left := free.Intersection(cpuset.New(core...)); left.Size() == len(core) && len(core) <= n-len(taken) {
			taken = append(taken, core...)
		} else {
			rest = append(rest, left)
		}
	}
	slices.SortStableFunc(rest, func(a, b cpuset.CPUSet) int { return a.Size() - b.Size() })
	for _, left := range rest {
		taken = append(taken, left.List()[:min(left.Size(), n-len(taken))]...)
	}
	return cpuset.New(taken...)
}

func (a *agent) managesCPUs() bool { return a.Settings.StaticCPUs && len(a.Cores) > 0 }

// sharedCPUs returns those that no container has for itself.
func (a *agent) sharedCPUs() cpuset.CPUSet {
	shared := cpuset.New(slices.Concat(a.Cores...)...)
	for _, state := range a.pods {
		for _, c := range state.containers {
			shared = shared.Difference(c.cpus)
		}
	}
	return shared
}

func (a *agent) reservedCPUs() cpuset.CPUSet {
	if !a.Settings.ReservedCPUs.IsEmpty() {
		return a.Settings.ReservedCPUs
	}
	return takeCPUs(a.Cores, cpuset.New(slices.Concat(a.Cores...)...), int(a.Settings.Reserved.Cpu().Value()))
}

// cpusFor returns the CPUs of a container's next run. It keeps its own until its Pod ends, and
// an init container passes its own on.
func (a *agent) cpusFor(state *podState, m member) (string, error) {
	if !a.managesCPUs() {
		return "", nil
	}
	for _, other := range state.members() {
		if other.role == initRole && other.name != m.name && other.exited() {
			a.releaseCPUs(other.containerState)
		}
	}
	wanted := exclusiveCPUs(state.pod, m.spec)
	if wanted == 0 {
		return a.sharedCPUs().String(), nil
	}
	if m.cpus.IsEmpty() {
		taken := takeCPUs(a.Cores, a.sharedCPUs().Difference(a.reservedCPUs()), wanted)
		if taken.Size() < wanted {
			return "", fmt.Errorf("not enough cpus available to satisfy request: requested=%d, available=%d", wanted, taken.Size())
		}
		m.cpus = taken
	}
	return m.cpus.String(), nil
}

func (a *agent) releaseCPUs(containers ...*containerState) {
	for _, c := range containers {
		if !c.cpus.IsEmpty() {
			c.cpus = cpuset.CPUSet{}
			a.chores.Add(pinning)
		}
	}
}

// decidePins keeps the containers that have no CPUs of their own on the shared ones.
func (a *agent) decidePins() loop.Plan {
	if !a.managesCPUs() {
		return loop.Plan{}
	}
	var steps []loop.Step
	shared := a.sharedCPUs().String()
	for _, state := range a.podsWhere((*podState).anyRunning) {
		for _, c := range state.containers {
			if !c.running() || !c.cpus.IsEmpty() || c.pinned == shared {
				continue
			}
			id := c.current.ID
			steps = append(steps, loop.Effect(func(ctx context.Context) error { return a.Runtime.Pin(ctx, id, shared) }).Done(func(result client.Result) {
				if result.Err == nil && c.current.ID == id {
					c.pinned = shared
				}
			}))
		}
	}
	return loop.Do(steps...)
}
