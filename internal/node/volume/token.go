package volume

import (
	"cmp"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Tokens returns the token that a projection is to hold now.
type Tokens func(*corev1.ServiceAccountTokenProjection) (string, error)

// OnlyCredentials reports whether a volume is like the one that nearly every Pod is given
// for calling the API: a token, with nothing that a user's objects decide.
func OnlyCredentials(v *corev1.Volume) bool {
	return v.Projected != nil && len(v.Projected.Sources) > 0 && v.Projected.Sources[0].ServiceAccountToken != nil &&
		!slices.ContainsFunc(v.Projected.Sources[1:], func(source corev1.VolumeProjection) bool {
			return source.DownwardAPI == nil && (source.ConfigMap == nil || source.ConfigMap.Name != "kube-root-ca.crt")
		})
}

// addToken keeps the token from other users, if the Pod says whom it is for.
func (p projection) addToken(pod *corev1.Pod, source *corev1.ServiceAccountTokenProjection, tokens Tokens) error {
	token, err := tokens(source)
	p.add(source.Path, []byte(token), nil)
	file := p.files[path.Clean(source.Path)]
	if user := soleUser(pod); user != nil {
		file.Mode, file.User = 0o600, int(*user)
	}
	if p.grouped {
		file.Mode = 0o640
	}
	p.files[path.Clean(source.Path)] = file
	return err
}

// soleUser returns the user that every container is said to run as, or nil.
func soleUser(pod *corev1.Pod) (sole *int64) {
	var shared *int64
	if pod.Spec.SecurityContext != nil {
		shared = pod.Spec.SecurityContext.RunAsUser
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		user := shared
		if container.SecurityContext != nil {
			user = cmp.Or(container.SecurityContext.RunAsUser, shared)
		}
		if user == nil || sole != nil && *sole != *user {
			return nil
		}
		sole = user
	}
	return sole
}
