package crd

import (
	"fmt"
	"math"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/object"
)

// scale says where an object keeps what its scale subresource shows. A nil one checks nothing.
type scale apiextensionsv1.CustomResourceSubresourceScale

// names splits a path such as ".spec.replicas".
func names(path string) []string { return strings.Split(strings.TrimPrefix(path, "."), ".") }

// read shows a value that is missing, or of the wrong type, as zero.
func (s *scale) read(obj object.Object) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
	content := contentOf(obj)
	wanted, _, _ := unstructured.NestedInt64(content, names(s.SpecReplicasPath)...)
	actual, _, _ := unstructured.NestedInt64(content, names(s.StatusReplicasPath)...)
	status := autoscalingv1.ScaleStatus{Replicas: int32(actual)}
	if s.LabelSelectorPath != nil {
		status.Selector, _, _ = unstructured.NestedString(content, names(*s.LabelSelectorPath)...)
	}
	return autoscalingv1.ScaleSpec{Replicas: int32(wanted)}, status
}

func (s *scale) checkPresent(obj object.Object) error {
	if _, found, _ := unstructured.NestedInt64(contentOf(obj), names(s.SpecReplicasPath)...); !found {
		return apierrors.NewInternalError(fmt.Errorf("the spec replicas field %q does not exist", s.SpecReplicasPath))
	}
	return nil
}

func (s *scale) write(obj object.Object, replicas int32) {
	custom := obj.(*object.Custom)
	if custom.Content == nil {
		custom.Content = map[string]any{}
	}
	// This fails if the path leads through something other than an object, which checkSpec then reports.
	_ = unstructured.SetNestedField(custom.Content, int64(replicas), names(s.SpecReplicasPath)...)
}

func (s *scale) checkSpec(whole map[string]any) field.ErrorList {
	if s == nil {
		return nil
	}
	return checkCount(whole, s.SpecReplicasPath)
}

func (s *scale) checkStatus(whole map[string]any) field.ErrorList {
	if s == nil {
		return nil
	}
	errs := checkCount(whole, s.StatusReplicasPath)
	if path := s.LabelSelectorPath; path != nil {
		if selector, _, err := unstructured.NestedString(whole, names(*path)...); err != nil {
			errs = append(errs, field.Invalid(field.NewPath(*path), selector, err.Error()))
		}
	}
	return errs
}

func checkCount(whole map[string]any, path string) field.ErrorList {
	var fault string
	count, _, err := unstructured.NestedInt64(whole, names(path)...)
	switch {
	case err != nil:
		fault = err.Error()
	case count < 0:
		fault = "should be a non-negative integer"
	case count > math.MaxInt32:
		fault = fmt.Sprintf("should be less than or equal to %d", math.MaxInt32)
	default:
		return nil
	}
	return field.ErrorList{field.Invalid(field.NewPath(path), count, fault)}
}
