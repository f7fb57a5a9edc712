package crd

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
)

const (
	webhookTimeout = 30 * time.Second
	objectsPerCall = 500
	// An answer may be this many times the size of its question, and this many bytes more.
	answerGrowth, answerSlack = 16, 3 << 20
)

// webhook converts objects by asking a server that the definition names.
type webhook struct {
	config     *apiextensionsv1.WebhookConversion
	dialer     *reach.Dialer
	definition types.UID
	calls      atomic.Uint64
}

func (h *webhook) convert(ctx context.Context, objects []*object.Custom, apiVersion string) (converted []*object.Custom, err error) {
	for batch := range slices.Chunk(objects, objectsPerCall) {
		kind := batch[0].GroupVersionKind()
		answers, err := h.review(ctx, batch, apiVersion)
		if err != nil {
			return nil, fmt.Errorf("conversion webhook for %v failed: %w", kind, err)
		}
		if len(answers) != len(batch) {
			return nil, fmt.Errorf("conversion webhook for %v returned %d objects, expected %d", kind, len(answers), len(batch))
		}
		for i, answer := range answers {
			obj, err := accept(answer.Raw, batch[i], apiVersion)
			if err != nil {
				return nil, fmt.Errorf("conversion webhook for %v returned invalid converted object at index %d: %w", kind, i, err)
			}
			converted = append(converted, obj)
		}
	}
	return converted, nil
}

// review makes one call. The two versions of a ConversionReview have the same fields.
func (h *webhook) review(ctx context.Context, objects []*object.Custom, apiVersion string) ([]runtime.RawExtension, error) {
	known := slices.IndexFunc(h.config.ConversionReviewVersions, func(v string) bool { return v == "v1" || v == "v1beta1" })
	if known < 0 {
		return nil, errors.New("no supported conversion review versions")
	}
	reviewVersion := h.config.ConversionReviewVersions[known]
	// The last part of the definition's UID gives way to a count, so no chance is needed.
	request := &apiextensionsv1.ConversionRequest{UID: types.UID(fmt.Sprintf("%.24s%012x", h.definition, h.calls.Add(1))), DesiredAPIVersion: apiVersion}
	for _, obj := range objects {
		request.Objects = append(request.Objects, runtime.RawExtension{Object: obj})
	}
	question := apiextensionsv1.ConversionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.GroupName + "/" + reviewVersion, Kind: "ConversionReview"}, Request: request,
	}
	var answer apiextensionsv1.ConversionReview
	if err := h.dialer.Ask(ctx, h.target(), &question, &answer); err != nil {
		return nil, err
	}
	strict := reviewVersion == "v1"
	switch response := answer.Response; {
	case strict && answer.TypeMeta != question.TypeMeta:
		return nil, fmt.Errorf("expected webhook response of %v, got %v", question.GroupVersionKind(), answer.GroupVersionKind())
	case response == nil:
		return nil, errors.New("no response provided")
	case strict && response.UID != request.UID:
		return nil, fmt.Errorf("expected response.uid=%q, got %q", request.UID, response.UID)
	case response.Result.Status == metav1.StatusSuccess:
		return response.ConvertedObjects, nil
	case response.Result.Message != "":
		return nil, errors.New(response.Result.Message)
	default:
		return nil, fmt.Errorf("response.result.status was '%s', not 'Success'", response.Result.Status)
	}
}

func (h *webhook) target() reach.Webhook {
	config := h.config.ClientConfig
	target := reach.Webhook{
		URL: config.URL, CABundle: config.CABundle, Timeout: webhookTimeout,
		AnswerLimit: func(question int) int { return answerGrowth*question + answerSlack },
	}
	if service := config.Service; service != nil {
		target.Service = reach.Service{Key: object.Key{Namespace: service.Namespace, Name: service.Name}, Port: ptr.Deref(service.Port, 443)}
		target.Path = service.Path
	}
	return target
}

// accept decodes a converted object. Of its metadata, a webhook may change only labels and annotations.
func accept(answer []byte, original *object.Custom, apiVersion string) (*object.Custom, error) {
	obj := &object.Custom{Resource: original.Resource}
	switch err := obj.UnmarshalJSON(answer); {
	case err != nil:
		return nil, err
	case obj.APIVersion != apiVersion:
		return nil, fmt.Errorf("invalid groupVersion (expected %v, received %v)", apiVersion, obj.APIVersion)
	case obj.Kind != original.Kind:
		return nil, fmt.Errorf("invalid kind (expected %v, received %v)", original.Kind, obj.Kind)
	case obj.Name != original.Name:
		return nil, fmt.Errorf("must have the same name: %v != %v", original.Name, obj.Name)
	case obj.Namespace != original.Namespace:
		return nil, fmt.Errorf("must have the same namespace: %v != %v", original.Namespace, obj.Namespace)
	case obj.UID != original.UID:
		return nil, fmt.Errorf("must have the same UID: %v != %v", original.UID, obj.UID)
	}
	labels, annotations := obj.Labels, obj.Annotations
	obj.ObjectMeta = original.ObjectMeta
	obj.Labels, obj.Annotations = labels, annotations
	var errs field.ErrorList
	if !maps.Equal(labels, original.Labels) {
		errs = metavalidation.ValidateLabels(labels, metadataPath.Child("labels"))
	}
	if !maps.Equal(annotations, original.Annotations) {
		errs = append(errs, apivalidation.ValidateAnnotations(annotations, metadataPath.Child("annotations"))...)
	}
	return obj, errs.ToAggregate()
}
