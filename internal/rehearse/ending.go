package rehearse

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

// backedServices returns those whose selector matches a Pod.
func (r *run) backedServices() (refs []scenario.Ref) {
	for _, service := range client.List[*corev1.Service](r.admin, object.Query{}) {
		selector := labels.SelectorFromValidatedSet(service.Spec.Selector)
		if len(service.Spec.Selector) > 0 && slices.ContainsFunc(client.Matching[*corev1.Pod](r.admin, service.Namespace, selector), podstate.Active) {
			refs = append(refs, scenario.RefTo(service))
		}
	}
	return refs
}

// surveyEnd notes what is worse off than at the start, whether or not an expectation minds.
func (r *run) surveyEnd() {
	backed := sets.New(r.backedServices()...)
	for _, ref := range r.backed {
		if !backed.Has(ref) {
			r.notes.Insert(ref.String() + " had Pods at the start, and selects none at the end.")
		}
	}
	for _, w := range r.census.workloads {
		if w.report.Wanted != nil && w.wanted == 0 && w.report.Wanted[0][1] > 0 {
			r.notes.Insert(fmt.Sprintf("%v wanted %v Pods at first, and wants none at the end.", w.ref, w.report.Wanted[0][1]))
		}
	}
}
