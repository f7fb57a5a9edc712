package client

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/object"
)

// RequestToken asks for a token of a Pod's ServiceAccount that dies with the Pod. The result
// is a TokenRequest. An empty audience stands for the API's own.
func RequestToken(pod *corev1.Pod, audience string, seconds int64) Write {
	spec := authenticationv1.TokenRequestSpec{
		ExpirationSeconds: &seconds,
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}
	if audience != "" {
		spec.Audiences = []string{audience}
	}
	return Write{
		Verb: VerbCreate, Resource: ResourceOf[*corev1.ServiceAccount](), Subresource: "token",
		Key:    object.Key{Namespace: pod.Namespace, Name: pod.Spec.ServiceAccountName},
		Object: &authenticationv1.TokenRequest{Spec: spec},
	}
}
