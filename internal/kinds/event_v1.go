package kinds

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"

	"github.com/proa-project/proa/internal/object"
)

// eventsV1 shows the same Events with newer names, and asks more of those who write them.
var eventsV1 = defineVersion(Event, eventsv1.GroupName, "v1", toCoreEvent, fromCoreEvent, func(rules *Rules[*eventsv1.Event]) {
	rules.ValidateCreate = func(e *eventsv1.Event) field.ErrorList { return validateNewEvent(toCoreEvent(e)) }
	rules.ValidateUpdate = func(e, old *eventsv1.Event) field.ErrorList {
		return validateEventChange(toCoreEvent(e), toCoreEvent(old))
	}
	rules.Fields = map[string]func(*eventsv1.Event) string{}
	renamed := strings.NewReplacer("involvedObject.", "regarding.", "reportingComponent", "reportingController")
	for name, value := range Event.Fields {
		if name != "source" {
			rules.Fields[renamed.Replace(name)] = func(e *eventsv1.Event) string { return value(toCoreEvent(e)) }
		}
	}
})

func toCoreEvent(e *eventsv1.Event) *corev1.Event {
	return &corev1.Event{
		TypeMeta: e.TypeMeta, ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*corev1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance, Action: e.Action, Reason: e.Reason,
		InvolvedObject: e.Regarding, Related: e.Related, Message: e.Note, Type: e.Type,
		Source: e.DeprecatedSource, FirstTimestamp: e.DeprecatedFirstTimestamp, LastTimestamp: e.DeprecatedLastTimestamp, Count: e.DeprecatedCount,
	}
}

func fromCoreEvent(e *corev1.Event) *eventsv1.Event {
	return &eventsv1.Event{
		TypeMeta: e.TypeMeta, ObjectMeta: e.ObjectMeta, EventTime: e.EventTime, Series: (*eventsv1.EventSeries)(e.Series),
		ReportingController: e.ReportingController, ReportingInstance: e.ReportingInstance, Action: e.Action, Reason: e.Reason,
		Regarding: e.InvolvedObject, Related: e.Related, Note: e.Message, Type: e.Type,
		DeprecatedSource: e.Source, DeprecatedFirstTimestamp: e.FirstTimestamp, DeprecatedLastTimestamp: e.LastTimestamp, DeprecatedCount: e.Count,
	}
}

// namingController renames the one field that Kubernetes' errors do not call as the core group does.
func namingController(faults field.ErrorList) field.ErrorList {
	for _, fault := range faults {
		if fault.Field == "reportingComponent" {
			fault.Field = "reportingController"
		}
	}
	return faults
}

func validateNewEvent(e *corev1.Event) field.ErrorList {
	errs := check.Errors{List: namingController(validateEvent(e))}
	errs.OptionalText(metadataPath.Child("name"), e.Name, content.IsDNS1123Subdomain)
	checkEventSeries(&errs, e.Series)
	if e.EventTime.IsZero() {
		errs.Required(field.NewPath("eventTime"), "")
	}
	if e.Type != corev1.EventTypeNormal && e.Type != corev1.EventTypeWarning {
		errs.Invalid(field.NewPath("type"), "", "has invalid value: "+e.Type)
	}
	retired := func(name string, given bool) {
		if given {
			errs.Invalid(field.NewPath(name), "", "needs to be unset")
		}
	}
	retired("firstTimestamp", !e.FirstTimestamp.IsZero())
	retired("lastTimestamp", !e.LastTimestamp.IsZero())
	retired("count", e.Count != 0)
	retired("source", e.Source != corev1.EventSource{})
	return errs.List
}

func checkEventSeries(errs *check.Errors, series *corev1.EventSeries) {
	if series == nil {
		return
	}
	if series.Count < 2 {
		errs.Invalid(field.NewPath("series.count"), "", "should be at least 2")
	}
	if series.LastObservedTime.IsZero() {
		errs.Required(field.NewPath("series.lastObservedTime"), "")
	}
}

// validateEventChange lets only the series and the metadata change.
func validateEventChange(e, old *corev1.Event) field.ErrorList {
	errs := check.Errors{List: namingController(Event.ValidateUpdate(e, old))}
	if !object.Equal(e.Series, old.Series) {
		checkEventSeries(&errs, e.Series)
	}
	for _, f := range []struct {
		name       string
		value, old any
	}{
		{"involvedObject", e.InvolvedObject, old.InvolvedObject}, {"reason", e.Reason, old.Reason}, {"message", e.Message, old.Message},
		{"source", e.Source, old.Source}, {"firstTimestamp", e.FirstTimestamp, old.FirstTimestamp}, {"lastTimestamp", e.LastTimestamp, old.LastTimestamp},
		{"count", e.Count, old.Count}, {"type", e.Type, old.Type}, {"eventTime", e.EventTime, old.EventTime}, {"action", e.Action, old.Action},
		{"related", e.Related, old.Related}, {"reportingController", e.ReportingController, old.ReportingController},
		{"reportingInstance", e.ReportingInstance, old.ReportingInstance},
	} {
		errs.Immutable(field.NewPath(f.name), f.value, f.old)
	}
	return errs.List
}
