package dynamic

import (
	"cmp"
	"errors"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// policy is a mutating or a validating one.
type policy struct {
	name       string
	paramKind  *admissionv1.ParamKind
	matcher    *matcher
	conditions conditions
	failsOpen  bool
	again      admissionv1.ReinvocationPolicyType
	// compiled compiles when first called.
	compiled func() *programs
}

type programs struct {
	*expression.Compiler
	validations []validation
	auditValues []auditValue
	mutations   []mutation
}

func withVariables(compiler *expression.Compiler, variables []admissionv1.Variable) *programs {
	for _, variable := range variables {
		compiler.Declare(variable.Name, variable.Expression)
	}
	return &programs{Compiler: compiler}
}

type binding struct {
	name, policy string
	// matcher and paramRef may be nil.
	matcher       *matcher
	paramRef      *admissionv1.ParamRef
	paramSelector labels.Selector
	actions       []admissionv1.ValidationAction
}

func newBinding(name, policy string, match *admissionv1.MatchResources, ref *admissionv1.ParamRef) *binding {
	b := &binding{name: name, policy: policy, paramRef: ref}
	if match != nil {
		b.matcher = newMatcher(match)
		b.matcher.anyResource = len(match.ResourceRules) == 0
	}
	if ref != nil && ref.Selector != nil {
		b.paramSelector = selectorOf(ref.Selector)
	}
	return b
}

// invocation is a policy to evaluate, with one of its bindings and one of that binding's parameters.
type invocation struct {
	*policy
	binding *binding
	version *kinds.Kind
	params  object.Object
	// broken says why it cannot be evaluated. If the policy itself is at fault, binding is nil.
	broken error
}

// invocations lists what applies to the write. Those that are broken and fail open are left out.
func (w *write) invocations(policies []boundPolicy) (all []invocation, err error) {
	for _, p := range policies {
		broken := func(b *binding, what string, cause error) {
			if !p.failsOpen {
				all = append(all, invocation{policy: p.policy, binding: b, broken: fmt.Errorf("failed to configure %s: %w", what, cause)})
			}
		}
		version, err := p.matcher.match(w)
		var paramKind *kinds.Kind
		if version != nil {
			paramKind, err = w.kindOfParams(p.paramKind)
		}
		if err != nil {
			broken(nil, "policy", err)
		}
		if version == nil || err != nil {
			continue
		}
		if paramKind != nil && paramKind.Custom != nil && paramKind.Custom.CallsOut {
			if err := w.Cluster.MayCallOut(); err != nil {
				return nil, err
			}
		}
		for _, b := range p.bindings {
			params, err := b.params(w, paramKind)
			if err != nil {
				broken(b, "binding", err)
			}
			for _, obj := range params {
				all = append(all, invocation{policy: p.policy, binding: b, version: version, params: obj})
			}
		}
	}
	return all, nil
}

func (w *write) kindOfParams(named *admissionv1.ParamKind) (*kinds.Kind, error) {
	if named == nil {
		return nil, nil
	}
	name := schema.FromAPIVersionAndKind(named.APIVersion, named.Kind)
	if kind := w.Cluster.Catalog().Named(name); kind != nil && !kind.Transient {
		return kind, nil
	}
	return nil, fmt.Errorf("failed to find resource referenced by paramKind: '%v'", name)
}

// params has an entry for each evaluation that the binding asks for: none if it does not match
// the write, and one nil if it takes no parameters.
func (b *binding) params(w *write, kind *kinds.Kind) (found []object.Object, err error) {
	if b.matcher != nil {
		if version, err := b.matcher.match(w); version == nil {
			return nil, err
		}
	}
	if kind == nil || b.paramRef == nil {
		return []object.Object{nil}, nil
	}
	q := object.Query{Name: b.paramRef.Name}
	if kind.Namespaced {
		if q.Namespace = cmp.Or(b.paramRef.Namespace, w.namespace()); q.Namespace == "" {
			return nil, errors.New("cannot use namespaced paramRef in policy binding that matches cluster-scoped resources")
		}
	} else if b.paramRef.Namespace != "" {
		return nil, errors.New("paramRef.namespace must not be provided for a cluster-scoped `paramKind`")
	}
	for _, stored := range w.Cluster.List(kind.Collection(), q) {
		if b.paramSelector == nil || b.paramSelector.Matches(labels.Set(stored.GetLabels())) {
			shown, err := show(w.ctx, stored, kind)
			if err != nil {
				return nil, err
			}
			found = append(found, shown)
		}
	}
	if len(found) == 0 && *b.paramRef.ParameterNotFoundAction == admissionv1.DenyAction {
		return nil, errors.New("no params found for policy binding with `Deny` parameterNotFoundAction")
	}
	return found, nil
}
