package object

import corev1 "k8s.io/api/core/v1"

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

	// ByNode gives the node that a Pod is bound to.
	ByNode = &Index{Values: func(obj Object) []string {
		if node := obj.(*corev1.Pod).Spec.NodeName; node != "" {
			return []string{node}
		}
		return nil
	}}
)

// LabelValue is how ByLabel spells one label.
func LabelValue(key, value string) string { return key + "=" + value }
