// Package shape describes the Go types of the Kubernetes API as schemas: their JSON
// fields, and how their lists and maps merge. A type is compiled when first asked for.
package shape

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// Kind is the form that a value takes in JSON.
type Kind uint8

// The kinds of value.
const (
	String Kind = iota
	Integer
	Number
	Boolean
	// Bytes is a []byte, written in base64.
	Bytes
	// Opaque is a struct with an encoding of its own, such as a quantity or a time.
	Opaque
	Struct
	Map
	List
)

// Type is the schema of a value. Types are shared and must never be changed.
type Type struct {
	Kind Kind
	// Go is the Go type, never a pointer.
	Go reflect.Type
	// Fields are a struct's fields in order of name, with inlined structs flattened.
	Fields []Field
	// Elem is the type of a list's items or a map's values.
	Elem *Type

	// Atomic is set when the value is owned and replaced whole, as every scalar is.
	Atomic bool
	// Keys name the fields that identify a list's items. A list that is not atomic and
	// has no keys is a set.
	Keys []string
	// Topology is the list, map or struct type that the source declares, if any.
	Topology string
	// Enum lists the values of an enumerated string.
	Enum []string
}

// Field is a field of a struct.
type Field struct {
	// Name is the field's name in JSON.
	Name string
	Type *Type
	// Index leads to the field, as in reflect.Value.FieldByIndex.
	Index []int
	// Owner is the struct that declares the field: the enclosing one, unless it is inlined.
	Owner reflect.Type

	OmitEmpty, OmitZero bool
	Required            bool
	// Default is the JSON value that stands for the field when it is left out, or nil.
	Default any

	PatchStrategy, PatchMergeKey string
}

// Field returns the struct's field with the given JSON name, or nil.
func (t *Type) Field(name string) *Field {
	i, found := slices.BinarySearchFunc(t.Fields, name, func(f Field, name string) int {
		return strings.Compare(f.Name, name)
	})
	if !found {
		return nil
	}
	return &t.Fields[i]
}

var (
	finished sync.Map // reflect.Type to *Type

	compiling sync.Mutex
	// named also holds the structs still being compiled, which lets a type contain itself.
	named = map[reflect.Type]*Type{}
)

// Of returns the schema of t, or of what t points to. It panics on a type that JSON
// cannot hold, which is a bug.
func Of(t reflect.Type) *Type {
	if known, ok := finished.Load(t); ok {
		return known.(*Type)
	}
	compiling.Lock()
	defer compiling.Unlock()
	compiled := compile(t)
	finished.Store(t, compiled)
	return compiled
}

func compile(goType reflect.Type) *Type {
	for goType.Kind() == reflect.Pointer {
		goType = goType.Elem()
	}
	if known := named[goType]; known != nil {
		return known
	}
	declared := markersOf(goType, "")
	t := &Type{Kind: kindOf(goType), Go: goType, Atomic: true, Enum: declared.enum}
	named[goType] = t
	switch t.Kind {
	case Struct:
		t.declare(declared)
		t.Fields = slices.Clip(fieldsOf(goType, nil))
		slices.SortFunc(t.Fields, func(a, b Field) int { return strings.Compare(a.Name, b.Name) })
	case Map, List:
		t.declare(declared)
		t.Elem = compile(goType.Elem())
	}
	return t
}

// declare applies topology markers. Unmarked lists are atomic; maps and structs are not.
func (t *Type) declare(m markers) {
	t.Topology, t.Keys = m.topology, m.keys
	t.Atomic = m.topology == "atomic" || (m.topology == "" && t.Kind == List)
}

func kindOf(t reflect.Type) Kind {
	switch t.Kind() {
	case reflect.String:
		return String
	case reflect.Int, reflect.Int32, reflect.Int64:
		return Integer
	case reflect.Float32, reflect.Float64:
		return Number
	case reflect.Bool:
		return Boolean
	case reflect.Map:
		return Map
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return Bytes
		}
		return List
	case reflect.Struct:
		if reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()) {
			return Opaque
		}
		return Struct
	}
	panic("shape: no schema for " + t.String())
}

func fieldsOf(owner reflect.Type, prefix []int) []Field {
	fields := make([]Field, 0, owner.NumField())
	for i := range owner.NumField() {
		source := owner.Field(i)
		name, options, _ := strings.Cut(source.Tag.Get("json"), ",")
		index := append(slices.Clip(prefix), i)
		switch {
		case name == "-" || !source.IsExported():
		case name == "" && source.Anonymous:
			fields = append(fields, fieldsOf(source.Type, index)...)
		default:
			field := Field{
				Name: name, Index: index, Owner: owner, Type: compile(source.Type),
				OmitEmpty:     strings.Contains(options, "omitempty"),
				OmitZero:      strings.Contains(options, "omitzero"),
				PatchStrategy: source.Tag.Get("patchStrategy"),
				PatchMergeKey: source.Tag.Get("patchMergeKey"),
			}
			field.declare(markersOf(owner, source.Name), source.Type.Kind())
			fields = append(fields, field)
		}
	}
	return fields
}

// declare applies a field's markers, which override those of its type.
func (f *Field) declare(m markers, goKind reflect.Kind) {
	f.Required = m.required || (!f.OmitEmpty && !m.optional)
	f.Default = m.defaultValue
	if f.Default == nil && !f.OmitEmpty {
		switch goKind {
		case reflect.String:
			f.Default = ""
		case reflect.Int, reflect.Int32, reflect.Int64:
			f.Default = int64(0)
		case reflect.Bool:
			f.Default = false
		}
	}

	switch {
	case m.topology != "" && f.Type.Kind >= Struct:
		variant := *f.Type
		variant.declare(m)
		f.Type = &variant
	case f.Type.Kind == List && f.Type.Topology == "" && strings.Contains(f.PatchStrategy, "merge"):
		variant := *f.Type
		variant.Atomic, variant.Keys = false, strings.Fields(f.PatchMergeKey)
		f.Type = &variant
	}
}
