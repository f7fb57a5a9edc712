package authz

import (
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

// ActionOf returns the action that a review asks about. It leaves out the parts of selectors
// that it cannot read, which only widens the question.
func ActionOf(user *auth.User, resource *authorizationv1.ResourceAttributes, path *authorizationv1.NonResourceAttributes) auth.Action {
	if resource == nil {
		return auth.Action{User: user, Verb: path.Verb, Path: path.Path}
	}
	action := auth.Action{
		User: user, Verb: resource.Verb, Resource: object.Resource{Group: resource.Group, Resource: resource.Resource},
		Version: resource.Version, Subresource: resource.Subresource, Key: object.Key{Namespace: resource.Namespace, Name: resource.Name},
	}
	if selector := resource.FieldSelector; selector != nil {
		var terms []string
		for _, term := range selector.Requirements {
			operator := map[metav1.FieldSelectorOperator]string{metav1.FieldSelectorOpIn: "=", metav1.FieldSelectorOpNotIn: "!="}[term.Operator]
			if operator != "" && len(term.Values) == 1 {
				terms = append(terms, term.Key+operator+fields.EscapeValue(term.Values[0]))
			}
		}
		action.FieldSelector = selector.RawSelector + strings.Join(terms, ",") // only one of them is set
	}
	if selector := resource.LabelSelector; selector != nil {
		action.LabelSelector = selector.RawSelector
		if parsed, err := metav1.LabelSelectorAsSelector(&metav1.LabelSelector{MatchExpressions: selector.Requirements}); err == nil {
			action.LabelSelector += parsed.String()
		}
	}
	return action
}

// reviewOf is the reverse of ActionOf.
func reviewOf(a auth.Action) authorizationv1.SubjectAccessReviewSpec {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: a.User.Name, UID: a.User.UID, Groups: a.User.Groups, Extra: auth.CopyExtra[authorizationv1.ExtraValue](a.User.Extra),
	}
	if a.Resource.Resource == "" {
		spec.NonResourceAttributes = &authorizationv1.NonResourceAttributes{Verb: a.Verb, Path: a.Path}
		return spec
	}
	spec.ResourceAttributes = &authorizationv1.ResourceAttributes{
		Verb: a.Verb, Group: a.Resource.Group, Version: a.Version, Resource: a.Resource.Resource, Subresource: a.Subresource,
		Namespace: a.Key.Namespace, Name: a.Key.Name,
		FieldSelector: fieldRequirements(a.FieldSelector), LabelSelector: labelRequirements(a.LabelSelector),
	}
	return spec
}

func fieldRequirements(text string) *authorizationv1.FieldSelectorAttributes {
	selector, err := fields.ParseSelector(text)
	if err != nil || selector.Empty() {
		return nil
	}
	var attributes authorizationv1.FieldSelectorAttributes
	for _, term := range selector.Requirements() {
		operator := metav1.FieldSelectorOpIn
		if term.Operator == selection.NotEquals {
			operator = metav1.FieldSelectorOpNotIn
		}
		attributes.Requirements = append(attributes.Requirements, metav1.FieldSelectorRequirement{Key: term.Field, Operator: operator, Values: []string{term.Value}})
	}
	return &attributes
}

var labelOperators = map[selection.Operator]metav1.LabelSelectorOperator{
	selection.Equals: metav1.LabelSelectorOpIn, selection.DoubleEquals: metav1.LabelSelectorOpIn, selection.In: metav1.LabelSelectorOpIn,
	selection.NotEquals: metav1.LabelSelectorOpNotIn, selection.NotIn: metav1.LabelSelectorOpNotIn,
	selection.Exists: metav1.LabelSelectorOpExists, selection.DoesNotExist: metav1.LabelSelectorOpDoesNotExist,
}

func labelRequirements(text string) *authorizationv1.LabelSelectorAttributes {
	terms, _ := labels.ParseToRequirements(text) // one that does not parse narrows nothing
	var attributes authorizationv1.LabelSelectorAttributes
	for _, term := range terms {
		if operator, known := labelOperators[term.Operator()]; known {
			attributes.Requirements = append(attributes.Requirements, metav1.LabelSelectorRequirement{Key: term.Key(), Operator: operator, Values: term.ValuesUnsorted()})
		}
	}
	if attributes.Requirements == nil {
		return nil
	}
	return &attributes
}
