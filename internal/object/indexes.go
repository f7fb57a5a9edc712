package object

import (
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
)

// The indexes that more than one package reads.
var (
	// ByOwner gives the UID of each owner.
	ByOwner = &Index{Values: func(obj Object) []string {
		owners := obj.GetOwnerReferences()
		values := make([]string, len(owners))
		for i := range owners {
			values[i] = string(owners[i].UID)
		}
		return values
	}}

	// ByLabel gives the LabelValue of each label.
	ByLabel = &Index{Values: func(obj Object) []string {
		labels := obj.GetLabels()
		values := make([]string, 0, len(labels))
		for key, value := range labels {
			values = append(values, LabelValue(key, value))
		}
		return values
	}}

	// ByNode gives the node that a Pod is bound to, or that a ResourceSlice or a VolumeAttachment is for.
	ByNode = IndexBy(func(obj Object) string {
		switch typed := obj.(type) {
		case *resourcev1.ResourceSlice:
			return ptr.Deref(typed.Spec.NodeName, "")
		case *storagev1.VolumeAttachment:
			return typed.Spec.NodeName
		}
		return obj.(*corev1.Pod).Spec.NodeName
	})
)

// IndexBy returns an index of one value for each object. It leaves out those for which that is empty.
func IndexBy[T Object](value func(T) string) *Index {
	return &Index{Values: func(obj Object) []string {
		if found := value(obj.(T)); found != "" {
			return []string{found}
		}
		return nil
	}}
}

// LabelValue is how ByLabel spells one label.
func LabelValue(key, value string) string { return key + "=" + value }
