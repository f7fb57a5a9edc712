package eviction

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"
	corehelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/proa-project/proa/internal/runtime"
)

// Candidate is a Pod with what it uses.
type Candidate struct {
	Pod *corev1.Pod
	runtime.PodUsage
	Volumes map[string]runtime.DiskUsage
}

func usedBy(c *runtime.ContainerUsage, name corev1.ResourceName) int64 {
	if name == corev1.ResourceMemory {
		return c.WorkingSet
	}
	return c.Layer.Bytes + c.Logs.Bytes
}

// uses leaves volumes in memory out of the disk's sum: they count as memory.
func (c *Candidate) uses(name corev1.ResourceName) (total int64) {
	switch name {
	case corev1.ResourceMemory:
		return c.WorkingSet
	case corev1.ResourceEphemeralStorage:
		for i := range c.Containers {
			total += usedBy(&c.Containers[i], name)
		}
		for _, v := range c.Pod.Spec.Volumes {
			if v.ConfigMap != nil || v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault {
				total += c.Volumes[v.Name].Bytes
			}
		}
	case inodes:
		for i := range c.Containers {
			total += c.Containers[i].Layer.Inodes
		}
		for _, v := range c.Volumes {
			total += v.Inodes
		}
	default:
		return c.Tasks
	}
	return total
}

// First returns the candidate to evict for want of a resource: of those that use more than they
// requested, if any do, the one of lowest priority that is furthest over.
func First(candidates []Candidate, name corev1.ResourceName) *Candidate {
	rank := func(c *Candidate) []int64 {
		request := podresource.PodRequests(c.Pod, podresource.PodResourcesOptions{})[name]
		excess, within := c.uses(name)-request.Value(), int64(0)
		if excess <= 0 && name != inodes && name != pids {
			within = 1
		}
		return []int64{within, int64(corehelpers.PodPriority(c.Pod)), -excess}
	}
	var first *Candidate
	var best []int64
	for i := range candidates {
		if own := rank(&candidates[i]); first == nil || slices.Compare(own, best) < 0 {
			first, best = &candidates[i], own
		}
	}
	return first
}

func bytesOf(n int64) *resource.Quantity { return resource.NewQuantity(n, resource.BinarySI) }

func (c *Candidate) specOf(container string) *corev1.Container {
	for _, list := range [][]corev1.Container{c.Pod.Spec.Containers, c.Pod.Spec.InitContainers} {
		if i := slices.IndexFunc(list, func(spec corev1.Container) bool { return spec.Name == container }); i >= 0 {
			return &list[i]
		}
	}
	return &corev1.Container{}
}

// Explain returns the message of a Pod that is evicted for a shortage.
func (s *Shortage) Explain(c *Candidate) string {
	name := s.Signal.Resource()
	message := fmt.Sprintf("The node was low on resource: %s. Threshold quantity: %v, available: %v. ",
		name, bytesOf(s.Free.Of(s.Capacity)), bytesOf(max(s.Available, 0)))
	for i := range c.Containers {
		used := &c.Containers[i]
		request := c.specOf(used.Name).Resources.Requests[name]
		if name != inodes && name != pids && usedBy(used, name) > request.Value() {
			message += fmt.Sprintf("Container %s was using %v, request is %s, has larger consumption of %s. ",
				used.Name, bytesOf(usedBy(used, name)), request.String(), name)
		}
	}
	return message
}

// HasDiskLimits reports whether Overrun could ever object to a Pod.
func HasDiskLimits(pod *corev1.Pod) bool {
	limited := func(c corev1.Container) bool {
		_, has := c.Resources.Limits[corev1.ResourceEphemeralStorage]
		return has
	}
	return slices.ContainsFunc(pod.Spec.Containers, limited) || slices.ContainsFunc(pod.Spec.InitContainers, limited) ||
		slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil && v.EmptyDir.SizeLimit != nil })
}

// Overrun says which of its own storage limits a Pod has passed, or returns "".
func (c *Candidate) Overrun() string {
	const storage = corev1.ResourceEphemeralStorage
	over := func(used int64, limit resource.Quantity) bool { return limit.Value() > 0 && used > limit.Value() }
	for _, v := range c.Pod.Spec.Volumes {
		if v.EmptyDir == nil {
			continue
		}
		if limit := *cmp.Or(v.EmptyDir.SizeLimit, &resource.Quantity{}); over(c.Volumes[v.Name].Bytes, limit) {
			return fmt.Sprintf("Usage of EmptyDir volume %q exceeds the limit %q. ", v.Name, limit.String())
		}
	}
	if limit := podresource.PodLimits(c.Pod, podresource.PodResourcesOptions{})[storage]; over(c.uses(storage), limit) {
		return fmt.Sprintf("Pod ephemeral local storage usage exceeds the total limit of containers %s. ", limit.String())
	}
	for i := range c.Containers {
		used := &c.Containers[i]
		if limit := c.specOf(used.Name).Resources.Limits[storage]; over(usedBy(used, storage), limit) {
			return fmt.Sprintf("Container %s exceeded its local ephemeral storage limit %q. ", used.Name, limit.String())
		}
	}
	return ""
}
