package admission

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// copyTopologyLabels gives a Pod the zone and region of the node that it is put on.
func copyTopologyLabels(_ context.Context, r *Request) error {
	name := ""
	if pod, is := created[*corev1.Pod](r); is {
		name = pod.Spec.NodeName
	} else if binding, is := r.Object.(*corev1.Binding); is && binding.Target.Kind == "Node" {
		name = binding.Target.Name
	}
	if name == "" {
		return nil
	}
	node := get[*corev1.Node](r, "", name)
	if node == nil {
		return nil
	}
	for _, key := range []string{corev1.LabelTopologyZone, corev1.LabelTopologyRegion} {
		if value, set := node.Labels[key]; set {
			r.Object.SetLabels(labels.Merge(r.Object.GetLabels(), labels.Set{key: value}))
		}
	}
	return nil
}
