package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const defaultTolerationSeconds = 300

// defaultTolerations lets a Pod stay a while on a node that has failed, unless it says otherwise.
func defaultTolerations(notReadySeconds, unreachableSeconds *int64) Step {
	return func(_ context.Context, r *Request) error {
		if pod, is := r.Object.(*corev1.Pod); is && r.Subresource == "" {
			tolerate(&pod.Spec, corev1.TaintNodeNotReady, notReadySeconds)
			tolerate(&pod.Spec, corev1.TaintNodeUnreachable, unreachableSeconds)
		}
		return nil
	}
}

func tolerate(spec *corev1.PodSpec, key string, seconds *int64) {
	if !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool {
		return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
	}) {
		spec.Tolerations = append(spec.Tolerations, corev1.Toleration{
			Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
			TolerationSeconds: new(ptr.Deref(seconds, defaultTolerationSeconds)),
		})
	}
}
