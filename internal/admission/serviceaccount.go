package admission

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// defaultServiceAccount gives a new Pod that names no account its namespace's default one.
func defaultServiceAccount(_ context.Context, r *Request) error {
	if pod, is := r.Object.(*corev1.Pod); is && r.Old == nil && pod.Spec.ServiceAccountName == "" {
		pod.Spec.ServiceAccountName, pod.Spec.DeprecatedServiceAccount = "default", "default"
	}
	return nil
}
