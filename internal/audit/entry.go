package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	"github.com/google/uuid"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

// What a client chooses is cut to these lengths.
const (
	maxIDBytes        = 64
	maxUserAgentBytes = 1024
)

// Request is what is known of a request when it arrives. It has no user if authentication failed.
type Request struct {
	auth.Action
	// Stored is the collection behind the resource, if that has another name.
	Stored             object.Resource
	ID, URI, UserAgent string
	SourceIPs          []string
}

// ID returns a request's audit ID: the one that its client proposed, or a new one.
func ID(proposed string) string {
	if proposed == "" {
		return uuid.NewString()
	}
	return proposed[:min(len(proposed), maxIDBytes)]
}

// Entry gathers what is recorded of one request. A nil one records nothing.
type Entry struct {
	auditor *Auditor
	rule    *auditv1.PolicyRule
	event   auditv1.Event
	// withheld, if set, is why nothing that could quote an object is recorded.
	withheld string
	// admission holds the annotations that could.
	admission map[string]string
	// authorized is set once the request has got as far as objects.
	authorized bool
	// patchesSecret is set if the recorded request is a patch of a Secret.
	patchesSecret bool
}

// Selects reports whether the policy records an action.
func (a *Auditor) Selects(action auth.Action) bool {
	return a != nil && a.policy.ruleFor(action) != nil
}

// Begin returns nil unless the policy records the request.
func (a *Auditor) Begin(r Request) *Entry {
	if a == nil {
		return nil
	}
	rule := a.policy.ruleFor(r.Action)
	if rule == nil {
		return nil
	}
	e := &Entry{auditor: a, rule: rule, event: auditv1.Event{
		TypeMeta: metav1.TypeMeta{Kind: "Event", APIVersion: auditv1.SchemeGroupVersion.String()},
		Level:    rule.Level, AuditID: types.UID(r.ID), RequestURI: r.URI, Verb: r.Verb, SourceIPs: r.SourceIPs,
		UserAgent: r.UserAgent[:min(len(r.UserAgent), maxUserAgentBytes)], RequestReceivedTimestamp: metav1.NowMicro(),
	}}
	if r.User != nil {
		e.event.User = r.User.Info()
	}
	if r.Resource.Resource != "" {
		e.event.ObjectRef = &auditv1.ObjectReference{
			APIGroup: r.Resource.Group, APIVersion: r.Version, Resource: r.Resource.Resource, Subresource: r.Subresource,
			Namespace: namespaceOf(r.Action), Name: r.Key.Name,
		}
		if a.encrypted(cmp.Or(r.Stored, r.Resource)) {
			e.withheld = becauseEncrypted
		}
	}
	return e
}

// Impersonated notes whom the request acts as.
func (e *Entry) Impersonated(user *auth.User) {
	if e != nil {
		e.event.ImpersonatedUser = new(user.Info())
	}
}

// Decided notes what authorization said.
func (e *Entry) Decided(d auth.Decision) {
	switch {
	case e == nil:
	case d.Allowed:
		e.authorized = true
		e.annotate("authorization.k8s.io/decision", "allow")
		e.annotate("authorization.k8s.io/reason", d.Reason)
	case d.Err != nil:
		e.annotate("authorization.k8s.io/reason", "internal error")
	default:
		e.annotate("authorization.k8s.io/decision", "forbid")
		e.annotate("authorization.k8s.io/reason", d.Reason)
	}
}

// Admitted notes the annotations that admission made.
func (e *Entry) Admitted(annotations map[string]string) {
	if e != nil && len(annotations) > 0 {
		e.admission = annotations // of a deletecollection, those of the last object that had any
	}
}

func (e *Entry) annotate(key, value string) {
	if e.event.Annotations == nil {
		e.event.Annotations = map[string]string{}
	}
	e.event.Annotations[key] = value
}

// Received records the arrival. An error means that the request must not go on.
func (e *Entry) Received() error { return e.record(auditv1.StageRequestReceived, 0) }

// Started records that a long answer has begun, or that authentication failed.
func (e *Entry) Started(code int) { _ = e.record(auditv1.StageResponseStarted, code) }

// Completed records the end of the answer.
func (e *Entry) Completed(code int) { _ = e.record(auditv1.StageResponseComplete, code) }

// Panicked records that the request met a bug.
func (e *Entry) Panicked(code int) { _ = e.record(auditv1.StagePanic, code) }

func (e *Entry) record(stage auditv1.Stage, code int) error {
	if e == nil || slices.Contains(e.rule.OmitStages, stage) {
		return nil
	}
	e.event.Stage, e.event.StageTimestamp = stage, e.event.RequestReceivedTimestamp
	if stage != auditv1.StageRequestReceived {
		e.event.StageTimestamp = metav1.NowMicro()
		e.event.ResponseStatus = cmp.Or(e.event.ResponseStatus, &metav1.Status{})
		e.event.ResponseStatus.Code = int32(code)
		for key, value := range e.admission {
			e.annotate(key, value)
		}
		e.withhold()
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false) // or a patch full of "<" would grow sixfold, past what a log file takes
	if err := encoder.Encode(&e.event); err != nil {
		return err
	}
	return e.auditor.emit(line.Bytes())
}
