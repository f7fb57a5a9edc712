package explain

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/object"
)

func (q *inquiry) node(node *corev1.Node) []Problem {
	problems := slices.Concat(q.unready(node), q.pressed(node))
	if node.Spec.Unschedulable && problems == nil {
		problems = via(node, "cordoned", q.draining(node))
	}
	return problems
}

func (q *inquiry) unready(node *corev1.Node) []Problem {
	if podstate.NodeReady(node) {
		return nil
	}
	problem := Problem{Cause: NodeNotReady, Summary: fmt.Sprintf("The node %s has never said that it is ready.", node.Name)}
	mend := fix("Mend what its agent reports.")
	for _, condition := range node.Status.Conditions {
		if condition.Type != corev1.NodeReady {
			continue
		}
		problem.Summary = fmt.Sprintf("The node %s says that it is not ready.", node.Name)
		problem.Evidence = []string{fmt.Sprintf("Ready has been %s for %s: %s", condition.Status, q.since(condition.LastTransitionTime.Time), condition.Message)}
		if condition.Status == corev1.ConditionUnknown {
			problem.Summary, mend = fmt.Sprintf("The node %s has gone silent.", node.Name), fix("Bring the machine, its agent or its network back.")
		}
	}
	if !q.longSince(node.CreationTimestamp.Time) {
		q.note("%v is starting.", refTo(node))
		return nil
	}
	problem.Fixes = []Fix{mend, fix("If it is surely off, say so. Its Pods are then deleted, and their volumes freed.",
		kubectl("", "taint", "node", node.Name, corev1.TaintNodeOutOfService+"=nodeshutdown:NoExecute"))}
	return at(node, "NotReady", problem)
}

func (q *inquiry) pressed(node *corev1.Node) (problems []Problem) {
	for _, condition := range node.Status.Conditions {
		if condition.Status == corev1.ConditionTrue &&
			slices.Contains([]corev1.NodeConditionType{corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable}, condition.Type) {
			problems = append(problems, at(node, string(condition.Type), Problem{
				Cause: NodePressure, Summary: fmt.Sprintf("The node %s reports %s, which keeps Pods away.", node.Name, condition.Type), Evidence: nonEmpty(condition.Message),
				Fixes: []Fix{fix("Relieve it of what is named. It keeps the condition for some minutes after.")},
			})...)
		}
	}
	return problems
}

// draining returns what would keep a drain of a node from finishing.
func (q *inquiry) draining(node *corev1.Node) (problems []Problem) {
	left := 0
	for _, pod := range client.List[*corev1.Pod](q, client.Scope{Node: node.Name}.Query()) {
		owner := metav1.GetControllerOf(pod)
		if podstate.Finished(pod) || owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node") {
			continue
		}
		if left++; pod.DeletionTimestamp != nil {
			problems = append(problems, q.explain(pod)...)
			continue
		}
		if owner == nil {
			q.note("A drain evicts %v only with --force, since nothing would replace it.", object.KeyOf(pod))
		}
		if slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.EmptyDir != nil }) {
			q.note("A drain evicts %v only with --delete-emptydir-data.", object.KeyOf(pod))
		}
		problems = append(problems, via(pod, "cannot be evicted", q.unevictable(pod))...)
	}
	if problems == nil {
		q.note("%v is cordoned, with %s left to evict.", refTo(node), counted(left, "Pod"))
	}
	return problems
}

func selects(selector *metav1.LabelSelector, obj object.Object) bool {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(labels.Set(obj.GetLabels()))
}

func (q *inquiry) unevictable(pod *corev1.Pod) []Problem {
	budgets := slices.DeleteFunc(client.List[*policyv1.PodDisruptionBudget](q, object.Query{Namespace: pod.Namespace}), func(budget *policyv1.PodDisruptionBudget) bool {
		return !selects(budget.Spec.Selector, pod)
	})
	switch {
	case len(budgets) == 0 || pod.Status.Phase == corev1.PodPending:
		return nil
	case len(budgets) > 1:
		return at(budgets[1], "overlaps "+budgets[0].Name, Problem{
			Cause: DisruptionBudget, Summary: fmt.Sprintf("The budgets %s and %s cover the same Pods, and the API evicts no Pod that has two.", budgets[0].Name, budgets[1].Name),
			Fixes: []Fix{fix("Keep one.", on(budgets[1], "delete"))},
		})
	}
	status := budgets[0].Status
	if !podstate.Ready(pod) && (ptr.Deref(budgets[0].Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow || status.CurrentHealthy >= status.DesiredHealthy && status.DesiredHealthy > 0) {
		return nil
	}
	return q.budget(budgets[0], true)
}

// budget explains one that allows no eviction, if that matters.
func (q *inquiry) budget(budget *policyv1.PodDisruptionBudget, matters bool) (problems []Problem) {
	status := budget.Status
	if !matters || status.DisruptionsAllowed > 0 {
		return nil
	}
	state := fmt.Sprintf("allows no eviction: %d healthy, %d needed", status.CurrentHealthy, status.DesiredHealthy)
	covered := slices.DeleteFunc(client.List[*corev1.Pod](q, object.Query{Namespace: budget.Namespace}), func(pod *corev1.Pod) bool {
		return !selects(budget.Spec.Selector, pod) || podstate.Finished(pod)
	})
	if len(covered) == 0 {
		q.note("%v covers no Pod.", refTo(budget))
		return nil
	}
	if status.ExpectedPods > status.DesiredHealthy {
		if problems = q.pods(covered); problems == nil {
			q.note("%v allows the next eviction once another Pod is ready.", refTo(budget))
		}
		return via(budget, state, problems)
	}
	problem := Problem{Cause: DisruptionBudget, Summary: fmt.Sprintf("The budget %s needs all of its %s to stay, so no drain can finish. It does not stop a plain delete.", budget.Name, counted(len(covered), "Pod"))}
	if event := q.event(budget, "", "CalculateExpectedPodCountFailed", "UnmanagedPods"); event != nil && status.ExpectedPods == 0 {
		problem.Summary, problem.Evidence = fmt.Sprintf("The budget %s cannot tell how many Pods there should be, and so allows no eviction.", budget.Name), q.quote(event)
		problem.Fixes = []Fix{fix("State it as a number of Pods that must stay.", patch(budget, tree{"minAvailable": len(covered) - 1, "maxUnavailable": nil}, "spec"))}
		return at(budget, state, problem)
	}
	workload := q.workloadOf(covered[0])
	if wanted, scales := replicasOf(workload); scales && budget.Spec.MinAvailable != nil && budget.Spec.MinAvailable.StrVal == "" {
		problem.Fixes = []Fix{fix("Run one more than it needs.", scale(workload, wanted+status.DesiredHealthy-status.ExpectedPods+1))}
	}
	problem.Fixes = append(problem.Fixes, fix("Let one go at a time.", patch(budget, tree{"minAvailable": nil, "maxUnavailable": 1}, "spec")))
	return at(budget, state, problem)
}
