package nodeauth

import (
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/object"
)

// The resources that a Pod can refer to, as they are named in a Reference.
const (
	Secrets         = "secrets"
	ConfigMaps      = "configmaps"
	Claims          = "persistentvolumeclaims"
	ServiceAccounts = "serviceaccounts"
	ResourceClaims  = "resourceclaims"
)

// Reference names an object in a Pod's namespace.
type Reference struct{ Resource, Name string }

// References returns what a node must read to run a Pod.
func References(pod *corev1.Pod) []Reference {
	var found references
	found.add(ServiceAccounts, pod.Spec.ServiceAccountName)
	for _, secret := range pod.Spec.ImagePullSecrets {
		found.add(Secrets, secret.Name)
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			found.addEnvironment(containers[i].Env, containers[i].EnvFrom)
		}
	}
	for i := range pod.Spec.EphemeralContainers {
		found.addEnvironment(pod.Spec.EphemeralContainers[i].Env, pod.Spec.EphemeralContainers[i].EnvFrom)
	}
	for i := range pod.Spec.Volumes {
		found.addVolume(pod, &pod.Spec.Volumes[i])
	}
	for _, claim := range pod.Spec.ResourceClaims {
		found.addOptional(ResourceClaims, claim.ResourceClaimName)
	}
	for _, claim := range pod.Status.ResourceClaimStatuses {
		found.addOptional(ResourceClaims, claim.ResourceClaimName)
	}
	if extended := pod.Status.ExtendedResourceClaimStatus; extended != nil {
		found.add(ResourceClaims, extended.ResourceClaimName)
	}
	return found
}

type references []Reference

func (r *references) add(resource, name string) {
	if name != "" {
		*r = append(*r, Reference{resource, name})
	}
}

func (r *references) addOptional(resource string, name *string) {
	if name != nil {
		r.add(resource, *name)
	}
}

func (r *references) addSecret(secret *corev1.LocalObjectReference) {
	if secret != nil {
		r.add(Secrets, secret.Name)
	}
}

func (r *references) addEnvironment(variables []corev1.EnvVar, sources []corev1.EnvFromSource) {
	for _, variable := range variables {
		if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil {
			r.add(Secrets, from.SecretKeyRef.Name)
		} else if from != nil && from.ConfigMapKeyRef != nil {
			r.add(ConfigMaps, from.ConfigMapKeyRef.Name)
		}
	}
	for _, source := range sources {
		if source.SecretRef != nil {
			r.add(Secrets, source.SecretRef.Name)
		} else if source.ConfigMapRef != nil {
			r.add(ConfigMaps, source.ConfigMapRef.Name)
		}
	}
}

func (r *references) addVolume(pod *corev1.Pod, v *corev1.Volume) {
	switch {
	case v.Secret != nil:
		r.add(Secrets, v.Secret.SecretName)
	case v.ConfigMap != nil:
		r.add(ConfigMaps, v.ConfigMap.Name)
	case v.PersistentVolumeClaim != nil:
		r.add(Claims, v.PersistentVolumeClaim.ClaimName)
	case v.Ephemeral != nil:
		r.add(Claims, pod.Name+"-"+v.Name)
	case v.Projected != nil:
		for _, source := range v.Projected.Sources {
			if source.Secret != nil {
				r.add(Secrets, source.Secret.Name)
			} else if source.ConfigMap != nil {
				r.add(ConfigMaps, source.ConfigMap.Name)
			}
		}
	case v.CSI != nil:
		r.addSecret(v.CSI.NodePublishSecretRef)
	case v.ISCSI != nil:
		r.addSecret(v.ISCSI.SecretRef)
	case v.FlexVolume != nil:
		r.addSecret(v.FlexVolume.SecretRef)
	case v.AzureFile != nil:
		r.add(Secrets, v.AzureFile.SecretName)
	}
}

// secretsOf yields the Secrets that a node needs to mount a bound volume. Those that only the
// driver's controller needs are not among them.
func secretsOf(volume *corev1.PersistentVolume) iter.Seq[object.Key] {
	var secrets []*corev1.SecretReference
	switch source := &volume.Spec; {
	case source.CSI != nil:
		secrets = append(secrets, source.CSI.NodeStageSecretRef, source.CSI.NodePublishSecretRef, source.CSI.NodeExpandSecretRef)
	case source.ISCSI != nil:
		secrets = append(secrets, source.ISCSI.SecretRef)
	case source.FlexVolume != nil:
		secrets = append(secrets, source.FlexVolume.SecretRef)
	}
	return func(yield func(object.Key) bool) {
		for _, secret := range secrets {
			if secret == nil {
				continue
			}
			key := object.Key{Namespace: secret.Namespace, Name: secret.Name}
			if key.Namespace == "" {
				key.Namespace = volume.Spec.ClaimRef.Namespace
			}
			if !yield(key) {
				return
			}
		}
	}
}
