package shape

import (
	_ "embed" // for the table of markers
	"fmt"
	"reflect"
	"sort"
	"strings"

	"k8s.io/apimachinery/pkg/util/json"
)

//go:generate go run ./gen markers.tsv

// table has a line for each type or field with markers: its name, then a column for each
// marker. It is sorted, and searched where it lies.
//
//go:embed markers.tsv
var table string

// markers are the facts that the API's sources state only in comments.
type markers struct {
	topology           string
	keys, enum         []string
	defaultValue       any
	required, optional bool
}

// markersOf returns the markers of a field of t, or of t itself if field is empty.
func markersOf(t reflect.Type, field string) (m markers) {
	pkg, ok := strings.CutPrefix(t.PkgPath(), "k8s.io/")
	if !ok {
		return m
	}
	name := pkg + "." + t.Name()
	if field != "" {
		name += "." + field
	}
	for column := range strings.SplitSeq(lookUp(name+"\t"), "\t") {
		switch marker, value, _ := strings.Cut(column, "="); marker {
		case "topology":
			m.topology = value
		case "key":
			m.keys = append(m.keys, value)
		case "enum":
			m.enum = append(m.enum, value)
		case "required":
			m.required = true
		case "optional":
			m.optional = true
		case "default":
			if err := json.Unmarshal([]byte(value), &m.defaultValue); err != nil {
				panic(fmt.Sprintf("shape: default of %s: %v", name, err))
			}
		}
	}
	return m
}

// lookUp returns the rest of the line that starts with prefix, if there is one.
func lookUp(prefix string) string {
	start := sort.Search(len(table), func(i int) bool {
		return table[strings.LastIndexByte(table[:i], '\n')+1:] >= prefix
	})
	rest, found := strings.CutPrefix(table[start:], prefix)
	if !found {
		return ""
	}
	line, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSuffix(line, "\r")
}
