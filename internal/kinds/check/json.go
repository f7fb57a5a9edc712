package check

import (
	"encoding/json"
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// JSONObject checks a field that holds a JSON object of any shape.
func (e *Errors) JSONObject(at *field.Path, raw []byte) {
	var value any
	if len(raw) > 0 {
		if err := json.Unmarshal(raw, &value); err != nil {
			e.Invalid(at, "<value omitted>", "error parsing data as JSON: "+err.Error())
			return
		}
	}
	switch value.(type) {
	case map[string]any:
	case nil:
		e.Required(at, "")
	default:
		e.Invalid(at, "<value omitted>", "must be a valid JSON object")
	}
}

// SameJSON reports whether two texts spell the same value.
func SameJSON(a, b []byte) bool {
	var x, y any
	return slices.Equal(a, b) || json.Unmarshal(a, &x) == nil && json.Unmarshal(b, &y) == nil && reflect.DeepEqual(x, y)
}
