package main

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	appsconfig "k8s.io/client-go/applyconfigurations/apps/v1"
	coreconfig "k8s.io/client-go/applyconfigurations/core/v1"
	metaconfig "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

const (
	// directoryName is a ConfigMap that all Sites share. No owner reference can remove one
	// entry from it, so that takes a finalizer.
	directoryName = "sites"
	finalizer     = "example.com/directory"
)

type reconciler struct {
	client.Client
}

func addController(manager ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(manager).For(&Site{}).Owns(&appsv1.Deployment{}).Complete(reconciler{manager.GetClient()})
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site := &Site{}
	if err := r.Get(ctx, request.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if site.DeletionTimestamp != nil {
		return ctrl.Result{}, r.retire(ctx, site)
	}
	if controllerutil.AddFinalizer(site, finalizer) {
		return ctrl.Result{}, r.Update(ctx, site)
	}
	if err := r.list(ctx, site, map[string]string{site.Name: site.Spec.Host}); err != nil {
		return ctrl.Result{}, err
	}
	deployment := deploymentOf(site)
	if err := r.Apply(ctx, deployment, client.FieldOwner("site-operator"), client.ForceOwnership); err != nil {
		return ctrl.Result{}, err
	}
	before := site.DeepCopyObject().(*Site)
	if site.Status.ReadyReplicas = 0; deployment.Status != nil && deployment.Status.ReadyReplicas != nil {
		site.Status.ReadyReplicas = *deployment.Status.ReadyReplicas
	}
	if err := r.Status().Patch(ctx, site, client.MergeFrom(before)); err != nil {
		return ctrl.Result{}, err
	}
	// Nothing watches the directory, so this is what mends an entry that someone has changed.
	return ctrl.Result{RequeueAfter: time.Hour}, nil
}

// list sets a Site's entries in the directory. Each Site is a field manager of its own, so
// that applying no entries removes just its own.
func (r reconciler) list(ctx context.Context, site *Site, entries map[string]string) error {
	return r.Apply(ctx, coreconfig.ConfigMap(directoryName, site.Namespace).WithData(entries), client.FieldOwner("site-"+site.Name), client.ForceOwnership)
}

func (r reconciler) retire(ctx context.Context, site *Site) error {
	if !controllerutil.RemoveFinalizer(site, finalizer) {
		return nil
	}
	if err := r.list(ctx, site, nil); err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
		return err
	}
	return client.IgnoreNotFound(r.Update(ctx, site))
}

func deploymentOf(site *Site) *appsconfig.DeploymentApplyConfiguration {
	labels := map[string]string{"example.com/site": site.Name}
	owner := metaconfig.OwnerReference().WithAPIVersion(groupVersion.String()).WithKind("Site").
		WithName(site.Name).WithUID(site.UID).WithController(true)
	pod := coreconfig.PodSpec().WithContainers(coreconfig.Container().WithName("web").WithImage(site.Spec.Image))
	return appsconfig.Deployment(site.Name, site.Namespace).WithOwnerReferences(owner).WithSpec(
		appsconfig.DeploymentSpec().
			WithReplicas(site.Spec.Replicas).
			WithSelector(metaconfig.LabelSelector().WithMatchLabels(labels)).
			WithTemplate(coreconfig.PodTemplateSpec().WithLabels(labels).WithSpec(pod)))
}
