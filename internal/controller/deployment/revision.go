package deployment

import (
	"maps"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/revision"

	"github.com/proa-project/proa/internal/object"
)

const (
	revisionAnnotation = "deployment.kubernetes.io/revision"
	historyAnnotation  = "deployment.kubernetes.io/revision-history"
	desiredAnnotation  = "deployment.kubernetes.io/desired-replicas"
	maxAnnotation      = "deployment.kubernetes.io/max-replicas"

	hashLabel      = appsv1.DefaultDeploymentUniqueLabelKey
	longestHistory = 2000
)

// annotatedNumber returns a count or a revision, or otherwise if there is none.
func annotatedNumber(rs *appsv1.ReplicaSet, annotation string, otherwise int) int {
	n, err := strconv.Atoi(rs.Annotations[annotation])
	if err != nil || n < 0 {
		return otherwise
	}
	return n
}

func revisionOf(rs *appsv1.ReplicaSet) int { return annotatedNumber(rs, revisionAnnotation, 0) }

// with returns a copy of m that has one more entry.
func with(m map[string]string, key, value string) map[string]string {
	copied := make(map[string]string, len(m)+1)
	maps.Copy(copied, m)
	copied[key] = value
	return copied
}

// hasTemplate reports whether rs makes the Pods that d asks for.
func hasTemplate(rs *appsv1.ReplicaSet, d *appsv1.Deployment) bool {
	a, b := rs.Spec.Template, d.Spec.Template
	a.Labels, b.Labels = with(a.Labels, hashLabel, ""), with(b.Labels, hashLabel, "")
	return object.Equal(&a, &b)
}

// newReplicaSet returns an empty ReplicaSet for d's template.
func newReplicaSet(d *appsv1.Deployment) *appsv1.ReplicaSet {
	hash := revision.Hash(&d.Spec.Template, d.Status.CollisionCount)
	template, selector := d.Spec.Template, *d.Spec.Selector
	template.Labels = with(template.Labels, hashLabel, hash)
	selector.MatchLabels = with(selector.MatchLabels, hashLabel, hash)
	return &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: d.Namespace, Name: revision.Name(d.Name, hash),
			Labels: template.Labels, OwnerReferences: []metav1.OwnerReference{adoption.Reference(d)},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32), MinReadySeconds: d.Spec.MinReadySeconds, Selector: &selector, Template: template},
	}
}

// passedOn reports whether an annotation belongs to a revision, as a change's cause does.
func passedOn(key string) bool {
	switch key {
	case corev1.LastAppliedConfigAnnotation, appsv1.DeprecatedRollbackTo, revisionAnnotation, historyAnnotation, desiredAnnotation, maxAnnotation:
		return false
	}
	return true
}

func passOn(to, from map[string]string) {
	for key, value := range from {
		if passedOn(key) {
			to[key] = value
		}
	}
}

// currentAnnotations returns those that the current ReplicaSet should have: the Deployment's
// own, and a revision that is no lower than least.
func currentAnnotations(rs *appsv1.ReplicaSet, d *appsv1.Deployment, least int) map[string]string {
	annotations := make(map[string]string, len(rs.Annotations))
	maps.Copy(annotations, rs.Annotations)
	passOn(annotations, d.Annotations)
	former := revisionOf(rs)
	if former >= least {
		return annotations
	}
	annotations[revisionAnnotation] = strconv.Itoa(least)
	if former > 0 {
		history := strings.TrimPrefix(annotations[historyAnnotation]+","+strconv.Itoa(former), ",")
		for len(history) > longestHistory {
			_, history, _ = strings.Cut(history, ",")
		}
		annotations[historyAnnotation] = history
	}
	return annotations
}
