package crd

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/client-go/util/jsonpath"

	"github.com/proa-project/proa/internal/object"
)

// query is a JSONPath, parsed on first use.
type query struct {
	path string

	mu     sync.Mutex // a parsed path keeps state while it runs
	parsed *jsonpath.JSONPath
}

// first returns the first value that the query finds, or nil. A malformed path finds nothing.
func (q *query) first(whole map[string]any) any {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.parsed == nil {
		parsed := jsonpath.New("").AllowMissingKeys(true)
		if parsed.Parse("{"+q.path+"}") != nil {
			return nil
		}
		q.parsed = parsed
	}
	found, err := q.parsed.FindResults(whole)
	if err != nil || len(found) == 0 || len(found[0]) == 0 {
		return nil
	}
	return found[0][0].Interface()
}

func (v *version) selectableFields() map[string]func(object.Object) string {
	fields := map[string]func(object.Object) string{"metadata.name": object.Object.GetName}
	if v.namespaced() {
		fields["metadata.namespace"] = object.Object.GetNamespace
	}
	for _, selectable := range v.SelectableFields {
		q := &query{path: selectable.JSONPath}
		fields[strings.TrimPrefix(q.path, ".")] = func(obj object.Object) string {
			if value := q.first(contentOf(obj)); value != nil {
				return fmt.Sprint(value)
			}
			return ""
		}
	}
	return fields
}

func (v *version) table() ([]metav1.TableColumnDefinition, func(object.Object, time.Time) metav1.TableRow) {
	docs := metav1.ObjectMeta{}.SwaggerDoc()
	declared := v.AdditionalPrinterColumns
	if len(declared) == 0 {
		declared = []apiextensionsv1.CustomResourceColumnDefinition{
			{Name: "Age", Type: "date", Description: docs["creationTimestamp"], JSONPath: ".metadata.creationTimestamp"},
		}
	}
	columns := []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name", Description: docs["name"]}}
	queries := make([]query, len(declared))
	for i, c := range declared {
		queries[i].path = c.JSONPath
		columns = append(columns, metav1.TableColumnDefinition{
			Name: c.Name, Type: c.Type, Format: c.Format, Priority: c.Priority,
			Description: cmp.Or(c.Description, "Custom resource definition column (in JSONPath format): "+c.JSONPath),
		})
	}
	return columns, func(obj object.Object, now time.Time) metav1.TableRow {
		whole, cells := readable(obj), []any{obj.GetName()}
		for i := range queries {
			cells = append(cells, cell(declared[i].Type, queries[i].first(whole), now))
		}
		return metav1.TableRow{Cells: cells}
	}
}

// cell returns nil for a value that is not of its column's type.
func cell(columnType string, value any, now time.Time) any {
	if columnType == "string" && value != nil {
		var text strings.Builder
		if jsonpath.New("").PrintResults(&text, []reflect.Value{reflect.ValueOf(value)}) != nil {
			return nil
		}
		return text.String()
	}
	switch value := value.(type) {
	case int64:
		return number(columnType, value)
	case float64:
		return number(columnType, value)
	case bool:
		if columnType == "boolean" {
			return value
		}
	case string:
		if columnType == "date" {
			return age(value, now)
		}
	}
	return nil
}

func number[N int64 | float64](columnType string, n N) any {
	switch columnType {
	case "integer":
		return int64(n)
	case "number":
		return float64(n)
	}
	return nil
}

func age(date string, now time.Time) string {
	var since metav1.Time
	switch err := since.UnmarshalQueryParameter(date); {
	case err != nil:
		return "<invalid>"
	case since.IsZero():
		return "<unknown>"
	}
	return duration.HumanDuration(now.Sub(since.Time))
}
