// Package policystatus checks the expressions of each ValidatingAdmissionPolicy against the
// kinds that it matches, and reports in its status. What it finds never stops a policy from running.
package policystatus

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const maxKindsChecked = 10

// Run is the controller as a component.
func Run(env *loop.Env) {
	queue := loop.NewQueue(env, func(name string) loop.Plan {
		policy := client.Get[*admissionv1.ValidatingAdmissionPolicy](env, object.Key{Name: name})
		if policy == nil || policy.Status.ObservedGeneration >= policy.Generation {
			return loop.Plan{}
		}
		checked := object.Shallow(policy)
		checked.Status.ObservedGeneration = policy.Generation
		checked.Status.TypeChecking = &admissionv1.TypeChecking{ExpressionWarnings: warnings(&policy.Spec, versionsOf(env.Kinds()))}
		return loop.Do(loop.Write(client.UpdateStatus(checked)))
	})
	loop.Watch(env, client.Scope{}, func(old, policy *admissionv1.ValidatingAdmissionPolicy) { queue.Add(loop.Latest(old, policy).Name) })
}

func warnings(spec *admissionv1.ValidatingAdmissionPolicySpec, known []version) (found []admissionv1.ExpressionWarning) {
	matched := slices.DeleteFunc(slices.Clone(known), func(v version) bool {
		return !slices.ContainsFunc(spec.MatchConstraints.ResourceRules, v.namedBy)
	})
	slices.SortFunc(matched, func(a, b version) int {
		return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version), cmp.Compare(a.Kind, b.Kind))
	})
	compilers := make([]*expression.Compiler, min(len(matched), maxKindsChecked))
	for i := range compilers {
		compilers[i] = compilerFor(spec, matched[i], known)
	}
	check := func(at, text string) {
		var faults []string
		for i, compiler := range compilers {
			if err := compiler.Check(text); err != nil {
				faults = append(faults, fmt.Sprintf("%v: %v\n", matched[i].GroupVersionKind, err))
			}
		}
		if len(faults) > 0 {
			found = append(found, admissionv1.ExpressionWarning{FieldRef: at, Warning: strings.Join(faults, "\n")})
		}
	}
	for i, validation := range spec.Validations {
		check(fmt.Sprintf("spec.validations[%d].expression", i), validation.Expression)
		if validation.MessageExpression != "" {
			check(fmt.Sprintf("spec.validations[%d].messageExpression", i), validation.MessageExpression)
		}
	}
	return found
}

func compilerFor(spec *admissionv1.ValidatingAdmissionPolicySpec, matched version, known []version) *expression.Compiler {
	compiler := &expression.Compiler{Params: spec.ParamKind != nil, Variables: true, ObjectType: matched.declare("object")}
	if spec.ParamKind != nil {
		name := schema.FromAPIVersionAndKind(spec.ParamKind.APIVersion, spec.ParamKind.Kind)
		if i := slices.IndexFunc(known, func(v version) bool { return v.GroupVersionKind == name }); i >= 0 {
			compiler.ParamsType = known[i].declare("params")
		}
	}
	for _, variable := range spec.Variables {
		compiler.Declare(variable.Name, variable.Expression)
	}
	return compiler
}

// version is one served version of a kind.
type version struct {
	schema.GroupVersionKind
	of *kinds.Kind
}

func versionsOf(stored []*kinds.Kind) (all []version) {
	for _, kind := range kinds.Builtin {
		if !kind.Internal {
			all = append(all, version{kind.GroupVersionKind(), kind})
		}
	}
	for _, kind := range stored {
		if kind.Custom == nil {
			continue
		}
		for _, v := range kind.Custom.Definition.Spec.Versions {
			if v.Served {
				all = append(all, version{kind.GroupVersionKind().GroupKind().WithVersion(v.Name), kind})
			}
		}
	}
	return all
}

// namedBy leaves wildcards out, as they would match too much to say anything of use.
func (v version) namedBy(rule admissionv1.NamedRuleWithOperations) bool {
	return slices.Contains(rule.APIGroups, v.Group) && slices.Contains(rule.APIVersions, v.Version) && slices.Contains(rule.Resources, v.of.Plural)
}
