package dynamic

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/common/types"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
)

type validation struct {
	// message may be nil.
	condition, message *expression.Program
	plainMessage       string
	reason             metav1.StatusReason
}

func newValidatingPolicy(p *admissionv1.ValidatingAdmissionPolicy) *policy {
	spec := &p.Spec
	return &policy{
		name: p.Name, paramKind: spec.ParamKind, matcher: newMatcher(spec.MatchConstraints),
		conditions: newConditions(spec.MatchConditions, spec.ParamKind != nil), failsOpen: *spec.FailurePolicy == admissionv1.Ignore,
		compiled: sync.OnceValue(func() *programs { return compileValidations(spec) }),
	}
}

func compileValidations(spec *admissionv1.ValidatingAdmissionPolicySpec) *programs {
	c := withVariables(&expression.Compiler{Params: spec.ParamKind != nil, Variables: true}, spec.Variables)
	for _, v := range spec.Validations {
		compiled := validation{
			condition:    c.Condition(v.Expression),
			plainMessage: cmp.Or(strings.TrimSpace(v.Message), "failed expression: "+strings.TrimSpace(v.Expression)),
			reason:       ptr.Deref(v.Reason, metav1.StatusReasonInvalid),
		}
		if v.MessageExpression != "" {
			compiled.message = c.Message(v.MessageExpression)
		}
		c.validations = append(c.validations, compiled)
	}
	for _, annotation := range spec.AuditAnnotations {
		c.auditValues = append(c.auditValues, auditValue{annotation.Key, c.AuditValue(annotation.ValueExpression)})
	}
	return c
}

func newValidatingBinding(b *admissionv1.ValidatingAdmissionPolicyBinding) *binding {
	prepared := newBinding(b.Name, b.Spec.PolicyName, b.Spec.MatchResources, b.Spec.ParamRef)
	prepared.actions = b.Spec.ValidationActions
	return prepared
}

// objection is what a policy has against a write.
type objection struct {
	message string
	reason  metav1.StatusReason
	// binds is set if it denies the write whatever the binding's actions are.
	binds bool
	// index is that of the validation which failed.
	index int
}

// enforce evaluates every validating policy, so that all warnings are given, and returns the first denial.
func (w *write) enforce(policies []boundPolicy) error {
	invocations, err := w.invocations(policies)
	if err != nil {
		return err
	}
	var denial error
	for _, inv := range invocations {
		objections, err := w.evaluate(inv)
		if err != nil {
			return err
		}
		who := fmt.Sprintf("ValidatingAdmissionPolicy '%s'", inv.name)
		if inv.binding != nil {
			who += fmt.Sprintf(" with binding '%s'", inv.binding.name)
		}
		for _, o := range objections {
			w.auditFailure(inv, o)
			if o.binds || slices.Contains(inv.binding.actions, admissionv1.Deny) {
				denial = cmp.Or(denial, w.denial(who+" denied request: "+o.message, o.reason))
			} else if slices.Contains(inv.binding.actions, admissionv1.Warn) {
				w.warn("Validation failed for " + who + ": " + o.message)
			}
		}
	}
	return denial
}

func (w *write) evaluate(inv invocation) (objections []objection, err error) {
	index := 0
	fail := func(err error, binds bool) {
		if err != nil && !inv.failsOpen {
			objections = append(objections, objection{err.Error(), metav1.StatusReasonInvalid, binds, index})
		}
	}
	if fail(inv.broken, true); len(objections) > 0 {
		return objections, nil
	}
	v, err := w.in(inv.version)
	if err != nil {
		return nil, err
	}
	if hold, err := inv.conditions(w.ctx, v.conditionInputs(inv.params)); !hold {
		fail(err, false)
		return objections, nil
	}
	compiled := inv.compiled()
	run := compiled.Start(w.ctx, expression.PolicyBudget, v.inputs(inv.params))
	for i, check := range compiled.validations {
		index = i
		switch value, err := run.Eval(check.condition); {
		case errors.Is(err, expression.ErrOutOfBudget):
			objections = nil
			fail(err, false)
			return objections, nil
		case err != nil:
			fail(err, false)
		case value != types.True:
			objections = append(objections, objection{message: check.explain(run), reason: check.reason, index: i})
		}
	}
	run = compiled.Start(w.ctx, expression.PolicyBudget, v.inputs(inv.params))
	for _, annotation := range compiled.auditValues {
		value, err := run.Eval(annotation.program)
		fail(err, true)
		text, _ := value.(types.String)
		w.publish(inv.name+"/"+annotation.key, string(text))
	}
	return objections, nil
}

func (v *validation) explain(run *expression.Run) string {
	if v.message == nil {
		return v.plainMessage
	}
	value, _ := run.Eval(v.message) // an error falls back on the plain message
	text, _ := value.(types.String)
	message := strings.TrimSpace(string(text))
	if message == "" || len(message) > celconfig.MaxEvaluatedMessageExpressionSizeBytes || strings.Contains(message, "\n") {
		return v.plainMessage
	}
	return message
}

func (w *write) denial(message string, reason metav1.StatusReason) error {
	err := w.forbidden(message)
	err.ErrStatus.Reason = reason
	switch reason {
	case metav1.StatusReasonInvalid:
		err.ErrStatus.Code = http.StatusUnprocessableEntity
	case metav1.StatusReasonRequestEntityTooLarge:
		err.ErrStatus.Code = http.StatusRequestEntityTooLarge
	}
	return err
}

func (w *write) forbidden(message string) *apierrors.StatusError {
	name := w.Key.Name
	if name == "" && w.Object != nil {
		name = w.Object.GetGenerateName()
	}
	err := apierrors.NewForbidden(w.Resource, cmp.Or(name, "Unknown"), errors.New(message))
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Message: message}}
	return err
}
