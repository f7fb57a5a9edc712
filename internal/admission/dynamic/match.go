package dynamic

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/google/cel-go/common/types"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

type rule = admissionv1.NamedRuleWithOperations

// matcher selects writes without looking further into their objects than the labels.
type matcher struct {
	rules, exclusions []rule
	// anyResource is set for a binding without rules, which takes all that its policy does.
	anyResource         bool
	equivalent          bool
	namespaces, objects labels.Selector
}

func newMatcher(match *admissionv1.MatchResources) *matcher {
	return &matcher{
		rules: match.ResourceRules, exclusions: match.ExcludeResourceRules, equivalent: *match.MatchPolicy == admissionv1.Equivalent,
		namespaces: selectorOf(match.NamespaceSelector), objects: selectorOf(match.ObjectSelector),
	}
}

func selectorOf(stored *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(stored)
	if err != nil { // validation has refused it
		return labels.Nothing()
	}
	return selector
}

// match returns the version of the kind in which the write is to be shown, or nil if it is not selected.
func (m *matcher) match(w *write) (*kinds.Kind, error) {
	kind := w.Kind
	if !m.anyResource {
		kind = m.version(w, m.rules)
	}
	if kind == nil || m.version(w, m.exclusions) != nil || !m.selectsObject(w) {
		return nil, nil
	}
	if selected, err := m.selectsNamespace(w); !selected {
		return nil, err
	}
	return kind, nil
}

func (m *matcher) version(w *write, rules []rule) *kinds.Kind {
	var other *kinds.Kind
	for i := range rules {
		r := &rules[i]
		switch {
		case !coversAction(r, w):
		case coversVersion(r, w.Kind):
			return w.Kind
		case m.equivalent && other == nil:
			versions := w.Cluster.Catalog().Versions(w.Kind.Collection())
			if at := slices.IndexFunc(versions, func(k *kinds.Kind) bool { return coversVersion(r, k) }); at >= 0 {
				other = versions[at]
			}
		}
	}
	return other
}

// coversAction checks the parts of a rule that are the same for every version of a kind.
func coversAction(r *rule, w *write) bool {
	return holds(r.Operations, admissionv1.OperationType(w.Operation)) &&
		slices.ContainsFunc(r.Resources, func(entry string) bool {
			resource, subresource, _ := strings.Cut(entry, "/")
			return (resource == "*" || resource == w.Resource.Resource) && (subresource == "*" || subresource == w.Subresource)
		}) &&
		(*r.Scope == admissionv1.AllScopes || (*r.Scope == admissionv1.NamespacedScope) == w.Kind.Namespaced) &&
		(len(r.ResourceNames) == 0 || slices.Contains(r.ResourceNames, w.Key.Name))
}

func coversVersion(r *rule, kind *kinds.Kind) bool {
	return holds(r.APIGroups, kind.Group) && holds(r.APIVersions, kind.Version)
}

func holds[T ~string](list []T, value T) bool {
	return slices.ContainsFunc(list, func(entry T) bool { return entry == "*" || entry == value })
}

func (m *matcher) selectsObject(w *write) bool {
	selects := func(obj object.Object) bool { return obj != nil && m.objects.Matches(labels.Set(obj.GetLabels())) }
	return m.objects.Empty() || selects(w.Object) || selects(w.Old)
}

func (m *matcher) selectsNamespace(w *write) (bool, error) {
	if m.namespaces.Empty() || (!w.Kind.Namespaced && w.Kind != kinds.Namespace) {
		return true, nil
	}
	namespace := w.Object
	if w.Kind != kinds.Namespace || w.Subresource != "" || namespace == nil {
		if namespace = w.Cluster.Get(kinds.Namespace.Resource(), object.Key{Name: w.namespace()}); namespace == nil {
			return false, apierrors.NewNotFound(kinds.Namespace.Resource(), w.namespace())
		}
	}
	return m.namespaces.Matches(labels.Set(namespace.GetLabels())), nil
}

// namespace is the request's, in which a Namespace counts as lying within itself.
func (w *write) namespace() string {
	if w.Kind == kinds.Namespace {
		return w.Key.Name
	}
	return w.Key.Namespace
}

// conditions reports whether all of some match conditions hold. One that is false outweighs
// the errors of the others.
type conditions func(context.Context, expression.Inputs) (bool, error)

func newConditions(list []admissionv1.MatchCondition, params bool) conditions {
	compiled := sync.OnceValues(func() (*expression.Compiler, []*expression.Program) {
		compiler, programs := &expression.Compiler{Params: params}, make([]*expression.Program, len(list))
		for i, condition := range list {
			programs[i] = compiler.Condition(condition.Expression)
		}
		return compiler, programs
	})
	return func(ctx context.Context, inputs expression.Inputs) (bool, error) {
		compiler, programs := compiled()
		run := compiler.Start(ctx, expression.ConditionBudget, inputs)
		var failures []error
		for _, program := range programs {
			if value, err := run.Eval(program); err != nil {
				failures = append(failures, err)
			} else if value != types.True {
				return false, nil
			}
		}
		return len(failures) == 0, utilerrors.NewAggregate(failures)
	}
}
