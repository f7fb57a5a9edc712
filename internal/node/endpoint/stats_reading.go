package endpoint

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

// reading is what a node and its running Pods used at one time.
type reading struct {
	at   time.Time
	node runtime.NodeUsage
	cpus int64
	pods []podReading
	// missed says why Pods, or their volumes, are left out.
	missed error
}

type podReading struct {
	*corev1.Pod
	used    runtime.PodUsage
	volumes map[string]runtime.DiskUsage
}

// read fails only if the node itself cannot be measured.
func (h *Handler) read(ctx context.Context, pods []*corev1.Pod, withDisk bool) (*reading, error) {
	node, err := h.Runtime.NodeUsage(ctx)
	if err != nil {
		return nil, err
	}
	r := &reading{node: node}
	if stated := client.Get[*corev1.Node](h.Cluster, object.Key{Name: h.Node}); stated != nil {
		r.cpus = stated.Status.Capacity.Cpu().Value()
		r.node.MemoryCapacity = cmp.Or(node.MemoryCapacity, stated.Status.Capacity.Memory().Value())
		if node.StartedAt.IsZero() {
			r.node.StartedAt = stated.CreationTimestamp.Time
		}
	}
	for _, pod := range pods {
		each := podReading{Pod: pod}
		each.used, err = h.Runtime.PodUsage(ctx, runtime.PodID(pod), withDisk)
		if err == nil && len(each.used.Containers) > 0 {
			if withDisk && h.Volumes != nil {
				each.volumes, err = h.Volumes(ctx, runtime.PodID(pod))
			}
			r.pods = append(r.pods, each)
		}
		r.missed = errors.Join(r.missed, err)
	}
	slices.SortFunc(r.pods, func(a, b podReading) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	r.at = h.Now()
	return r, nil
}

func (p podReading) startedAt() time.Time {
	if p.Status.StartTime != nil {
		return p.Status.StartTime.Time
	}
	return p.used.Containers[0].StartedAt
}

// container returns a container's image and the resources that it has now, which during a
// resize are not those of the spec.
func (p podReading) container(name string) (image string, resources corev1.ResourceRequirements) {
	for _, c := range slices.Concat(p.Spec.InitContainers, p.Spec.Containers) {
		if c.Name == name {
			image, resources = c.Image, c.Resources
		}
	}
	for _, status := range slices.Concat(p.Status.InitContainerStatuses, p.Status.ContainerStatuses, p.Status.EphemeralContainerStatuses) {
		if status.Name == name {
			image, resources = cmp.Or(status.Image, image), *cmp.Or(status.Resources, &resources)
		}
	}
	return image, resources
}
