package admission

import (
	"cmp"
	"context"
	"hash/fnv"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
)

const (
	defaultAccount    = "default"
	tokenVolumePrefix = "kube-api-access-"
	tokenMountPath    = "/var/run/secrets/kubernetes.io/serviceaccount" //nolint:gosec // a path
	// tokenSeconds is upstream's odd figure, by which an issuer knows the tokens that it may extend.
	tokenSeconds = 3607
)

func isMirror(pod *corev1.Pod) bool {
	_, is := pod.Annotations[corev1.MirrorPodAnnotationKey]
	return is
}

// applyServiceAccount gives a new Pod an account, and that account's token and pull secrets.
func applyServiceAccount(ctx context.Context, r *Request) error {
	pod, is := created[*corev1.Pod](r)
	if !is {
		return nil
	}
	if spec := &pod.Spec; !isMirror(pod) {
		spec.ServiceAccountName = cmp.Or(spec.ServiceAccountName, defaultAccount)
		spec.DeprecatedServiceAccount = spec.ServiceAccountName
		account, err := accountOf(r, pod)
		if err != nil {
			return err
		}
		if !isFalse(cmp.Or(spec.AutomountServiceAccountToken, account.AutomountServiceAccountToken)) {
			mountToken(pod)
		}
		if len(spec.ImagePullSecrets) == 0 {
			spec.ImagePullSecrets = slices.Clone(account.ImagePullSecrets)
		}
	}
	return checkServiceAccount(ctx, r)
}

// accountOf does not wait for a namespace's default account: its controller is about to make
// a blank one.
func accountOf(r *Request, pod *corev1.Pod) (*corev1.ServiceAccount, error) {
	name := pod.Spec.ServiceAccountName
	switch account := get[*corev1.ServiceAccount](r, r.Key.Namespace, name); {
	case account != nil:
		return account, nil
	case name == defaultAccount:
		return &corev1.ServiceAccount{}, nil
	case name == "":
		return nil, r.Forbid("no service account specified for pod %s/%s", r.Key.Namespace, pod.Name)
	default:
		return nil, r.Forbid("error looking up service account %s/%s: serviceaccount %q not found", r.Key.Namespace, name, name)
	}
}

// mountToken leaves alone a container that has something else at the token's path.
func mountToken(pod *corev1.Pod) {
	spec, name := &pod.Spec, tokenVolumeName(pod)
	existing := slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return strings.HasPrefix(v.Name, tokenVolumePrefix) })
	if existing >= 0 {
		name = spec.Volumes[existing].Name
	}
	mounted := false
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if c := &containers[i]; !slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenMountPath }) {
				c.VolumeMounts, mounted = append(c.VolumeMounts, corev1.VolumeMount{Name: name, ReadOnly: true, MountPath: tokenMountPath}), true
			}
		}
	}
	if mounted && existing < 0 {
		spec.Volumes = append(spec.Volumes, tokenVolume(name))
	}
}

// tokenVolumeName is the same for the Pods of one controller, so that the store can share
// their containers and volumes.
func tokenVolumeName(pod *corev1.Pod) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	seed := object.KeyOf(pod).String() + pod.GenerateName
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		seed = string(owner.UID)
	}
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(seed))
	var suffix [5]byte
	for i, n := 0, hash.Sum64(); i < len(suffix); i, n = i+1, n/uint64(len(alphabet)) {
		suffix[i] = alphabet[n%uint64(len(alphabet))]
	}
	return tokenVolumePrefix + string(suffix[:])
}

func tokenVolume(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
		DefaultMode: new(corev1.ProjectedVolumeSourceDefaultMode),
		Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: corev1.ServiceAccountTokenKey, ExpirationSeconds: new(int64(tokenSeconds))}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: corev1.ServiceAccountRootCAKey, Path: corev1.ServiceAccountRootCAKey}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{{
				Path: corev1.ServiceAccountNamespaceKey, FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.namespace"},
			}}}},
		},
	}}}
}

// checkServiceAccount makes sure that a Pod's account exists, and allows the Secrets it uses.
func checkServiceAccount(_ context.Context, r *Request) error {
	pod, isNew := created[*corev1.Pod](r)
	switch {
	case isNew && isMirror(pod):
		return checkMirror(r, &pod.Spec)
	case !isNew && (pod == nil || r.Subresource != "ephemeralcontainers"):
		return nil
	}
	account, err := accountOf(r, pod)
	if err != nil || !limitsSecrets(account) {
		return err
	}
	if isNew {
		return checkMountable(r, &pod.Spec, account)
	}
	return checkMountable(r, &corev1.PodSpec{EphemeralContainers: pod.Spec.EphemeralContainers}, account)
}

func isTrue(b *bool) bool { return b != nil && *b }

func isFalse(b *bool) bool { return b != nil && !*b }
