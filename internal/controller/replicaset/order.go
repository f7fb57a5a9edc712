package replicaset

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/controller/podstate"
)

// sortForDeletion puts first the Pods whose loss costs least. relatives counts the
// workload's Pods on each node.
func sortForDeletion(pods []*corev1.Pod, relatives map[string]int, now time.Time) {
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		aSince, _ := podstate.ReadySince(a)
		bSince, _ := podstate.ReadySince(b)
		// Ages of the same order of magnitude tie, and the UID then picks as if at random.
		younger := func(aTime, bTime time.Time) int {
			if aTime.Equal(bTime) {
				return 0
			}
			return cmp.Or(cmp.Compare(magnitude(aTime, now), magnitude(bTime, now)), cmp.Compare(a.UID, b.UID))
		}
		return cmp.Or(
			slices.Compare(progress(a), progress(b)),
			cmp.Compare(deletionCost(a), deletionCost(b)),
			cmp.Compare(relatives[b.Spec.NodeName], relatives[a.Spec.NodeName]),
			younger(aSince, bSince),
			cmp.Compare(restarts(b), restarts(a)),
			cmp.Compare(sidecarRestarts(b), sidecarRestarts(a)),
			younger(a.CreationTimestamp.Time, b.CreationTimestamp.Time),
		)
	})
}

// progress says how far a Pod has come: to a node, through the phases, and to readiness.
func progress(pod *corev1.Pod) []int {
	var bound, ready int
	if pod.Spec.NodeName != "" {
		bound = 1
	}
	if podstate.Ready(pod) {
		ready = 1
	}
	return []int{bound, slices.Index([]corev1.PodPhase{corev1.PodUnknown, corev1.PodRunning}, pod.Status.Phase), ready}
}

func deletionCost(pod *corev1.Pod) int64 {
	text, set := pod.Annotations[corev1.PodDeletionCost]
	if !set {
		return 0
	}
	cost, _ := strconv.ParseInt(text, 10, 32) // validation refuses all but numbers
	return cost
}

func magnitude(t, now time.Time) int {
	if t.IsZero() {
		return -1
	}
	return bits.Len64(uint64(max(now.Sub(t), 0)))
}

func restarts(pod *corev1.Pod) (most int32) {
	for i := range pod.Status.ContainerStatuses {
		most = max(most, pod.Status.ContainerStatuses[i].RestartCount)
	}
	return most
}

func sidecarRestarts(pod *corev1.Pod) (most int32) {
	for _, status := range pod.Status.InitContainerStatuses {
		if slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
			return c.Name == status.Name && c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
		}) {
			most = max(most, status.RestartCount)
		}
	}
	return most
}
