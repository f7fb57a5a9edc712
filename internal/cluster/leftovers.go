package cluster

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
)

// RemoveLeftovers takes away what a part made in an earlier start, which would mislead whatever
// takes its place. It goes by the name of the part as a field manager, and spares what others
// have taken over.
func (c *Cluster) RemoveLeftovers(ctx context.Context, manager string) error {
	var writes []client.Write
	wrote := func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager }
	for _, resource := range []object.Resource{
		corev1.Resource("services"), corev1.Resource("endpoints"), discoveryv1.Resource("endpointslices"),
		networkingv1.Resource("ingressclasses"), networkingv1.Resource("ingresses"), storagev1.Resource("storageclasses"),
	} {
		for _, obj := range c.API.Reader().List(resource, object.Query{}) {
			if !slices.ContainsFunc(obj.GetManagedFields(), wrote) {
				continue
			}
			if ingress, is := obj.(*networkingv1.Ingress); is {
				ingress = object.Shallow(ingress)
				ingress.Status = networkingv1.IngressStatus{}
				writes = append(writes, client.UpdateStatus(ingress))
			} else if service, is := obj.(*corev1.Service); !is || service.Spec.Selector == nil {
				writes = append(writes, client.Delete(obj))
			}
		}
	}
	return c.tidy(ctx, writes)
}

// tidy makes writes as the server. One that another writer has overtaken is no longer needed.
func (c *Cluster) tidy(ctx context.Context, writes []client.Write) (err error) {
	for _, result := range c.Client(auth.Server, "kube-apiserver").Write(ctx, writes...) {
		if !apierrors.IsNotFound(result.Err) && !apierrors.IsConflict(result.Err) && !apierrors.IsAlreadyExists(result.Err) {
			err = errors.Join(err, result.Err)
		}
	}
	return err
}
