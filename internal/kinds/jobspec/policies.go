package jobspec

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

const maxRules = 20

func checkFailurePolicy(errs *check.Errors, list *field.Path, spec *batchv1.JobSpec) {
	errs.AtMost(list, len(spec.PodFailurePolicy.Rules), maxRules)
	for i, rule := range spec.PodFailurePolicy.Rules {
		at := list.Index(i)
		switch {
		case rule.Action == "":
			errs.Required(at.Child("action"), `valid values: ["Count" "FailIndex" "FailJob" "Ignore"]`)
		case rule.Action == batchv1.PodFailurePolicyActionFailIndex && spec.BackoffLimitPerIndex == nil:
			errs.Invalid(at.Child("action"), rule.Action, "requires the backoffLimitPerIndex to be set")
		default:
			check.OneOf(errs, at.Child("action"), rule.Action, batchv1.PodFailurePolicyActionCount,
				batchv1.PodFailurePolicyActionFailIndex, batchv1.PodFailurePolicyActionFailJob, batchv1.PodFailurePolicyActionIgnore)
		}
		if rule.OnExitCodes != nil {
			checkExitCodes(errs, at.Child("onExitCodes"), rule.OnExitCodes, &spec.Template.Spec)
		}
		errs.AtMost(at.Child("onPodConditions"), len(rule.OnPodConditions), maxRules)
		for j, pattern := range rule.OnPodConditions {
			at := at.Child("onPodConditions").Index(j)
			errs.Text(at.Child("type"), string(pattern.Type), content.IsLabelKey)
			check.OneOf(errs, at.Child("status"), pattern.Status, corev1.ConditionFalse, corev1.ConditionTrue, corev1.ConditionUnknown)
		}
		switch check.Count(rule.OnExitCodes != nil, len(rule.OnPodConditions) > 0) {
		case 0:
			errs.Invalid(at, field.OmitValueType{}, "specifying one of OnExitCodes and OnPodConditions is required")
		case 2:
			errs.Invalid(at, field.OmitValueType{}, "specifying both OnExitCodes and OnPodConditions is not supported")
		}
	}
}

func checkExitCodes(errs *check.Errors, at *field.Path, codes *batchv1.PodFailurePolicyOnExitCodesRequirement, pod *corev1.PodSpec) {
	check.RequiredOneOf(errs, at.Child("operator"), codes.Operator, batchv1.PodFailurePolicyOnExitCodesOpIn, batchv1.PodFailurePolicyOnExitCodesOpNotIn)
	named := func(c corev1.Container) bool { return c.Name == *codes.ContainerName }
	if codes.ContainerName != nil && !slices.ContainsFunc(pod.Containers, named) && !slices.ContainsFunc(pod.InitContainers, named) {
		errs.Invalid(at.Child("containerName"), *codes.ContainerName, "must be one of the container or initContainer names in the pod template")
	}
	list, seen := at.Child("values"), sets.Set[int32]{}
	if len(codes.Values) == 0 {
		errs.Invalid(list, codes.Values, "at least one value is required")
	}
	errs.AtMost(list, len(codes.Values), 255)
	for i, code := range codes.Values {
		if code == 0 && codes.Operator == batchv1.PodFailurePolicyOnExitCodesOpIn {
			errs.Invalid(list.Index(i), code, "must not be 0 for the In operator")
		}
		if check.Repeats(seen, code) {
			errs.Duplicate(list.Index(i), code)
		}
	}
	if !slices.IsSorted(codes.Values) {
		errs.Invalid(list, codes.Values, "must be ordered")
	}
}

func checkSuccessPolicy(errs *check.Errors, list *field.Path, rules []batchv1.SuccessPolicyRule, completions int32) {
	if len(rules) == 0 {
		errs.Required(list, "at least one rules must be specified when the successPolicy is specified")
	}
	errs.AtMost(list, len(rules), maxRules)
	for i, rule := range rules {
		at, listed := list.Index(i), 0
		if rule.SucceededCount == nil && rule.SucceededIndexes == nil {
			errs.Required(at, "at least one of succeededCount or succeededIndexes must be specified")
		}
		if rule.SucceededIndexes != nil {
			errs.MaxLength(at.Child("succeededIndexes"), *rule.SucceededIndexes, 64<<10)
			spans, err := parseIndexes(*rule.SucceededIndexes, completions)
			if err != nil {
				errs.Invalid(at.Child("succeededIndexes"), *rule.SucceededIndexes, "error parsing succeededIndexes: "+err.Error())
			}
			for _, s := range spans {
				listed += s.last - s.first + 1
			}
		}
		if rule.SucceededCount == nil {
			continue
		}
		at, count := at.Child("succeededCount"), *rule.SucceededCount
		check.NotNegative(errs, at, count)
		if count > completions {
			errs.Invalid(at, count, fmt.Sprintf("must be less than or equal to %d (the number of specified completions)", completions))
		}
		if rule.SucceededIndexes != nil && int(count) > listed {
			errs.Invalid(at, count, fmt.Sprintf("must be less than or equal to %d (the number of indexes in the specified succeededIndexes field)", listed))
		}
	}
}

type span struct{ first, last int }

// parseIndexes reads a rising list such as "1,3-5".
func parseIndexes(text string, completions int32) (spans []span, err error) {
	if text == "" {
		return nil, nil
	}
	previous := -1
	for item := range strings.SplitSeq(text, ",") {
		ends, first := strings.Split(item, "-"), 0
		if len(ends) > 2 {
			return nil, fmt.Errorf("the fragment %q violates the requirement that an index interval can have at most two parts separated by '-'", item)
		}
		for i, end := range ends {
			index, err := strconv.Atoi(end)
			switch {
			case err != nil:
				return nil, fmt.Errorf("cannot convert string to integer for index: %q", end)
			case index >= int(completions):
				return nil, fmt.Errorf("too large index: %q", end)
			case index <= previous:
				return nil, fmt.Errorf("non-increasing order, previous: %d, current: %d", previous, index)
			case i == 0:
				first = index
			}
			previous = index
		}
		spans = append(spans, span{first, previous})
	}
	return spans, nil
}

func overlap(a, b []span) bool {
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0].last < b[0].first:
			a = a[1:]
		case b[0].last < a[0].first:
			b = b[1:]
		default:
			return true
		}
	}
	return false
}
