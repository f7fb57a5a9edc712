package admission

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
)

var (
	namespaces          = corev1.Resource("namespaces")
	permanentNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic}
)

// namespaceLifecycle keeps new objects out of namespaces that are missing or on their way
// out, and keeps the system's namespaces from being deleted.
func namespaceLifecycle(_ context.Context, r *Request) error {
	if r.Operation == Delete && r.Resource == namespaces && slices.Contains(permanentNamespaces, r.Key.Name) {
		return apierrors.NewForbidden(namespaces, r.Key.Name, errors.New("this namespace may not be deleted"))
	}
	if r.Operation != Create || r.Subresource != "" || r.Key.Namespace == "" {
		return nil
	}
	namespace := r.Cluster.Rely(namespaces, object.Key{Name: r.Key.Namespace})
	if namespace == nil {
		return apierrors.NewNotFound(namespaces, r.Key.Namespace)
	}
	if namespace.GetDeletionTimestamp() == nil {
		return nil
	}
	refusal := r.Forbid("unable to create new content in namespace %s because it is being terminated", r.Key.Namespace)
	refusal.ErrStatus.Details.Causes = []metav1.StatusCause{{
		Type:    corev1.NamespaceTerminatingCause,
		Message: fmt.Sprintf("namespace %s is being terminated", r.Key.Namespace),
		Field:   "metadata.namespace",
	}}
	return refusal
}
