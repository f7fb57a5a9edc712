package volume

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/wire"
)

func emptyDir(spec Spec, source *corev1.EmptyDirVolumeSource, pod *corev1.Pod, node corev1.ResourceList) (_ Spec, err error) {
	switch medium := source.Medium; {
	case medium == corev1.StorageMediumDefault:
	case medium == corev1.StorageMediumMemory:
		spec.MemoryBytes = node.Memory().Value()
		for _, limit := range []*resource.Quantity{memoryLimit(pod), source.SizeLimit} {
			if limit != nil && limit.Value() > 0 {
				spec.MemoryBytes = min(spec.MemoryBytes, limit.Value())
			}
		}
	case medium == corev1.StorageMediumHugePages || strings.HasPrefix(string(medium), string(corev1.StorageMediumHugePagesPrefix)):
		spec.HugePageBytes, err = hugePageSize(medium, pod)
	default:
		err = fmt.Errorf("unknown storage medium %q", medium)
	}
	return spec, err
}

// memoryLimit is nil for a Pod that has none as a whole: one container without a limit is enough.
func memoryLimit(pod *corev1.Pod) *resource.Quantity {
	if whole := pod.Spec.Resources; whole != nil && !whole.Limits.Memory().IsZero() {
		return whole.Limits.Memory()
	}
	unlimited := func(c corev1.Container) bool { return c.Resources.Limits.Memory().IsZero() }
	if slices.ContainsFunc(pod.Spec.Containers, unlimited) || slices.ContainsFunc(pod.Spec.InitContainers, unlimited) {
		return nil
	}
	limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	return limits.Memory()
}

// hugePageSize returns the size that a medium names or, if it names none, the one that the Pod requests.
func hugePageSize(medium corev1.StorageMedium, pod *corev1.Pod) (int64, error) {
	var sizes []int64
	for name := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if text, huge := strings.CutPrefix(string(name), corev1.ResourceHugePagesPrefix); huge {
			size, err := wire.ParseQuantity(text)
			if err != nil {
				return 0, err
			}
			sizes = append(sizes, size.Value())
		}
	}
	if text, sized := strings.CutPrefix(string(medium), string(corev1.StorageMediumHugePagesPrefix)); sized {
		wanted, err := wire.ParseQuantity(text)
		if err != nil {
			return 0, fmt.Errorf("medium %s: %w", medium, err)
		}
		sizes = slices.DeleteFunc(sizes, func(size int64) bool { return size != wanted.Value() })
	}
	slices.Sort(sizes)
	switch sizes = slices.Compact(sizes); len(sizes) {
	case 0:
		return 0, fmt.Errorf("medium %s: hugePages storage requested, but there is no resource request for huge pages", medium)
	case 1:
		return sizes[0], nil
	}
	return 0, errors.New("medium: HugePages can't be used if container requests multiple huge page sizes")
}
