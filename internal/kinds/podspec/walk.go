package podspec

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The three lists of containers, by their field names.
const (
	initList      = "initContainers"
	regularList   = "containers"
	ephemeralList = "ephemeralContainers"
)

// position locates a container within a spec.
type position struct {
	list  string
	index int
}

func (p position) under(spec *field.Path) *field.Path { return spec.Child(p.list).Index(p.index) }

// allContainers yields the init, regular and ephemeral containers, in that order.
func allContainers(spec *corev1.PodSpec) iter.Seq2[position, *corev1.Container] {
	return func(yield func(position, *corev1.Container) bool) {
		for i := range spec.InitContainers {
			if !yield(position{initList, i}, &spec.InitContainers[i]) {
				return
			}
		}
		for i := range spec.Containers {
			if !yield(position{regularList, i}, &spec.Containers[i]) {
				return
			}
		}
		for i := range spec.EphemeralContainers {
			if !yield(position{ephemeralList, i}, (*corev1.Container)(&spec.EphemeralContainers[i].EphemeralContainerCommon)) {
				return
			}
		}
	}
}

// IsSidecar reports whether an init container keeps running beside the regular ones.
func IsSidecar(initContainer *corev1.Container) bool {
	return initContainer.RestartPolicy != nil && *initContainer.RestartPolicy == corev1.ContainerRestartPolicyAlways
}
