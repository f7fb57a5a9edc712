package namespace

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// conditions returns old, changed to say what holds a namespace back.
func conditions(old []corev1.NamespaceCondition, resources, finalizers map[string]int, silent []string, failure error, now time.Time) []corev1.NamespaceCondition {
	all := slices.Clone(old)
	set := func(of corev1.NamespaceConditionType, status corev1.ConditionStatus, reason, message string) {
		c := corev1.NamespaceCondition{Type: of, Status: status, Reason: reason, Message: message, LastTransitionTime: metav1.NewTime(now)}
		i := slices.IndexFunc(all, func(other corev1.NamespaceCondition) bool { return other.Type == of })
		if i < 0 {
			all = append(all, c)
			return
		}
		if all[i].Status == status {
			c.LastTransitionTime = all[i].LastTransitionTime
		}
		all[i] = c
	}
	if len(silent) > 0 {
		var causes []string
		for _, version := range silent {
			causes = append(causes, version+": stale GroupVersion discovery: "+version)
		}
		set(corev1.NamespaceDeletionDiscoveryFailure, corev1.ConditionTrue, "DiscoveryFailed",
			fmt.Sprintf("Discovery failed for some groups, %d failing: unable to retrieve the complete list of server APIs: %s", len(silent), strings.Join(causes, ", ")))
	} else {
		set(corev1.NamespaceDeletionDiscoveryFailure, corev1.ConditionFalse, "ResourcesDiscovered", "All resources successfully discovered")
	}
	set(corev1.NamespaceDeletionGVParsingFailure, corev1.ConditionFalse, "ParsedGroupVersions", "All legacy kube types successfully parsed")
	if failure != nil {
		set(corev1.NamespaceDeletionContentFailure, corev1.ConditionTrue, "ContentDeletionFailed", "Failed to delete all resource types, 1 remaining: "+failure.Error())
	} else {
		set(corev1.NamespaceDeletionContentFailure, corev1.ConditionFalse, "ContentDeleted", "All content successfully deleted, may be waiting on finalization")
	}
	if left := describe(resources, "%s has %d resource instances"); left != "" {
		set(corev1.NamespaceContentRemaining, corev1.ConditionTrue, "SomeResourcesRemain", "Some resources are remaining: "+left)
	} else {
		set(corev1.NamespaceContentRemaining, corev1.ConditionFalse, "ContentRemoved", "All content successfully removed")
	}
	if left := describe(finalizers, "%s in %d resource instances"); left != "" {
		set(corev1.NamespaceFinalizersRemaining, corev1.ConditionTrue, "SomeFinalizersRemain", "Some content in the namespace has finalizers remaining: "+left)
	} else {
		set(corev1.NamespaceFinalizersRemaining, corev1.ConditionFalse, "ContentHasNoFinalizers", "All content-preserving finalizers finished")
	}
	return all
}

func describe(counts map[string]int, format string) string {
	var parts []string
	for name, count := range counts {
		if count > 0 {
			parts = append(parts, fmt.Sprintf(format, name, count))
		}
	}
	slices.Sort(parts)
	return strings.Join(parts, ", ")
}
