package explain

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	psaapi "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

// uncreated returns why a workload lacks some Pods, if the API refuses them.
func (q *inquiry) uncreated(owner object.Object, lacking int32) []Problem {
	if set, is := owner.(*appsv1.ReplicaSet); is {
		for _, condition := range set.Status.Conditions {
			if condition.Type == appsv1.ReplicaSetReplicaFailure {
				return q.refused(owner, condition.Message, lacking)
			}
		}
		return nil
	}
	if event := q.event(owner, "", "FailedCreate", "SuccessfulCreate"); event != nil && event.Reason == "FailedCreate" {
		return q.refused(owner, event.Message, lacking)
	}
	return nil
}

func match(pattern, text string) []string {
	return regexp.MustCompile(pattern).FindStringSubmatch(text)
}

// refused follows the API's answer to a create to whatever gave it.
func (q *inquiry) refused(owner object.Object, message string, lacking int32) []Problem {
	namespace, said := owner.GetNamespace(), []string{"The API says: " + message}
	if m := match(`exceeded quota: (\S+), requested: (\S+),`, message); m != nil {
		return q.overQuota(owner, object.Key{Namespace: namespace, Name: m[1]}, m[2], lacking, said)
	}
	if m := match(`failed quota: (\S+): must specify (.*)`, message); m != nil {
		return q.unstated(owner, object.Key{Namespace: namespace, Name: m[1]}, m[2], said)
	}
	if m := match(`violates PodSecurity "(\w+):(\S+)"`, message); m != nil {
		return q.insecure(owner, m[1], m[2], said)
	}
	if problems := q.refusedByExtension(message); problems != nil {
		return problems
	}
	problem := Problem{Cause: CreationRefused, Summary: fmt.Sprintf("The API refuses what %v creates.", refTo(owner)), Evidence: said}
	if m := match(`serviceaccount "(\S+)" not found`, message); m != nil {
		key := object.Key{Namespace: namespace, Name: m[1]}
		if q.Get(corev1.Resource("serviceaccounts"), key) != nil {
			return q.retrying(owner)
		}
		problem.Cause, problem.Chain, problem.Summary = MissingConfiguration, absent("", "ServiceAccount", key), fmt.Sprintf("The ServiceAccount %s does not exist.", key.Name)
		for _, near := range nearest.Matches(key.Name, q.names(corev1.Resource("serviceaccounts"), namespace)) {
			problem.Fixes = append(problem.Fixes, q.change(owner, "If "+near+" was meant, name that.", func(spec *corev1.PodSpec) { spec.ServiceAccountName, spec.DeprecatedServiceAccount = near, near }))
		}
		problem.Fixes = append(problem.Fixes, fix("Create it.", createNamed("serviceaccount", key)...))
	} else if m := match(`no PriorityClass with name (\S+) was found`, message); m != nil {
		if q.Get(schedulingv1.Resource("priorityclasses"), object.Key{Name: m[1]}) != nil {
			return q.retrying(owner)
		}
		problem.Cause, problem.Chain, problem.Summary = MissingClass, absent(schedulingv1.GroupName, "PriorityClass", object.Key{Name: m[1]}), fmt.Sprintf("The PriorityClass %s does not exist.", m[1])
		problem.Fixes = []Fix{fix("Create it.", createNamed("priorityclass", object.Key{Name: m[1]}, "--value=<PRIORITY>")...)}
	} else {
		problem.Fixes = []Fix{fix("Change the template, or the LimitRange, as that message says.")}
	}
	return []Problem{problem}
}

// retrying is for a refusal whose cause has gone.
func (q *inquiry) retrying(owner object.Object) []Problem {
	q.note("What refused the Pods of %v no longer would. Its controller tries again after a wait of up to 17 minutes.", refTo(owner))
	return nil
}

func (q *inquiry) overQuota(owner object.Object, key object.Key, requested string, lacking int32, said []string) []Problem {
	quota := client.Get[*corev1.ResourceQuota](q, key)
	problem := Problem{Cause: Quota, Summary: fmt.Sprintf("The quota %s has no room for another Pod.", key.Name), Evidence: said}
	if q.lacks(corev1.Resource("resourcequotas"), key) {
		return q.retrying(owner)
	} else if quota == nil {
		problem.Chain = []Link{{Ref{"", "ResourceQuota", key.Namespace, key.Name}, "is used up"}}
		return []Problem{problem}
	}
	raised, full := tree{}, false
	var states []string
	for pair := range strings.SplitSeq(requested, ",") {
		text, value, _ := strings.Cut(pair, "=")
		name := corev1.ResourceName(text)
		each, err := wire.ParseQuantity(value)
		if hard, limited := quota.Spec.Hard[name]; err == nil && limited {
			used := quota.Status.Used[name]
			needed := each.DeepCopy()
			needed.Mul(int64(lacking))
			needed.Add(used)
			raised[text], states = needed.String(), append(states, fmt.Sprintf("%s %v of %v", name, &used, &hard))
			next := used.DeepCopy()
			next.Add(each)
			full = full || next.Cmp(hard) > 0
		}
	}
	if !full {
		return q.retrying(owner)
	}
	problem.Fixes = []Fix{fix(fmt.Sprintf("Raise it to take %d more. A rollout needs room for its surge too.", lacking), patch(quota, raised, "spec", "hard"))}
	return at(quota, strings.Join(states, ", "), problem)
}

func (q *inquiry) unstated(owner object.Object, key object.Key, names string, said []string) []Problem {
	problem := Problem{
		Cause: Quota, Summary: fmt.Sprintf("The quota %s counts resources that the Pods do not state.", key.Name), Evidence: said,
		Chain: []Link{{Ref{"", "ResourceQuota", key.Namespace, key.Name}, "wants them stated"}},
	}
	amounts := map[string][]string{}
	for _, m := range regexp.MustCompile(`(?:(limits|requests)\.)?(cpu|memory) for:`).FindAllStringSubmatch(names, -1) {
		side := cmp.Or(m[1], "requests")
		amounts[side] = append(amounts[side], m[2]+"=<"+strings.ToUpper(m[2])+">")
	}
	var flags []string
	for _, side := range slices.Sorted(maps.Keys(amounts)) {
		flags = append(flags, "--"+side+"="+strings.Join(amounts[side], ","))
	}
	problem.Fixes = []Fix{fix("State them, or give the namespace a LimitRange with defaults.", q.setResources(owner, "*", flags...)...)}
	return []Problem{problem}
}

// hardened is all that the restricted level asks for which takes nothing away that a spec names.
func hardened(spec *corev1.PodSpec) {
	spec.SecurityContext = cmp.Or(spec.SecurityContext, &corev1.PodSecurityContext{})
	spec.SecurityContext.RunAsNonRoot = new(true)
	spec.SecurityContext.SeccompProfile = cmp.Or(spec.SecurityContext.SeccompProfile, &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault})
	for _, c := range containersOf(spec) {
		c.SecurityContext = cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
		c.SecurityContext.AllowPrivilegeEscalation = new(false)
		c.SecurityContext.Capabilities = &corev1.Capabilities{Add: ptr.Deref(c.SecurityContext.Capabilities, corev1.Capabilities{}).Add, Drop: []corev1.Capability{"ALL"}}
	}
}

func (q *inquiry) insecure(owner object.Object, level, version string, said []string) []Problem {
	problem := Problem{
		Cause: PodSecurity, Summary: fmt.Sprintf("The namespace enforces the %s level of Pod Security, which the template does not meet.", level), Evidence: said,
		Chain: []Link{{Ref{Kind: "Namespace", Name: owner.GetNamespace()}, "enforces " + level}},
	}
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	parsed, _ := psaapi.ParseVersion(version) // it is the latest if not
	template := templateOf(owner)
	meets := func(level psaapi.Level, apply edit) bool {
		spec := template.Spec.DeepCopy()
		apply(spec)
		return err == nil && policy.AggregateCheckResults(evaluator.EvaluatePod(psaapi.LevelVersion{Level: level, Version: parsed}, &template.ObjectMeta, spec)).Allowed
	}
	if meets(psaapi.Level(level), hardened) {
		problem.Fixes = []Fix{q.change(owner, "Confine its containers. Their images must work without root.", hardened)}
	}
	needed := psaapi.LevelPrivileged
	if meets(psaapi.LevelBaseline, func(*corev1.PodSpec) {}) {
		needed = psaapi.LevelBaseline
	}
	if namespace := client.Get[*corev1.Namespace](q, object.Key{Name: owner.GetNamespace()}); namespace != nil &&
		slices.Contains([]string{string(needed), string(psaapi.LevelPrivileged)}, namespace.Labels[psaapi.EnforceLevelLabel]) {
		return q.retrying(owner)
	}
	problem.Fixes = append(problem.Fixes, fix("If it does need what it asks for, lower the level, for every Pod of the namespace.",
		kubectl("", "label", "namespace", owner.GetNamespace(), "--overwrite", psaapi.EnforceLevelLabel+"="+string(needed))))
	return []Problem{problem}
}

// webhook is one of either kind.
type webhook struct {
	configuration object.Object
	place         int
	name          string
	client        admissionv1.WebhookClientConfig
	rules         []admissionv1.RuleWithOperations
	ignored       bool
}

func (q *inquiry) webhooks() (all []webhook) {
	for _, c := range client.List[*admissionv1.MutatingWebhookConfiguration](q, object.Query{}) {
		for i, w := range c.Webhooks {
			all = append(all, webhook{c, i, w.Name, w.ClientConfig, w.Rules, ptr.Deref(w.FailurePolicy, "") == admissionv1.Ignore})
		}
	}
	for _, c := range client.List[*admissionv1.ValidatingWebhookConfiguration](q, object.Query{}) {
		for i, w := range c.Webhooks {
			all = append(all, webhook{c, i, w.Name, w.ClientConfig, w.Rules, ptr.Deref(w.FailurePolicy, "") == admissionv1.Ignore})
		}
	}
	return all
}

// refusedByExtension returns nil unless a refusal is that of a webhook or a policy. It is empty if that has since gone.
func (q *inquiry) refusedByExtension(message string) []Problem {
	problem := Problem{Evidence: []string{"The API says: " + message}}
	if m := match(`ValidatingAdmissionPolicy '(\S+)' with binding '(\S+)' denied`, message); m != nil {
		binding := &admissionv1.ValidatingAdmissionPolicyBinding{}
		binding.Name = m[2]
		binding.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"))
		problem.Cause, problem.Summary = AdmissionPolicy, fmt.Sprintf("The policy %s refuses it.", m[1])
		problem.Fixes = []Fix{fix("Meet the policy, as its message says."), fix("Have it only warn, for all that it covers.", patch(binding, []string{"Warn"}, "spec", "validationActions"))}
		return at(binding, "denies", problem)
	}
	m := match(`(failed calling|admission) webhook "([^"]+)"`, message)
	if m == nil {
		return nil
	}
	unreachable := m[1] != "admission"
	if problem.Cause, problem.Summary = WebhookDenies, fmt.Sprintf("The webhook %s refuses it.", m[2]); unreachable {
		problem.Cause, problem.Summary = WebhookUnreachable, fmt.Sprintf("The webhook %s does not answer, and its failurePolicy is Fail.", m[2])
	}
	var all []webhook
	seen := q.sees(func() { all = q.webhooks() })
	i := slices.IndexFunc(all, func(w webhook) bool { return w.name == m[2] })
	if !seen && i < 0 {
		return []Problem{problem}
	} else if i < 0 || unreachable && all[i].ignored {
		q.note("The webhook %s no longer stands in the way. Controllers try again after a wait of up to 17 minutes.", m[2])
		return []Problem{}
	}
	hook := all[i]
	if !unreachable {
		problem.Fixes = []Fix{fix("Do what its message asks."), fix("Remove the webhook, and with it what it enforces.", on(hook.configuration, "delete"))}
		return at(hook.configuration, "denies", problem)
	}
	ignore := fix("Let requests pass unchecked while it does not answer.", replace(hook.configuration, fmt.Sprintf("/webhooks/%d/failurePolicy", hook.place), admissionv1.Ignore))
	problem.Fixes = []Fix{ignore, fix("If it is no longer wanted, remove it.", on(hook.configuration, "delete"))}
	if service := hook.client.Service; service != nil {
		if behind := q.backend(object.Key{Namespace: service.Namespace, Name: service.Name}); len(behind) > 0 {
			problem.Chain, problem.Logs, problem.Table = behind[0].Chain, behind[0].Logs, behind[0].Table
			problem.Summary += " " + behind[0].Summary
			problem.Evidence, problem.Fixes = slices.Concat(problem.Evidence, behind[0].Evidence), slices.Concat(behind[0].Fixes, problem.Fixes)
		}
	}
	return at(hook.configuration, "does not answer", problem)
}

// undeletable tries a delete as a dry run, if some webhook would be asked about it.
func (q *inquiry) undeletable(obj object.Object) []Problem {
	t, _ := q.types.Of(kinds.ResourceOf(obj))
	has := func(list []string, word string) bool {
		return slices.Contains(list, word) || slices.Contains(list, "*") || slices.Contains(list, "*/*")
	}
	asked := func(rule admissionv1.RuleWithOperations) bool {
		return has(rule.APIGroups, t.Group) && has(rule.Resources, t.Resource.Resource) &&
			(slices.Contains(rule.Operations, admissionv1.Delete) || slices.Contains(rule.Operations, admissionv1.OperationAll))
	}
	// For an object that nobody is deleting, it is no loss not to know.
	if _, err := q.load(admissionv1.Resource("validatingwebhookconfigurations"), ""); err != nil && obj.GetDeletionTimestamp() == nil ||
		!slices.ContainsFunc(q.webhooks(), func(w webhook) bool { return slices.ContainsFunc(w.rules, asked) }) {
		return nil
	}
	refusal := q.source.TryDelete(q.ctx, t, object.KeyOf(obj))
	if refusal == nil {
		return nil
	}
	problems := q.refusedByExtension(refusal.Error())
	switch {
	case len(problems) == 0:
		q.miss(fmt.Sprint("try, as a dry run, to delete ", refTo(obj)), asStatus(refusal))
		return nil
	case problems[0].Cause != WebhookUnreachable && obj.GetUID() == q.subject && obj.GetDeletionTimestamp() == nil:
		q.note("%v is protected from deletion: %v", refTo(obj), refusal)
		return nil
	}
	return via(obj, "cannot be deleted", problems)
}
