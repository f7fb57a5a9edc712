package api

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	operator "k8s.io/apimachinery/pkg/selection"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// selection is a request's selectors: a query that lets the store narrow the search, and
// the full test for what the store finds.
type selection struct {
	kind   *kinds.Kind
	query  object.Query
	labels labels.Selector
	fields fields.Requirements
}

func newSelection(kind *kinds.Kind, namespace string, options metav1.ListOptions) (*selection, error) {
	if len(options.LabelSelector)+len(options.FieldSelector) > maxSelectorBytes {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the selectors of a request may have at most %d bytes", maxSelectorBytes))
	}
	labelSelector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	fieldSelector, err := fields.ParseSelector(options.FieldSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	s := &selection{kind: kind, query: object.Query{Namespace: namespace}, labels: labelSelector, fields: fieldSelector.Requirements()}
	for _, required := range s.fields {
		switch {
		case kind.Fields[required.Field] != nil:
		case len(kind.Fields) == 2 && kind.Custom == nil:
			return nil, apierrors.NewBadRequest(fmt.Sprintf(`%q is not a known field selector: only "metadata.name", "metadata.namespace"`, required.Field))
		default:
			return nil, apierrors.NewBadRequest(fmt.Sprintf("field label not supported: %s", required.Field))
		}
	}
	s.query.Name, _ = fieldSelector.RequiresExactMatch("metadata.name")
	if node, _ := fieldSelector.RequiresExactMatch("spec.nodeName"); node != "" && kind == kinds.Pod {
		s.query.Index, s.query.Value = object.ByNode, node
	}
	return s, nil
}

func (s *selection) filtered() bool { return !s.labels.Empty() || len(s.fields) > 0 }

func (s *selection) matches(obj object.Object) bool {
	for _, required := range s.fields {
		if (s.kind.Fields[required.Field](obj) == required.Value) == (required.Operator == operator.NotEquals) {
			return false
		}
	}
	return s.labels.Empty() || s.labels.Matches(labels.Set(obj.GetLabels()))
}

// show returns the objects of n records in the version that was asked for.
func (s *selection) show(ctx context.Context, n int, record func(int) *store.Record) ([]object.Object, error) {
	objects := make([]object.Object, n)
	for i := range objects {
		objects[i] = record(i).Object()
	}
	if s.kind.FromStored == nil || n == 0 {
		return objects, nil
	}
	objects, err := s.kind.FromStored(ctx, objects)
	if err != nil {
		return nil, statusOf(err)
	}
	return objects, nil
}
