package noderestriction

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/nodeauth"
	"github.com/proa-project/proa/internal/object"
)

var pods = corev1.Resource("pods")

func (w write) pod(pod *corev1.Pod) error {
	old, _ := w.Old.(*corev1.Pod)
	switch {
	case w.Operation == admission.Create:
		return w.mirror(pod)
	case w.Operation == admission.Delete:
		if old.Spec.NodeName != w.node {
			return fmt.Errorf("node %q can only delete pods with spec.nodeName set to itself", w.node)
		}
	case w.Subresource != "status":
		return fmt.Errorf("unexpected operation %q, node %q can only create and delete mirror pods", w.Operation, w.node)
	case old.Spec.NodeName != w.node:
		return fmt.Errorf("node %q can only update pod status for pods with spec.nodeName set to itself", w.node)
	case !maps.Equal(pod.Labels, old.Labels):
		return fmt.Errorf("node %q cannot update labels through pod status", w.node)
	case !object.Equal(pod.Status.ResourceClaimStatuses, old.Status.ResourceClaimStatuses),
		!object.Equal(pod.Status.ExtendedResourceClaimStatus, old.Status.ExtendedResourceClaimStatus):
		return fmt.Errorf("node %q cannot update resource claim statuses", w.node)
	}
	return nil
}

func (w write) mirror(pod *corev1.Pod) error {
	if _, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]; !mirror {
		return fmt.Errorf("pod does not have %q annotation, node %q can only create mirror pods", corev1.MirrorPodAnnotationKey, w.node)
	}
	if pod.Spec.NodeName != w.node {
		return fmt.Errorf("node %q can only create pods with spec.nodeName set to itself", w.node)
	}
	if len(pod.OwnerReferences) != 1 {
		return fmt.Errorf("node %q can only create pods with a single owner reference set to itself", w.node)
	}
	owner, node := pod.OwnerReferences[0], w.Cluster.Get(corev1.Resource("nodes"), object.Key{Name: w.node})
	switch {
	case owner.APIVersion != "v1" || owner.Kind != "Node" || owner.Name != w.node || node == nil || owner.UID != node.GetUID():
		return fmt.Errorf("node %q can only create pods with an owner reference set to itself", w.node)
	case owner.Controller == nil || !*owner.Controller:
		return fmt.Errorf("node %q can only create pods with a controller owner reference set to itself", w.node)
	case owner.BlockOwnerDeletion != nil && *owner.BlockOwnerDeletion:
		return fmt.Errorf("node %q must not set blockOwnerDeletion on an owner reference", w.node)
	case len(pod.Spec.ResourceClaims) > 0:
		return fmt.Errorf("node %q can not create pods that reference %s", w.node, nodeauth.ResourceClaims)
	}
	if references := nodeauth.References(pod); len(references) > 0 {
		return fmt.Errorf("node %q can not create pods that reference %s", w.node, references[0].Resource)
	}
	return nil
}

func (w write) eviction() error {
	pod, _ := w.Cluster.Get(pods, w.Key).(*corev1.Pod)
	if pod != nil && pod.Spec.NodeName != w.node {
		return fmt.Errorf("node %s can only evict pods with spec.nodeName set to itself", w.node)
	}
	return nil
}

func (w write) token(request *authenticationv1.TokenRequest) error {
	bound := request.Spec.BoundObjectRef
	if bound == nil || bound.APIVersion != "v1" || bound.Kind != "Pod" || bound.Name == "" {
		return errors.New("node requested token not bound to a pod")
	}
	pod, _ := w.Cluster.Get(pods, object.Key{Namespace: w.Key.Namespace, Name: bound.Name}).(*corev1.Pod)
	switch {
	case bound.UID == "":
		return errors.New("node requested token with a pod binding without a uid")
	case pod == nil:
		return apierrors.NewNotFound(pods, bound.Name)
	case bound.UID != pod.UID:
		return fmt.Errorf("the UID in the bound object reference (%s) does not match the UID in record. The object might have been deleted and then recreated", bound.UID)
	case pod.Spec.NodeName != w.node:
		return errors.New("node requested token bound to a pod scheduled on a different node")
	case len(request.Spec.Audiences) > 1:
		return errors.New("node may only request 0 or 1 audiences")
	}
	var audience string
	if len(request.Spec.Audiences) == 1 {
		audience = request.Spec.Audiences[0]
	}
	granted := auth.Action{User: w.User, Verb: "request-serviceaccounts-token-audience", Resource: object.Resource{Resource: audience}, Version: "v1", Key: w.Key}
	if w.asksFor(pod, audience) || audience != "" && w.Cluster.Authorize(w.ctx, granted).Allowed {
		return nil
	}
	return fmt.Errorf("audience %q not found in pod spec volume, %s is not authorized to request tokens for this audience", audience, w.User.Name)
}

// asksFor reports whether a Pod's volumes, or their drivers, need a token for an audience.
func (w write) asksFor(pod *corev1.Pod, audience string) bool {
	return slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if volume.Projected != nil {
			return slices.ContainsFunc(volume.Projected.Sources, func(source corev1.VolumeProjection) bool {
				return source.ServiceAccountToken != nil && source.ServiceAccountToken.Audience == audience
			})
		}
		driver, _ := w.Cluster.Get(storagev1.Resource("csidrivers"), object.Key{Name: w.driverOf(pod, &volume)}).(*storagev1.CSIDriver)
		return driver != nil && slices.ContainsFunc(driver.Spec.TokenRequests, func(t storagev1.TokenRequest) bool { return t.Audience == audience })
	})
}

func (w write) driverOf(pod *corev1.Pod, volume *corev1.Volume) string {
	key := object.Key{Namespace: pod.Namespace}
	switch {
	case volume.CSI != nil:
		return volume.CSI.Driver
	case volume.PersistentVolumeClaim != nil:
		key.Name = volume.PersistentVolumeClaim.ClaimName
	case volume.Ephemeral != nil:
		key.Name = pod.Name + "-" + volume.Name
	}
	claim, _ := w.Cluster.Get(corev1.Resource(nodeauth.Claims), key).(*corev1.PersistentVolumeClaim)
	if claim == nil {
		return ""
	}
	bound, _ := w.Cluster.Get(corev1.Resource("persistentvolumes"), object.Key{Name: claim.Spec.VolumeName}).(*corev1.PersistentVolume)
	if bound == nil || bound.Spec.CSI == nil {
		return ""
	}
	return bound.Spec.CSI.Driver
}
