package admission

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
)

// secretUse is one mention of a Secret, and the words for where it is.
type secretUse struct{ name, where string }

// secretUses lists the Secrets in plain volumes and in the environment.
func secretUses(spec *corev1.PodSpec) (uses []secretUse) {
	for _, v := range spec.Volumes {
		if v.Secret != nil {
			uses = append(uses, secretUse{v.Secret.SecretName, "volume with"})
		}
	}
	inContainer := func(sort string, c corev1.Container) {
		for _, v := range c.Env {
			if v.ValueFrom != nil && v.ValueFrom.SecretKeyRef != nil {
				uses = append(uses, secretUse{v.ValueFrom.SecretKeyRef.Name, fmt.Sprintf("%s %s with envVar %s referencing", sort, c.Name, v.Name)})
			}
		}
		for _, from := range c.EnvFrom {
			if from.SecretRef != nil {
				uses = append(uses, secretUse{from.SecretRef.Name, fmt.Sprintf("%s %s with envFrom referencing", sort, c.Name)})
			}
		}
	}
	for _, c := range spec.InitContainers {
		inContainer("init container", c)
	}
	for _, c := range spec.Containers {
		inContainer("container", c)
	}
	for _, c := range spec.EphemeralContainers {
		inContainer("ephemeral container", corev1.Container(c.EphemeralContainerCommon))
	}
	return uses
}

func limitsSecrets(account *corev1.ServiceAccount) bool {
	value, set := account.Annotations["kubernetes.io/enforce-mountable-secrets"]
	if set {
		set, _ = strconv.ParseBool(value) // anything else means no
	}
	return set
}

func checkMountable(r *Request, spec *corev1.PodSpec, account *corev1.ServiceAccount) error {
	const unlisted = "is not allowed because service account %s does not reference that"
	for _, use := range secretUses(spec) {
		if !slices.ContainsFunc(account.Secrets, func(listed corev1.ObjectReference) bool { return listed.Name == use.name }) {
			return r.Forbid("%s secret.secretName=%q "+unlisted+" secret", use.where, use.name, account.Name)
		}
	}
	for i, secret := range spec.ImagePullSecrets {
		if !slices.Contains(account.ImagePullSecrets, secret) {
			return r.Forbid("imagePullSecrets[%d].name=%q "+unlisted+" imagePullSecret", i, secret.Name, account.Name)
		}
	}
	return nil
}

// checkMirror keeps a node from gaining credentials through a Pod that it makes itself.
func checkMirror(r *Request, spec *corev1.PodSpec) error {
	secrets, tokens := len(spec.ImagePullSecrets)+len(secretUses(spec)) > 0, false
	for _, v := range spec.Volumes {
		secrets = secrets || driverUsesSecret(&v.VolumeSource)
		if v.Projected != nil {
			for _, source := range v.Projected.Sources {
				secrets, tokens = secrets || source.Secret != nil, tokens || source.ServiceAccountToken != nil
			}
		}
	}
	switch {
	case spec.ServiceAccountName != "":
		return r.Forbid("a mirror pod may not reference service accounts")
	case secrets:
		return r.Forbid("a mirror pod may not reference secrets")
	case tokens:
		return r.Forbid("a mirror pod may not use ServiceAccountToken volume projections")
	}
	return nil
}

func driverUsesSecret(v *corev1.VolumeSource) bool {
	return v.AzureFile != nil || v.CSI != nil && v.CSI.NodePublishSecretRef != nil ||
		v.CephFS != nil && v.CephFS.SecretRef != nil || v.Cinder != nil && v.Cinder.SecretRef != nil ||
		v.FlexVolume != nil && v.FlexVolume.SecretRef != nil || v.ISCSI != nil && v.ISCSI.SecretRef != nil ||
		v.RBD != nil && v.RBD.SecretRef != nil || v.ScaleIO != nil && v.ScaleIO.SecretRef != nil ||
		v.StorageOS != nil && v.StorageOS.SecretRef != nil
}
