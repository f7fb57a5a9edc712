package disruption

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/controller/podstate"
)

// reference names the controller of a Pod, or of that controller. The zero value is none.
type reference struct {
	apiVersion, kind, name string
	uid                    types.UID
}

func controllerOf(obj metav1.Object) reference {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		return reference{ref.APIVersion, ref.Kind, ref.Name, ref.UID}
	}
	return reference{}
}

// member is all that a budget needs to know of a Pod.
type member struct {
	uid              types.UID
	controller       reference
	healthy, deleted bool
}

func memberOf(pod *corev1.Pod) member {
	deleted := pod.DeletionTimestamp != nil
	return member{pod.UID, controllerOf(pod), podstate.Ready(pod) && !deleted, deleted}
}

// tally sums up the Pods of one generation of a budget, so that a change to one costs the
// same however many there are.
type tally struct {
	uid        types.UID
	generation int64
	selector   labels.Selector

	members     map[string]member
	healthy     int
	controllers map[reference]int
	// carriedOut holds the entries of disruptedPods whose Pod has gone. Without it, the next
	// Pod of that name would pass for the evicted one.
	carriedOut map[string]metav1.Time
	// scaledBy are the objects that the expected number was last read from.
	scaledBy []types.UID
}

func newTally(budget *policyv1.PodDisruptionBudget) *tally {
	selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
	if err != nil { // validation stores no such selector
		selector = labels.Nothing()
	}
	return &tally{
		uid: budget.UID, generation: budget.Generation, selector: selector,
		members: map[string]member{}, controllers: map[reference]int{}, carriedOut: map[string]metav1.Time{},
	}
}

// update takes the Pod that has a name now, or nil, and reports whether that is news.
func (t *tally) update(budget *policyv1.PodDisruptionBudget, name string, pod *corev1.Pod) bool {
	var now member
	if pod != nil && t.selector.Matches(labels.Set(pod.Labels)) {
		now = memberOf(pod)
	}
	before, known := t.members[name]
	if now == before {
		return false
	}
	if known {
		delete(t.members, name)
		t.count(before, -1)
		if at, evicted := budget.Status.DisruptedPods[name]; evicted && before.uid != now.uid && !now.deleted {
			t.carriedOut[name] = at
		}
	}
	if now.uid != "" {
		t.members[name] = now
		t.count(now, +1)
	}
	return true
}

func (t *tally) count(m member, sign int) {
	if m.healthy {
		t.healthy += sign
	}
	if t.controllers[m.controller] += sign; t.controllers[m.controller] == 0 {
		delete(t.controllers, m.controller)
	}
}
