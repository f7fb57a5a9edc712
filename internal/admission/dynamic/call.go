package dynamic

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	reviewv1 "k8s.io/api/admission/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
)

// maxAnswerBytes has room for a patch, in base64, as large as the largest request.
const maxAnswerBytes = 8 << 20

// call sends the webhook a review. It only reads v. check is for answers in v1, whose rules are stricter.
func (h *webhook) call(v *view, check func(*reviewv1.AdmissionResponse) error) (*reviewv1.AdmissionResponse, error) {
	// The two versions have the same fields, and validation has made sure that one is listed.
	version := h.AdmissionReviewVersions[slices.IndexFunc(h.AdmissionReviewVersions, func(v string) bool { return v == "v1" || v == "v1beta1" })]
	question := &reviewv1.AdmissionReview{Request: v.request()}
	question.SetGroupVersionKind(schema.GroupVersionKind{Group: reviewv1.GroupName, Version: version, Kind: "AdmissionReview"})
	question.Request.UID = types.UID(uuid.NewString()) //nolint:forbidigo // it names a call out, and is never stored
	question.Request.Object.Object, question.Request.OldObject.Object = v.object, v.old

	var reply reviewv1.AdmissionReview
	if err := h.dialer.Ask(v.ctx, h.target(), question, &reply); err != nil {
		return nil, fmt.Errorf("failed to call webhook: %w", err)
	}
	var err error
	switch {
	case reply.Response == nil:
		err = errors.New("webhook response was absent")
	case version == "v1beta1":
	case reply.Response.UID != question.Request.UID:
		err = fmt.Errorf("expected response.uid=%q, got %q", question.Request.UID, reply.Response.UID)
	case reply.TypeMeta != question.TypeMeta:
		err = fmt.Errorf("expected webhook response of %v, got %v", question.GroupVersionKind(), reply.GroupVersionKind())
	default:
		err = check(reply.Response)
	}
	if err != nil {
		return nil, fmt.Errorf("received invalid webhook response: %w", err)
	}
	return reply.Response, nil
}

func (h *webhook) target() reach.Webhook {
	target := reach.Webhook{
		URL: h.ClientConfig.URL, CABundle: h.ClientConfig.CABundle, Timeout: time.Duration(*h.TimeoutSeconds) * time.Second,
		AnswerLimit: func(int) int { return maxAnswerBytes },
	}
	if service := h.ClientConfig.Service; service != nil {
		target.Service = reach.Service{Key: object.Key{Namespace: service.Namespace, Name: service.Name}, Port: *service.Port}
		target.Path = service.Path
	}
	return target
}
