package gateway

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The types of conditions. Several kinds share each.
const (
	accepted         = "Accepted"
	programmed       = "Programmed"
	resolvedRefs     = "ResolvedRefs"
	conflicted       = "Conflicted"
	partiallyInvalid = "PartiallyInvalid"
)

// maxMessage is well within what the definitions allow.
const maxMessage = 4096

// flaw is why a condition does not hold. Nil means that it does.
type flaw struct {
	reason, message string
}

func flawed[R ~string](reason R, format string, args ...any) *flaw {
	return &flaw{string(reason), fmt.Sprintf(format, args...)}
}

// and joins two flaws under the reason of the first.
func (f *flaw) and(other *flaw) *flaw {
	switch {
	case f == nil:
		return other
	case other == nil || strings.Contains(f.message, other.message):
		return f
	}
	return &flaw{f.reason, f.message + "; " + other.message}
}

func (f *flaw) condition(kind string, status metav1.ConditionStatus) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: f.reason, Message: strings.ToValidUTF8(f.message[:min(len(f.message), maxMessage)], "")}
}

// holds returns a condition that is true unless there is a flaw.
func holds(kind string, unless *flaw) metav1.Condition {
	if unless == nil {
		return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: kind}
	}
	return unless.condition(kind, metav1.ConditionFalse)
}

// stamp dates conditions against those before, and keeps the ones that are someone else's.
func (w World) stamp(generation int64, before []metav1.Condition, conditions ...metav1.Condition) []metav1.Condition {
	for i := range conditions {
		c := &conditions[i]
		c.ObservedGeneration, c.LastTransitionTime = generation, metav1.NewTime(w.Now).Rfc3339Copy()
		if old := meta.FindStatusCondition(before, c.Type); old != nil && old.Status == c.Status {
			c.LastTransitionTime = old.LastTransitionTime
		}
	}
	for _, old := range before {
		if !slices.Contains([]string{accepted, programmed, resolvedRefs, conflicted, partiallyInvalid}, old.Type) {
			conditions = append(conditions, old)
		}
	}
	return conditions
}
