package dynamic

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
)

const (
	maxAnnotationBytes = 10 << 10
	maxAuditedFailures = 50
	failureAnnotation  = "validation.policy.admission.k8s.io/validation_failure"
)

// annotate adds to the request's audit events under a key that a user chose, if it is well formed.
func (w *write) annotate(key, value string) {
	if len(content.IsLabelKey(key)) == 0 {
		w.Cluster.Annotate(key, value[:min(len(value), maxAnnotationBytes)])
	}
}

type auditValue struct {
	key     string
	program *expression.Program
}

// publish joins the different values that a policy's bindings and parameters give for one key.
func (w *write) publish(key, value string) {
	if value = strings.TrimSpace(value); value == "" || slices.Contains(w.published[key], value) {
		return
	}
	if w.published == nil {
		w.published = map[string][]string{}
	}
	w.published[key] = append(w.published[key], value)
	w.annotate(key, strings.Join(w.published[key], ", "))
}

type validationFailure struct {
	Message           string                         `json:"message"`
	Policy            string                         `json:"policy"`
	Binding           string                         `json:"binding"`
	ExpressionIndex   int                            `json:"expressionIndex"`
	ValidationActions []admissionv1.ValidationAction `json:"validationActions"`
}

// auditFailure carries out a binding's action Audit.
func (w *write) auditFailure(inv invocation, o objection) {
	if o.binds || !slices.Contains(inv.binding.actions, admissionv1.Audit) || len(w.failures) == maxAuditedFailures {
		return
	}
	w.failures = append(w.failures, validationFailure{o.message, inv.name, inv.binding.name, o.index, inv.binding.actions})
	listed, _ := json.Marshal(w.failures) // it has only strings and numbers
	w.Cluster.Annotate(failureAnnotation, string(listed))
}

// position is the place of a webhook's call within a write, by which the audit log names it.
type position struct {
	phase       string
	secondRound bool
	index       int
}

func (p position) key(topic string) string {
	round := 0
	if p.secondRound {
		round = 1
	}
	return fmt.Sprintf("%s.webhook.admission.k8s.io/round_%d_index_%d", topic, round, p.index)
}

func (m *mutator) auditMutation(hook *webhook, at position, mutated bool) {
	// Both are DNS names, which Go quotes as JSON does.
	m.Cluster.Annotate(at.key(at.phase), fmt.Sprintf(`{"configuration":%q,"webhook":%q,"mutated":%t}`, hook.configuration, hook.Name, mutated))
}
