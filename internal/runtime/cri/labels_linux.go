package cri

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
)

// All but the first are those that crictl and log agents read.
const (
	clusterLabel = "proa/cluster"

	podNameLabel       = "io.kubernetes.pod.name"
	podNamespaceLabel  = "io.kubernetes.pod.namespace"
	podUIDLabel        = "io.kubernetes.pod.uid"
	containerNameLabel = "io.kubernetes.container.name"

	restartCountAnnotation = "io.kubernetes.container.restartCount"
	graceAnnotation        = "io.kubernetes.pod.terminationGracePeriod"
)

// labelsOf returns more labels with a Pod's identity, which they cannot override.
func labelsOf(cluster string, pod *corev1.Pod, more map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, more)
	labels[clusterLabel], labels[podUIDLabel] = cluster, string(pod.UID)
	labels[podNamespaceLabel], labels[podNameLabel] = pod.Namespace, pod.Name
	return labels
}
