package statefulset

import (
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/controller/workload"
)

func withOrdinal(stem string, ordinal int) string { return stem + "-" + strconv.Itoa(ordinal) }

// splitOrdinal undoes withOrdinal. The stem is empty for a name that it cannot have made.
func splitOrdinal(name string) (stem string, ordinal int) {
	dash := strings.LastIndexByte(name, '-')
	ordinal, err := strconv.Atoi(name[dash+1:])
	if dash < 0 || err != nil || strconv.Itoa(ordinal) != name[dash+1:] {
		return "", 0
	}
	return name[:dash], ordinal
}

// ordinals returns the range that a set should fill: from start up to, but not including, end.
func ordinals(set *appsv1.StatefulSet) (start, end int) {
	if set.Spec.Ordinals != nil {
		start = int(set.Spec.Ordinals.Start)
	}
	return start, start + int(*set.Spec.Replicas)
}

func revisionOf(pod *corev1.Pod) string { return pod.Labels[appsv1.StatefulSetRevisionLabel] }

func identityLabels(set *appsv1.StatefulSet, ordinal int) labels.Set {
	return labels.Set{appsv1.StatefulSetPodNameLabel: withOrdinal(set.Name, ordinal), appsv1.PodIndexLabel: strconv.Itoa(ordinal)}
}

// newPod returns the Pod of an ordinal, made from the template of the named revision.
func newPod(set *appsv1.StatefulSet, ordinal int, template *corev1.PodTemplateSpec, revision string) *corev1.Pod {
	pod := workload.NewPod(set, template)
	pod.Name = withOrdinal(set.Name, ordinal)
	pod.Labels = labels.Merge(pod.Labels, identityLabels(set, ordinal))
	pod.Labels[appsv1.StatefulSetRevisionLabel] = revision
	pod.Spec.Hostname, pod.Spec.Subdomain = pod.Name, set.Spec.ServiceName

	pod.Spec.Volumes = nil
	add := func(volume corev1.Volume) {
		if !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == volume.Name }) {
			pod.Spec.Volumes = append(pod.Spec.Volumes, volume)
		}
	}
	for _, claim := range set.Spec.VolumeClaimTemplates {
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: withOrdinal(claimStem(set, claim.Name), ordinal)}
		add(corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
	}
	for _, volume := range template.Spec.Volumes {
		add(volume)
	}
	return pod
}
