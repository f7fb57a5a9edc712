package kinds

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Event reports something that happened to an object.
var Event = define(Info{
	Version: "v1", Kind: "Event", Plural: "events", ShortNames: []string{"ev"}, Namespaced: true,
	KeepEncoded: true, CreateOnUpdate: true,
}, Rules[*corev1.Event]{
	ValidateCreate: validateEvent,
	ValidateUpdate: revalidate(validateEvent, nil),
	Columns: columns{
		column("Last Seen", "When it last happened."), column("Type", "Normal or Warning."), column("Reason", "Why it happened, in a word."),
		column("Object", "What it happened to."), wideColumn("Subobject", "The part of the object concerned."),
		wideColumn("Source", "Who reported it."), column("Message", "What happened."), wideColumn("First Seen", "When it first happened."),
		wideColumn("Count", "How often it happened."),
		{Name: "Name", Type: "string", Format: "name", Priority: 1, Description: nameColumn.Description},
	},
	Row: eventRow,
	Fields: map[string]func(*corev1.Event) string{
		"involvedObject.kind":            func(e *corev1.Event) string { return e.InvolvedObject.Kind },
		"involvedObject.namespace":       func(e *corev1.Event) string { return e.InvolvedObject.Namespace },
		"involvedObject.name":            func(e *corev1.Event) string { return e.InvolvedObject.Name },
		"involvedObject.uid":             func(e *corev1.Event) string { return string(e.InvolvedObject.UID) },
		"involvedObject.apiVersion":      func(e *corev1.Event) string { return e.InvolvedObject.APIVersion },
		"involvedObject.resourceVersion": func(e *corev1.Event) string { return e.InvolvedObject.ResourceVersion },
		"involvedObject.fieldPath":       func(e *corev1.Event) string { return e.InvolvedObject.FieldPath },
		"reason":                         func(e *corev1.Event) string { return e.Reason },
		"reportingComponent":             func(e *corev1.Event) string { return e.ReportingController },
		"source":                         eventSource,
		"type":                           func(e *corev1.Event) string { return e.Type },
	},
})

func eventSource(e *corev1.Event) string { return cmp.Or(e.Source.Component, e.ReportingController) }

// isPathSegment is the loosest rule for names: they must fit in a URL.
func isPathSegment(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}

func validateEvent(e *corev1.Event) field.ErrorList {
	errs := checkMeta(&e.ObjectMeta, namespaced, isPathSegment)
	// Only reporters of the newer style give an eventTime, and more is asked of them.
	newStyle, about := !e.EventTime.IsZero(), e.InvolvedObject.Namespace
	misplaced := !newStyle && about != e.Namespace
	if about == "" {
		misplaced = e.Namespace != metav1.NamespaceDefault && (!newStyle || e.Namespace != metav1.NamespaceSystem)
	}
	if misplaced {
		errs.Invalid(field.NewPath("involvedObject", "namespace"), about, "does not match event.namespace")
	}
	if !newStyle {
		return errs.List
	}
	errs.Present(field.NewPath("reportingComponent"), e.ReportingController)
	errs.Text(field.NewPath("reportingComponent"), e.ReportingController, content.IsLabelKey)
	short := func(name, value string, limit int) {
		if len(value) > limit {
			errs.Invalid(field.NewPath(name), "", fmt.Sprintf("can have at most %d characters", limit))
		}
	}
	for _, f := range [...][2]string{{"reportingInstance", e.ReportingInstance}, {"action", e.Action}, {"reason", e.Reason}} {
		errs.Present(field.NewPath(f[0]), f[1])
		short(f[0], f[1], 128)
	}
	short("message", e.Message, 1024)
	return errs.List
}

func eventRow(e *corev1.Event, now time.Time) metav1.TableRow {
	first := cmp.Or(e.FirstTimestamp, metav1.Time(e.EventTime))
	last, count := cmp.Or(e.LastTimestamp, first), cmp.Or(e.Count, 1)
	if e.Series != nil {
		last, count = metav1.Time(e.Series.LastObservedTime), e.Series.Count
	}
	target := strings.ToLower(e.InvolvedObject.Kind)
	if e.InvolvedObject.Name != "" {
		target += "/" + e.InvolvedObject.Name
	}
	source := eventSource(e)
	if instance := cmp.Or(e.Source.Host, e.ReportingInstance); instance != "" {
		source += ", " + instance
	}
	return row(age(last, now), e.Type, e.Reason, target, e.InvolvedObject.FieldPath, source,
		strings.TrimSpace(e.Message), age(first, now), int64(count), e.Name)
}
