package rehearse

import (
	"slices"
	"strings"

	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

// surveyLacks lists the programs that the cluster's objects count on, and that did not run.
func (r *run) surveyLacks() {
	groups := sets.New[string]()
	for _, definition := range client.List[*apiextensionsv1.CustomResourceDefinition](r.admin, object.Query{}) {
		groups.Insert(definition.Spec.Group)
	}
	if len(groups) > 0 {
		r.lacks("No controller or conversion webhook runs for the custom resources of %s.", strings.Join(sets.List(groups), ", "))
	}
	for _, pod := range client.List[*corev1.Pod](r.admin, object.Query{}) {
		if pod.Spec.SchedulerName != corev1.DefaultSchedulerName {
			r.lacks("The scheduler %s does not run, so its new Pods stay Pending.", pod.Spec.SchedulerName)
		}
	}
	for _, a := range client.List[*v2.HorizontalPodAutoscaler](r.admin, object.Query{}) {
		if slices.ContainsFunc(a.Spec.Metrics, func(m v2.MetricSpec) bool { return m.Resource == nil && m.ContainerResource == nil }) {
			r.lacks("%v gets no custom or external metric, and so never scales down.", scenario.RefTo(a))
		}
	}
	if r.copied != nil && !slices.ContainsFunc(r.Start.Nodes, func(group scenario.Nodes) bool { return group.Max > 0 }) {
		r.lacks("No autoscaler adds or replaces nodes, unless start.nodes has a group with max.")
	}
}

// surveyOwners must come before the steps, which may take these Pods away for good.
func (r *run) surveyOwners() {
	for _, pod := range client.List[*corev1.Pod](r.admin, object.Query{}) {
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil && owner.Kind != kinds.Node.Kind && len(r.lineage(pod)) == 1 {
			r.lacks("The controller of the kind %s does not run, so nothing replaces its Pods.", owner.Kind)
		}
	}
}
