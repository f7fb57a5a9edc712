package dynamic

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"sync"

	reviewv1 "k8s.io/api/admission/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/reach"
)

// webhook is a mutating or a validating one. Validation has made sure that it has no side
// effects in a dry run, so dry runs call it like any other write.
type webhook struct {
	*admissionv1.MutatingWebhook
	// configuration is the name of the object that lists it.
	configuration string
	dialer        *reach.Dialer
	matcher       *matcher
	conditions    conditions
}

func newWebhooks(dialer *reach.Dialer, configuration string, stored []admissionv1.MutatingWebhook) []*webhook {
	hooks := make([]*webhook, len(stored))
	for i := range stored {
		spec := &stored[i]
		match := &admissionv1.MatchResources{MatchPolicy: spec.MatchPolicy, NamespaceSelector: spec.NamespaceSelector, ObjectSelector: spec.ObjectSelector}
		for _, r := range spec.Rules {
			match.ResourceRules = append(match.ResourceRules, rule{RuleWithOperations: r})
		}
		hooks[i] = &webhook{spec, configuration, dialer, newMatcher(match), newConditions(spec.MatchConditions, false)}
	}
	return hooks
}

// wants returns the write as the webhook is to be sent it, or nil if it is not to be called.
func (h *webhook) wants(w *write) (*view, error) {
	version, err := h.matcher.match(w)
	if version == nil {
		return nil, err
	}
	v, err := w.in(version)
	if err != nil {
		return nil, err
	}
	switch hold, err := h.conditions(w.ctx, v.conditionInputs(nil)); {
	case hold:
		return v, w.Cluster.MayCallOut()
	case err != nil && *h.FailurePolicy == admissionv1.Fail:
		return nil, apierrors.NewForbidden(w.Resource, w.Key.Name, err)
	default:
		return nil, nil
	}
}

// failed applies the failure policy to a call that gave no usable answer.
func (h *webhook) failed(w *write, at position, cause error) error {
	switch {
	case w.ctx.Err() != nil: // or a writer could get past a webhook by being impatient
		return apierrors.NewTimeoutError("request did not complete within requested timeout", 0)
	case *h.FailurePolicy == admissionv1.Ignore:
		w.Cluster.Annotate(at.key("failed-open."+at.phase), h.Name)
		return nil
	default:
		return apierrors.NewInternalError(fmt.Errorf("failed calling webhook %q: %w", h.Name, cause))
	}
}

// verdict passes on an answer's warnings, and returns its denial if it is one.
func (h *webhook) verdict(w *write, answer *reviewv1.AdmissionResponse) error {
	w.warn(answer.Warnings...)
	for key, value := range answer.AuditAnnotations {
		w.annotate(h.Name+"/"+key, value)
	}
	if answer.Allowed {
		return nil
	}
	status := ptr.Deref(answer.Result, metav1.Status{})
	status.Status, status.Code = metav1.StatusFailure, max(status.Code, http.StatusBadRequest)
	if status.Code > 999 { // HTTP cannot carry it
		status.Code = http.StatusInternalServerError
	}
	explanation := " without explanation"
	if why := cmp.Or(status.Message, string(status.Reason)); why != "" {
		explanation = ": " + why
	}
	status.Message = fmt.Sprintf("admission webhook %q denied the request%s", h.Name, explanation)
	return &apierrors.StatusError{ErrStatus: status}
}

// consult calls validating webhooks all at once. Of several refusals, the first in their order is told.
func (w *write) consult(hooks []*webhook) error {
	type call struct {
		hook   *webhook
		view   *view
		answer *reviewv1.AdmissionResponse
		err    error
	}
	var calls []*call
	for _, hook := range hooks {
		v, err := hook.wants(w)
		if err != nil {
			return err
		}
		if v != nil {
			calls = append(calls, &call{hook: hook, view: v})
		}
	}
	var pending sync.WaitGroup
	for _, c := range calls {
		pending.Go(func() { c.answer, c.err = c.hook.call(c.view, checkValidatingAnswer) })
	}
	pending.Wait()
	var refusal error
	for i, c := range calls {
		if c.err != nil {
			refusal = cmp.Or(refusal, c.hook.failed(w, position{phase: "validating", index: i}, c.err))
		} else {
			refusal = cmp.Or(refusal, c.hook.verdict(w, c.answer))
		}
	}
	return refusal
}

func checkValidatingAnswer(answer *reviewv1.AdmissionResponse) error {
	switch {
	case len(answer.Patch) > 0:
		return errors.New("validating webhook may not return response.patch")
	case answer.PatchType != nil:
		return errors.New("validating webhook may not return response.patchType")
	}
	return nil
}

func checkMutatingAnswer(answer *reviewv1.AdmissionResponse) error {
	switch {
	case len(answer.Patch) > 0 && answer.PatchType == nil:
		return errors.New("webhook returned response.patch but not response.patchType")
	case len(answer.Patch) == 0 && answer.PatchType != nil:
		return errors.New("webhook returned response.patchType but not response.patch")
	case answer.PatchType != nil && *answer.PatchType != reviewv1.PatchTypeJSONPatch:
		return fmt.Errorf("webhook returned invalid response.patchType of %q", *answer.PatchType)
	}
	return nil
}
