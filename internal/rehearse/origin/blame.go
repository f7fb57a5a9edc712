package origin

import (
	"bytes"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/nearest"
)

// Blame says where a document is. For a field that the API does not know, it finds the line and the nearest that it does.
func (d Document) Blame(refusal error) error {
	unknown := regexp.MustCompile(`(\.\S+): field not declared in schema`).FindStringSubmatch(refusal.Error())
	if unknown == nil {
		return fmt.Errorf("%s: %s %s: %w", d.File, d.Kind, d.Name, refusal)
	}
	path := strings.Split(regexp.MustCompile(`\[[^]]*]`).ReplaceAllString(unknown[1], ""), ".")[1:]
	name, place := path[len(path)-1], d.File
	// A name that is right elsewhere could be on any of its lines.
	if found := regexp.MustCompile(`\b`+regexp.QuoteMeta(name)+`"?\s*:`).FindAllIndex(d.text, 2); len(found) == 1 && !isDir(d.File) {
		place = fmt.Sprint(place, ":", 1+bytes.Count(d.text[:found[0][0]], []byte("\n")))
	}
	return fmt.Errorf("%s: %s %s: there is no field %s%s", place, d.Kind, d.Name, unknown[1][1:], nearest.Hint(name, d.fieldsAt(path[:len(path)-1])))
}

// fieldsAt returns the names that a built-in kind has below a path.
func (d Document) fieldsAt(path []string) []string {
	i := slices.IndexFunc(kinds.Builtin, func(kind *kinds.Kind) bool { return kind.GroupVersionKind() == d.GroupVersionKind() })
	if i < 0 {
		return nil
	}
	fields := fieldsOf(reflect.TypeOf(kinds.Builtin[i].New()))
	for _, name := range path {
		fields = fieldsOf(fields[name])
	}
	return slices.Sorted(maps.Keys(fields))
}

func fieldsOf(t reflect.Type) map[string]reflect.Type {
	for t != nil && (t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice) {
		t = t.Elem()
	}
	fields := map[string]reflect.Type{}
	if t == nil || t.Kind() != reflect.Struct {
		return fields
	}
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == "" && field.Anonymous {
			maps.Copy(fields, fieldsOf(field.Type))
		} else if name != "" {
			fields[name] = field.Type
		}
	}
	return fields
}
