package simulation

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/proa-project/proa/internal/object"
)

// nodeFor is a naive scheduler. It returns a node that a waiting Pod should have got, or "".
func (r *run) nodeFor(pod *corev1.Pod) string {
	for _, node := range all[*corev1.Node](r) {
		// Preemption makes room, but frees no device.
		staying := where(r.occupants(node.Name), func(other *corev1.Pod) bool { return *other.Spec.Priority >= *pod.Spec.Priority })
		switch {
		case nodeOfDaemon(pod) != "" && nodeOfDaemon(pod) != node.Name:
		case !r.holds(append(staying, pod)):
		case usesHostPort(pod) && slices.ContainsFunc(staying, usesHostPort):
		case claimName(pod) != "" && !r.hasVolume(pod, node):
		case len(pod.Spec.ResourceClaims) > 0 && !r.hasDevice(pod, node):
		default:
			return node.Name
		}
	}
	return ""
}

func (r *run) hasVolume(pod *corev1.Pod, node *corev1.Node) bool {
	switch claim := r.claimOf(pod); {
	case claim == nil:
		// A user's own claim stays deleted. A controller makes its claims again, for the Pods that it wants.
		set := controllerOf[*appsv1.StatefulSet](r, pod)
		made := pod.Spec.Volumes[0].Ephemeral != nil || set != nil && wantedBy(set, pod)
		return made && !r.exceeds(pod.Namespace, &corev1.PersistentVolumeClaim{})
	case claim.DeletionTimestamp != nil, forOnePod(claim) && len(r.usersOf(claim)) > 0:
		return false
	case claim.Spec.VolumeName != "":
		volume := get[*corev1.PersistentVolume](r, "", claim.Spec.VolumeName)
		return volume != nil && volumehelpers.CheckNodeAffinity(volume, node.Labels) == nil
	default:
		class := *claim.Spec.StorageClassName
		return class != promptClass && class != lateClass || r.offers(class)
	}
}

func (r *run) offers(class string) bool {
	return slices.ContainsFunc(all[*corev1.PersistentVolume](r), func(volume *corev1.PersistentVolume) bool {
		return volume.Spec.StorageClassName == class && volume.Spec.ClaimRef == nil
	})
}

func (r *run) hasDevice(pod *corev1.Pod, node *corev1.Node) bool {
	claim := r.deviceClaimOf(pod)
	switch {
	case claim == nil:
		// The claim from a template is made once.
		template := pod.Spec.ResourceClaims[0].ResourceClaimTemplateName
		return template != nil && len(pod.Status.ResourceClaimStatuses) == 0 && get[*resourcev1.ResourceClaimTemplate](r, pod.Namespace, *template) != nil
	case claim.DeletionTimestamp != nil:
		return false
	case slices.ContainsFunc(claim.Status.ReservedFor, func(ref resourcev1.ResourceClaimConsumerReference) bool { return ref.UID != pod.UID }):
		return nodeOfDevice(claim) == node.Name
	}
	return !slices.ContainsFunc(all[*resourcev1.ResourceClaim](r), func(other *resourcev1.ResourceClaim) bool {
		return other != claim && nodeOfDevice(other) == node.Name
	})
}

// lacksClaim reports whether a Pod on a node cannot have its volume: that is attached to another, or its claim was
// deleted as the Pod was being bound.
func (r *run) lacksClaim(pod *corev1.Pod) bool {
	if claimName(pod) == "" || serving(pod) {
		return false
	}
	claim := r.claimOf(pod)
	return claim == nil || claim.DeletionTimestamp != nil || claim.Spec.VolumeName == "" ||
		slices.ContainsFunc(all[*storagev1.VolumeAttachment](r), func(attachment *storagev1.VolumeAttachment) bool {
			return attachedVolumes(attachment)[0] == claim.Spec.VolumeName && attachment.Spec.NodeName != pod.Spec.NodeName
		})
}

// exceeds reports whether a quota would refuse one more object.
func (r *run) exceeds(namespace string, obj object.Object) bool {
	for _, q := range within[*corev1.ResourceQuota](r, namespace) {
		used := r.usage(namespace, nil)
		for name, cost := range r.costOf(obj) {
			if used[name]+cost > milli(q.Spec.Hard, name) {
				return true
			}
		}
	}
	return false
}

func (r *run) overQuota(namespace string, template *corev1.PodTemplateSpec) bool {
	return r.exceeds(namespace, &corev1.Pod{Spec: template.Spec})
}
