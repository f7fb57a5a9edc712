package podspec

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

func (v *validator) scheduling(at *field.Path) {
	spec := v.spec
	v.Labels(at.Child("nodeSelector"), spec.NodeSelector)
	if spec.Affinity != nil {
		v.affinity(at.Child("affinity"), spec.Affinity)
	}
	gates := sets.Set[string]{}
	for i, gate := range spec.SchedulingGates {
		at := at.Child("schedulingGates").Index(i)
		v.Text(at, gate.Name, content.IsLabelKey)
		if check.Repeats(gates, gate.Name) {
			v.Duplicate(at, gate.Name)
		}
	}
	for i := range spec.TopologySpreadConstraints {
		v.spread(at.Child("topologySpreadConstraints").Index(i), &spec.TopologySpreadConstraints[i], spec.TopologySpreadConstraints[i+1:])
	}
	v.OptionalText(at.Child("nodeName"), spec.NodeName, content.IsDNS1123Subdomain)
	v.tolerations(at.Child("tolerations"), spec.Tolerations)
	v.OptionalText(at.Child("priorityClassName"), spec.PriorityClassName, content.IsDNS1123Subdomain)
	if spec.PreemptionPolicy != nil {
		check.RequiredOneOf(&v.Errors, at.Child("preemptionPolicy"), *spec.PreemptionPolicy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	}
}

func (v *validator) tolerations(list *field.Path, tolerations []corev1.Toleration) {
	for i, toleration := range tolerations {
		at := list.Index(i)
		operator := at.Child("operator")
		v.OptionalText(at.Child("key"), toleration.Key, content.IsLabelKey)
		if toleration.Key == "" && toleration.Operator != corev1.TolerationOpExists {
			v.Invalid(operator, toleration.Operator, "operator must be Exists when `key` is empty, which means \"match all values and all keys\"")
		}
		if toleration.TolerationSeconds != nil && toleration.Effect != corev1.TaintEffectNoExecute {
			v.Invalid(at.Child("effect"), toleration.Effect, "effect must be 'NoExecute' when `tolerationSeconds` is set")
		}
		switch toleration.Operator {
		case corev1.TolerationOpEqual, "":
			if reasons := content.IsLabelValue(toleration.Value); len(reasons) > 0 {
				v.Invalid(operator, toleration.Value, strings.Join(reasons, ";"))
			}
		case corev1.TolerationOpExists:
			if toleration.Value != "" {
				v.Invalid(operator, toleration.Value, "value must be empty when `operator` is 'Exists'")
			}
		default:
			check.OneOf(&v.Errors, operator, toleration.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
		}
		if toleration.Effect != "" {
			check.OneOf(&v.Errors, at.Child("effect"), toleration.Effect,
				corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		}
	}
}

func (v *validator) affinity(at *field.Path, affinity *corev1.Affinity) {
	if affinity.NodeAffinity != nil {
		v.nodeAffinity(at.Child("nodeAffinity"), affinity.NodeAffinity)
	}
	if a := affinity.PodAffinity; a != nil {
		v.podAffinity(at.Child("podAffinity"), a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		v.podAffinity(at.Child("podAntiAffinity"), a.RequiredDuringSchedulingIgnoredDuringExecution, a.PreferredDuringSchedulingIgnoredDuringExecution)
	}
}

func (v *validator) nodeAffinity(at *field.Path, affinity *corev1.NodeAffinity) {
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		v.nodeSelector(at.Child(requiredTerms), required)
	}
	for i, preferred := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		at := at.Child(preferredTerms).Index(i)
		v.weight(at, preferred.Weight)
		v.nodeTerm(at.Child("preference"), preferred.Preference, false)
	}
}

func (v *validator) nodeSelector(at *field.Path, selector *corev1.NodeSelector) {
	terms := at.Child("nodeSelectorTerms")
	if len(selector.NodeSelectorTerms) == 0 {
		v.Required(terms, "must have at least one node selector term")
	}
	for i, term := range selector.NodeSelectorTerms {
		v.nodeTerm(terms.Index(i), term, true)
	}
}

func (v *validator) weight(term *field.Path, weight int32) {
	if weight < 1 || weight > 100 {
		v.Invalid(term.Child("weight"), weight, "must be in the range 1-100")
	}
}

// nodeTerm checks a term. One that is only preferred may name values that no label can have.
func (v *validator) nodeTerm(termPath *field.Path, term corev1.NodeSelectorTerm, required bool) {
	for i, match := range term.MatchExpressions {
		at := termPath.Child("matchExpressions").Index(i)
		switch values := at.Child("values"); match.Operator {
		case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
			if len(match.Values) == 0 {
				v.Required(values, "must be specified when `operator` is 'In' or 'NotIn'")
			}
		case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
			if len(match.Values) > 0 {
				v.Forbidden(values, "may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
			}
		case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
			if len(match.Values) != 1 {
				v.Required(values, "must be specified single value when `operator` is 'Lt' or 'Gt'")
			}
		default:
			v.Invalid(at.Child("operator"), match.Operator, "not a valid selector operator")
		}
		v.Text(at.Child("key"), match.Key, content.IsLabelKey)
		for j, value := range match.Values {
			if required {
				v.Text(at.Child("values").Index(j), value, content.IsLabelValue)
			}
		}
	}
	for i, match := range term.MatchFields {
		v.nodeField(termPath.Child("matchFields").Index(i), match)
	}
}

func (v *validator) nodeField(at *field.Path, match corev1.NodeSelectorRequirement) {
	switch {
	case match.Operator != corev1.NodeSelectorOpIn && match.Operator != corev1.NodeSelectorOpNotIn:
		v.Invalid(at.Child("operator"), match.Operator, "not a valid selector operator")
	case len(match.Values) != 1:
		v.Required(at.Child("values"), "must be only one value when `operator` is 'In' or 'NotIn' for node field selector")
	}
	if match.Key != metav1.ObjectNameField {
		v.Invalid(at.Child("key"), match.Key, "not a valid field selector key")
		return
	}
	for i, name := range match.Values {
		v.Text(at.Child("values").Index(i), name, content.IsDNS1123Subdomain)
	}
}

func (v *validator) podAffinity(at *field.Path, required []corev1.PodAffinityTerm, preferred []corev1.WeightedPodAffinityTerm) {
	for i := range required {
		v.podTerm(at.Child(requiredTerms).Index(i), &required[i])
	}
	for i := range preferred {
		at := at.Child(preferredTerms).Index(i)
		v.weight(at, preferred[i].Weight)
		v.podTerm(at.Child("podAffinityTerm"), &preferred[i].PodAffinityTerm)
	}
}

func (v *validator) podTerm(at *field.Path, term *corev1.PodAffinityTerm) {
	v.Selector(at.Child("labelSelector"), term.LabelSelector)
	v.Selector(at.Child("namespaceSelector"), term.NamespaceSelector)
	for _, namespace := range term.Namespaces {
		v.Text(at.Child("namespace"), namespace, content.IsDNS1123Label)
	}
	v.labelKeys(at, term.MatchLabelKeys, term.MismatchLabelKeys, term.LabelSelector)
	if term.TopologyKey == "" {
		v.Required(at.Child("topologyKey"), "can not be empty")
	}
	v.Text(at.Child("topologyKey"), term.TopologyKey, content.IsLabelKey)
}

// labelKeys checks the keys whose values a Pod takes from its own labels.
func (v *validator) labelKeys(at *field.Path, match, mismatch []string, selector *metav1.LabelSelector) {
	keys := func(name string, keys []string) {
		if len(keys) > 0 && selector == nil {
			v.Forbidden(at.Child(name), "must not be specified when labelSelector is not set")
			return
		}
		for i, key := range keys {
			v.Text(at.Child(name).Index(i), key, content.IsLabelKey)
		}
	}
	keys("matchLabelKeys", match)
	keys("mismatchLabelKeys", mismatch)
	for i, key := range match {
		// A Pod's selector has had the key merged into it once already.
		if selector != nil && selectsTwice(selector, key) {
			v.Invalid(at.Index(i), key, "exists in both matchLabelKeys and labelSelector")
		}
		if slices.Contains(mismatch, key) {
			v.Invalid(at.Child("matchLabelKeys").Index(i), key, "exists in both matchLabelKeys and mismatchLabelKeys")
		}
	}
}

func selectsTwice(selector *metav1.LabelSelector, key string) bool {
	_, seen := selector.MatchLabels[key]
	for _, expression := range selector.MatchExpressions {
		if expression.Key == key && seen {
			return true
		}
		seen = seen || expression.Key == key
	}
	return false
}

func (v *validator) spread(at *field.Path, c *corev1.TopologySpreadConstraint, later []corev1.TopologySpreadConstraint) {
	if c.MaxSkew <= 0 {
		v.Invalid(at.Child("maxSkew"), c.MaxSkew, "must be greater than zero")
	}
	if c.TopologyKey == "" {
		v.Required(at.Child("topologyKey"), "can not be empty")
	}
	check.OneOf(&v.Errors, at.Child("whenUnsatisfiable"), c.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
	if slices.ContainsFunc(later, func(other corev1.TopologySpreadConstraint) bool {
		return other.TopologyKey == c.TopologyKey && other.WhenUnsatisfiable == c.WhenUnsatisfiable
	}) {
		v.Duplicate(at.Child("{topologyKey, whenUnsatisfiable}"), fmt.Sprintf("{%v, %v}", c.TopologyKey, c.WhenUnsatisfiable))
	}
	if c.MinDomains != nil && *c.MinDomains <= 0 {
		v.Invalid(at.Child("minDomains"), *c.MinDomains, "must be greater than zero")
	}
	if c.MinDomains != nil && c.WhenUnsatisfiable != corev1.DoNotSchedule {
		v.Invalid(at.Child("minDomains"), *c.MinDomains,
			fmt.Sprintf("can only use minDomains if whenUnsatisfiable=DoNotSchedule, not %s", c.WhenUnsatisfiable))
	}
	check.OptionalOneOf(&v.Errors, at.Child("nodeAffinityPolicy"), c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
	check.OptionalOneOf(&v.Errors, at.Child("nodeTaintsPolicy"), c.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
	v.labelKeys(at, c.MatchLabelKeys, nil, c.LabelSelector)
	v.Selector(at.Child("labelSelector"), c.LabelSelector)
}
