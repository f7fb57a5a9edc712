package audit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/wire"
)

const (
	// maxBodyBytes has room for any object that can be stored, so that padding hides no write.
	maxBodyBytes        = 10 << 20
	maxListBytes        = 1 << 20
	truncatedAnnotation = "audit.k8s.io/truncated"

	withheldAnnotation = "audit.proa/withheld"
	becauseEncrypted   = "the resource is encrypted at rest"
	becauseQuoted      = "the refusal may quote the Secret"
	becauseUnknown     = "the content may include a token"
	becauseToken       = "the content includes a token"
)

var tokenSecrets = []corev1.SecretType{corev1.SecretTypeServiceAccountToken, corev1.SecretTypeBootstrapToken}

var errTooLong = errors.New("the body is too long to record")

func (e *Entry) keepsRequest() bool { return e.withheld == "" && e.rule.Level != auditv1.LevelMetadata }

func (e *Entry) keepsResponse() bool {
	return e.withheld == "" && e.rule.Level == auditv1.LevelRequestResponse
}

func (e *Entry) ofSecrets() bool {
	ref := e.event.ObjectRef
	return ref != nil && ref.APIGroup == "" && ref.Resource == "secrets"
}

// RequestObject notes the object in the request, which is of the given kind.
func (e *Entry) RequestObject(obj object.Object, kind schema.GroupVersionKind) {
	if e == nil {
		return
	}
	ref := e.event.ObjectRef
	ref.Name, ref.UID, ref.ResourceVersion = cmp.Or(ref.Name, obj.GetName()), obj.GetUID(), obj.GetResourceVersion()
	if e.lookForToken(obj); e.keepsRequest() {
		typed := object.Shallow(obj)
		typed.GetObjectKind().SetGroupVersionKind(kind)
		e.event.RequestObject = e.body(wire.JSON.Append(nil, e.trimmed(typed)))
	}
}

// RequestPatch notes the patch in the request.
func (e *Entry) RequestPatch(patch []byte, patchType types.PatchType) {
	if e == nil || !e.keepsRequest() {
		return
	}
	e.patchesSecret = e.ofSecrets()
	if patchType == types.ApplyYAMLPatchType {
		patch, _, _ = wire.YAMLToJSON(patch) // one that is not YAML has no place in JSON
	}
	if json.Valid(patch) {
		e.event.RequestObject = e.body(patch, nil)
	}
}

// RequestDelete notes the options of a delete.
func (e *Entry) RequestDelete(options metav1.DeleteOptions) {
	if e != nil && e.keepsRequest() {
		options.TypeMeta = metav1.TypeMeta{Kind: "DeleteOptions", APIVersion: "meta.k8s.io/v1"}
		e.event.RequestObject = e.body(json.Marshal(options))
	}
}

// ResponseObject notes the answer.
func (e *Entry) ResponseObject(obj runtime.Object) {
	if e == nil {
		return
	}
	if status, is := obj.(*metav1.Status); is {
		e.event.ResponseStatus = &metav1.Status{Status: status.Status, Message: status.Message, Reason: status.Reason, Details: status.Details}
		if e.rule.Level == auditv1.LevelMetadata && e.ofSecrets() && status.Message != "" &&
			status.Reason != metav1.StatusReasonNotFound && status.Reason != metav1.StatusReasonAlreadyExists {
			e.withheld = cmp.Or(e.withheld, becauseQuoted)
		}
	}
	if _, whole := obj.(*corev1.Secret); e.patchesSecret && !whole { // only the answer could tell its type
		e.withheld = cmp.Or(e.withheld, becauseUnknown)
	}
	if e.lookForToken(obj); e.keepsResponse() {
		e.event.ResponseObject = e.body(wire.JSON.Append(nil, e.trimmed(obj)))
	}
}

// ResponseList notes an answer that is a list.
func (e *Entry) ResponseList(list wire.List) {
	if e == nil || !e.keepsResponse() {
		return
	}
	list.Items = slices.Clone(list.Items)
	for i, item := range list.Items {
		e.lookForToken(item)
		list.Items[i] = e.trimmed(item)
	}
	var out boundedBuffer
	err := wire.JSON.WriteList(&out, &list)
	e.event.ResponseObject = e.body(out.content, err)
}

type boundedBuffer struct{ content []byte }

func (b *boundedBuffer) Write(data []byte) (int, error) {
	if len(b.content)+len(data) > maxListBytes {
		return 0, errTooLong
	}
	b.content = append(b.content, data...)
	return len(data), nil
}

func (e *Entry) body(encoded []byte, err error) *runtime.Unknown {
	if err != nil || len(encoded) > e.auditor.bodyLimit {
		e.annotate(truncatedAnnotation, "true")
		return nil
	}
	return &runtime.Unknown{Raw: bytes.TrimSpace(encoded), ContentType: runtime.ContentTypeJSON}
}

// trimmed leaves out managedFields if the rule says to. It does not change obj.
func (e *Entry) trimmed(obj runtime.Object) runtime.Object {
	if !*e.rule.OmitManagedFields {
		return obj
	}
	switch whole := obj.(type) {
	case *metav1.Table:
		table := *whole
		table.Rows = slices.Clone(table.Rows)
		for i := range table.Rows {
			table.Rows[i].Object.Object = e.trimmed(table.Rows[i].Object.Object)
		}
		return &table
	case object.Object:
		bare := object.Shallow(whole)
		bare.SetManagedFields(nil)
		return bare
	}
	return obj
}

// lookForToken withholds what would let a reader of the log pass for someone else.
func (e *Entry) lookForToken(obj runtime.Object) {
	switch typed := obj.(type) {
	case *authenticationv1.TokenRequest, *authenticationv1.TokenReview:
		e.withheld = cmp.Or(e.withheld, becauseToken)
	case *corev1.Secret:
		if slices.Contains(tokenSecrets, typed.Type) {
			e.withheld = cmp.Or(e.withheld, becauseToken)
		}
	case *metav1.PartialObjectMetadata:
		if spellsOutToken(typed) {
			e.withheld = cmp.Or(e.withheld, becauseToken)
		}
	case *metav1.Table:
		for _, row := range typed.Rows {
			e.lookForToken(row.Object.Object)
		}
	}
}

// spellsOutToken reports whether kubectl's copy of an object is that of a Secret with a token.
func spellsOutToken(meta *metav1.PartialObjectMetadata) bool {
	applied := meta.Annotations[corev1.LastAppliedConfigAnnotation]
	return slices.ContainsFunc(tokenSecrets, func(sort corev1.SecretType) bool { return strings.Contains(applied, `"type":"`+string(sort)+`"`) })
}

// withhold removes whatever could quote the object. A refusal for want of a right does not.
func (e *Entry) withhold() {
	if e.withheld == "" {
		return
	}
	e.event.RequestObject, e.event.ResponseObject = nil, nil
	for key := range e.admission {
		e.annotate(key, "withheld")
	}
	status := e.event.ResponseStatus
	quotes := status.Message != "" && e.authorized
	if quotes {
		status.Message, status.Details = "", nil
	}
	if quotes || len(e.admission) > 0 || e.rule.Level != auditv1.LevelMetadata {
		e.annotate(withheldAnnotation, e.withheld)
	}
}
