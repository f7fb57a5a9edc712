package dynamic

import (
	"fmt"
	"sync"

	"github.com/google/cel-go/common/types/ref"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
	"github.com/proa-project/proa/internal/object"
)

type mutation struct {
	program *expression.Program
	// apply returns the view's object, as JSON, with the program's value applied; or nil to leave it be.
	apply func(*view, ref.Val) ([]byte, error)
}

func newMutatingPolicy(p *admissionv1.MutatingAdmissionPolicy) *policy {
	spec := &p.Spec
	return &policy{
		name: p.Name, paramKind: spec.ParamKind, matcher: newMatcher(spec.MatchConstraints), again: spec.ReinvocationPolicy,
		conditions: newConditions(spec.MatchConditions, spec.ParamKind != nil), failsOpen: *spec.FailurePolicy == admissionv1.Ignore,
		compiled: sync.OnceValue(func() *programs { return compileMutations(spec) }),
	}
}

func compileMutations(spec *admissionv1.MutatingAdmissionPolicySpec) *programs {
	c := withVariables(&expression.Compiler{Params: spec.ParamKind != nil, Variables: true, Patches: true}, spec.Variables)
	for _, m := range spec.Mutations {
		if m.PatchType == admissionv1.PatchTypeJSONPatch {
			c.mutations = append(c.mutations, mutation{c.Patch(m.JSONPatch.Expression), (*view).withPatch})
		} else {
			c.mutations = append(c.mutations, mutation{c.Configuration(m.ApplyConfiguration.Expression), (*view).withConfiguration})
		}
	}
	return c
}

func newMutatingBinding(b *admissionv1.MutatingAdmissionPolicyBinding) *binding {
	return newBinding(b.Name, b.Spec.PolicyName, b.Spec.MatchResources, b.Spec.ParamRef)
}

func (m *mutator) applyPolicies(policies []boundPolicy) error {
	if m.subject() == nil {
		return nil
	}
	invocations, err := m.invocations(policies)
	if err != nil {
		return err
	}
	for _, inv := range invocations {
		if inv.broken != nil {
			return m.refusal(inv, inv.broken, metav1.StatusReasonForbidden)
		}
		who := invoked{binding: inv.binding}
		if inv.params != nil {
			who.params = object.KeyOf(inv.params)
		}
		if m.due(who) {
			if err := m.applyPolicy(inv, who); err != nil {
				return err
			}
		}
	}
	return nil
}

func (m *mutator) applyPolicy(inv invocation, who invoked) error {
	v, err := m.in(inv.version)
	if err != nil {
		return err
	}
	if hold, err := inv.conditions(m.ctx, v.conditionInputs(inv.params)); !hold {
		return m.failed(inv, err)
	}
	for _, step := range inv.compiled().mutations {
		if err := m.applyMutation(inv, step); err != nil {
			return err
		}
	}
	m.done(who, inv.again)
	return nil
}

// failed applies the failure policy to cause, which may be nil.
func (m *mutator) failed(inv invocation, cause error) error {
	if cause == nil || inv.failsOpen {
		return nil
	}
	return m.refusal(inv, cause, metav1.StatusReasonInvalid)
}

// applyMutation starts a run of its own, so that variables see what earlier mutations did.
func (m *mutator) applyMutation(inv invocation, step mutation) error {
	v, err := m.in(inv.version)
	if err != nil {
		return err
	}
	value, err := inv.compiled().Start(m.ctx, expression.PolicyBudget, v.inputs(inv.params)).Eval(step.program)
	if err != nil {
		return m.failed(inv, err)
	}
	mutated, err := step.apply(v, value)
	if mutated == nil {
		return m.failed(inv, err)
	}
	return m.adopt(v, mutated, refuseUnknown)
}

func (m *mutator) refusal(inv invocation, cause error, reason metav1.StatusReason) error {
	message := fmt.Sprintf("policy %q denied request: %v", inv.name, cause)
	if inv.binding != nil {
		message = fmt.Sprintf("policy '%s' with binding '%s' denied request: %v", inv.name, inv.binding.name, cause)
	}
	err := m.forbidden(message)
	err.ErrStatus.Message, err.ErrStatus.Reason = message, reason
	return err
}
