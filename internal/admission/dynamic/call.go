package dynamic

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	reviewv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
)

const (
	// maxAnswerBytes has room for a patch, in base64, as large as the largest request.
	maxAnswerBytes = 8 << 20
	maxQuotedBytes = 2 << 10
)

// call sends the webhook a review. It only reads v. check is for answers in v1, whose rules are stricter.
func (h *webhook) call(v *view, check func(*reviewv1.AdmissionResponse) error) (*reviewv1.AdmissionResponse, error) {
	// The two versions have the same fields, and validation has made sure that one is listed.
	version := h.AdmissionReviewVersions[slices.IndexFunc(h.AdmissionReviewVersions, func(v string) bool { return v == "v1" || v == "v1beta1" })]
	question := &reviewv1.AdmissionReview{Request: v.request()}
	question.SetGroupVersionKind(schema.GroupVersionKind{Group: reviewv1.GroupName, Version: version, Kind: "AdmissionReview"})
	question.Request.UID = types.UID(uuid.NewString()) //nolint:forbidigo // it names a call out, and is never stored
	question.Request.Object.Object, question.Request.OldObject.Object = v.object, v.old

	var reply reviewv1.AdmissionReview
	if err := h.post(v.ctx, question, &reply); err != nil {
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

func (h *webhook) address() (string, reach.Peer) {
	peer := reach.Peer{CABundle: string(h.ClientConfig.CABundle)}
	service := h.ClientConfig.Service
	if service == nil {
		return *h.ClientConfig.URL, peer
	}
	peer.Service = reach.Service{Key: object.Key{Namespace: service.Namespace, Name: service.Name}, Port: *service.Port}
	return "https://" + peer.Service.Host() + ptr.Deref(service.Path, ""), peer
}

func (h *webhook) post(ctx context.Context, question, reply *reviewv1.AdmissionReview) error {
	address, peer := h.address()
	client, err := h.dialer.Client(peer)
	if err != nil {
		return err
	}
	body, err := json.Marshal(question)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(*h.TimeoutSeconds)*time.Second) //nolint:forbidigo // webhooks live on wall time
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.URL.RawQuery = fmt.Sprintf("timeout=%ds", *h.TimeoutSeconds)
	if request.URL.Path == "" {
		request.URL.Path = "/"
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("Accept", "application/json, */*")
	request.Header.Set("User-Agent", "kube-apiserver-admission")
	// This unsent header lets the transport try again if a kept connection turns out to be closed.
	request.Header["Idempotency-Key"] = nil
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerBytes+1))
	switch {
	case err != nil:
		return err
	case len(answer) > maxAnswerBytes:
		return fmt.Errorf("the answer is longer than %d bytes", maxAnswerBytes)
	case response.StatusCode < http.StatusOK || response.StatusCode > http.StatusPartialContent:
		quoted := strings.TrimSpace(string(answer[:min(len(answer), maxQuotedBytes)]))
		return apierrors.NewGenericServerResponse(response.StatusCode, http.MethodPost, schema.GroupResource{}, "", quoted, 0, true)
	}
	return strictjson.UnmarshalCaseSensitivePreserveInts(answer, reply)
}
