package explain

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/rbac"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

// ofKubernetes reports whether a group is one of its own, of which a cluster may have more kinds than Proa knows.
func ofKubernetes(group string) bool {
	return slices.ContainsFunc(kinds.Builtin, func(kind *kinds.Kind) bool { return kind.Group == group })
}

// reported is what most controllers put in a status.
type reported struct {
	Status struct {
		ObservedGeneration int64
		Conditions         []metav1.Condition
	}
}

func (q *inquiry) custom(obj *object.Custom) []Problem {
	if obj.Resource.Group == gatewayv1.GroupName {
		switch obj.Kind {
		case "HTTPRoute", "GRPCRoute":
			return q.route(obj)
		case "Gateway":
			return q.gateway(obj)
		case "GatewayClass":
			return q.gatewayClass(obj)
		}
	}
	t, _ := q.types.Of(obj.Resource)
	status := ptr.Deref(wire.As[reported](obj), reported{}).Status
	untouched := !slices.ContainsFunc(obj.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "status" })
	if _, has := obj.Content["status"]; len(obj.ManagedFields) == 0 {
		untouched = !has
	}
	switch behind := status.ObservedGeneration > 0 && status.ObservedGeneration < obj.Generation; {
	case !slices.Contains(t.Subresources, "status") && obj.Content["status"] == nil:
		q.note("A %s has no status, so nothing tells whether a controller has acted on it.", obj.Kind)
	case (untouched && slices.Contains(t.Subresources, "status") || behind) && !q.longSince(lastChange(obj)):
		q.note("%v waits for its controller.", refTo(obj))
	case untouched && slices.Contains(t.Subresources, "status"):
		return via(obj, "has no status", q.withoutOperator(obj, "No controller has touched it in "+q.since(obj.CreationTimestamp.Time)+"."))
	case behind:
		return via(obj, "has an old status", q.withoutOperator(obj, fmt.Sprintf("Its controller has seen generation %d, and not %d.", status.ObservedGeneration, obj.Generation)))
	}
	var problems []Problem
	for _, workload := range q.workloadsIn(obj.Namespace) {
		if metav1.IsControlledBy(workload, obj) {
			problems = append(problems, q.explain(workload)...)
		}
	}
	for _, condition := range status.Conditions {
		bad := condition.Status == metav1.ConditionFalse && slices.Contains([]string{"Ready", "Available", "Synced"}, condition.Type) ||
			condition.Status == metav1.ConditionTrue && slices.Contains([]string{"Degraded", "Stalled", "Failed"}, condition.Type)
		if bad && problems == nil && (obj.UID == q.subject || q.longSince(condition.LastTransitionTime.Time)) {
			problems = []Problem{fromCondition(ReportedByController, condition)}
		}
	}
	return via(obj, "is not ready", problems)
}

func fromCondition(cause Cause, condition metav1.Condition) Problem {
	return Problem{Cause: cause, Summary: fmt.Sprintf("Its controller reports %s as %s: %s.", condition.Type, condition.Status, condition.Reason), Evidence: nonEmpty(condition.Message)}
}

// withoutOperator looks for the workload that has been given the right to watch a kind by name.
func (q *inquiry) withoutOperator(obj *object.Custom, summary string) []Problem {
	problem := Problem{Cause: NoController, Summary: summary}
	var operators []object.Object
	seen := q.sees(func() {
		for _, workload := range q.workloadsIn("") {
			account := auth.Account(object.Key{Namespace: workload.GetNamespace(), Name: cmp.Or(ptr.Deref(templateOf(workload), corev1.PodTemplateSpec{}).Spec.ServiceAccountName, "default")})
			rules, _ := rbac.Authorizer{Cluster: q}.Rules(account, obj.Namespace) // a role that is missing grants nothing
			rules = slices.DeleteFunc(rules, func(rule rbacv1.PolicyRule) bool { return !slices.Contains(rule.APIGroups, obj.Resource.Group) })
			if rbac.Allows(rules, auth.Action{Verb: "watch", Resource: obj.Resource}) {
				operators = append(operators, workload)
			}
		}
	})
	for _, operator := range operators {
		if replicas, scales := replicasOf(operator); scales && replicas == 0 {
			return q.scaledToZero(operator, true, fmt.Sprintf(" It has the right to watch %s, so it would be their controller.", obj.Resource.Resource))
		}
		if problems := q.explain(operator); problems != nil {
			return problems
		}
		problem.Evidence = append(problem.Evidence, fmt.Sprintf("%v in %s runs, and may watch %s.", refTo(operator), operator.GetNamespace(), obj.Resource.Resource))
		problem.Fixes = append(problem.Fixes, fix("Read its log, and check which namespaces it watches.", on(operator, "logs")))
	}
	if operators == nil {
		if problem.Fixes = []Fix{fix("Install the operator for " + obj.Resource.String() + ".")}; seen {
			problem.Evidence = []string{fmt.Sprintf("No workload has been given the right to watch %s by name.", obj.Resource)}
		}
	}
	return []Problem{problem}
}
