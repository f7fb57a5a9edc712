package shape

import (
	"reflect"
	"sync"

	"sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"
)

var mergeTypes sync.Map // *Type to typed.ParseableType

// MergeType returns t as structured-merge-diff describes types, in a schema that holds
// only what t contains.
func (t *Type) MergeType() typed.ParseableType {
	known, ok := mergeTypes.Load(t)
	if !ok {
		b := mergeSchema{Schema: &schema.Schema{}, defined: map[string]bool{}}
		known, _ = mergeTypes.LoadOrStore(t, typed.ParseableType{TypeRef: b.refer(t), Schema: b.Schema})
	}
	return known.(typed.ParseableType)
}

type mergeSchema struct {
	*schema.Schema
	defined map[string]bool
}

func (s mergeSchema) refer(t *Type) schema.TypeRef {
	switch t.Kind {
	case String, Bytes:
		return scalar(schema.String)
	case Integer, Number:
		return scalar(schema.Numeric)
	case Boolean:
		return scalar(schema.Boolean)
	case Opaque:
		if t.HoldsObject() {
			return s.anything()
		}
		return scalar(schema.Untyped)
	case List:
		list := &schema.List{ElementType: s.refer(t.Elem), Keys: t.Keys, ElementRelationship: relationship(t, schema.Associative)}
		return schema.TypeRef{Inlined: schema.Atom{List: list}}
	case Map:
		values := &schema.Map{ElementType: s.refer(t.Elem), ElementRelationship: relationship(t, schema.Separable)}
		return schema.TypeRef{Inlined: schema.Atom{Map: values}}
	}
	// A field may override its struct's topology, so that is part of the name.
	return s.define(t.Go.PkgPath()+"."+t.Go.Name()+"/"+t.Topology, func(schema.TypeRef) schema.Atom {
		fields := make([]schema.StructField, len(t.Fields))
		for i, f := range t.Fields {
			fields[i] = schema.StructField{Name: f.Name, Type: s.refer(f.Type), Default: f.Default}
		}
		return schema.Atom{Map: &schema.Map{Fields: fields, ElementRelationship: relationship(t, schema.Separable)}}
	})
}

// anything is the type of arbitrary JSON that is owned whole.
func (s mergeSchema) anything() schema.TypeRef {
	return s.define("anything", func(self schema.TypeRef) schema.Atom {
		return schema.Atom{
			Scalar: new(schema.Untyped),
			List:   &schema.List{ElementType: self, ElementRelationship: schema.Atomic},
			Map:    &schema.Map{ElementType: self, ElementRelationship: schema.Atomic},
		}
	})
}

func (s mergeSchema) define(name string, build func(self schema.TypeRef) schema.Atom) schema.TypeRef {
	ref := schema.TypeRef{NamedType: &name}
	if !s.defined[name] {
		s.defined[name] = true
		atom := build(ref)
		s.Types = append(s.Types, schema.TypeDef{Name: name, Atom: atom})
	}
	return ref
}

func scalar(kind schema.Scalar) schema.TypeRef {
	return schema.TypeRef{Inlined: schema.Atom{Scalar: &kind}}
}

func relationship(t *Type, granular schema.ElementRelationship) schema.ElementRelationship {
	if t.Atomic {
		return schema.Atomic
	}
	return granular
}

// Scalar is implemented by the opaque types that are written as a string or a number.
type Scalar interface {
	OpenAPISchemaType() []string
	OpenAPISchemaFormat() string
}

// HoldsObject reports whether t is an opaque type that holds arbitrary JSON.
func (t *Type) HoldsObject() bool {
	if t.Kind != Opaque {
		return false
	}
	// The unions in a definition's schema have the methods, but name no type.
	scalar, is := reflect.Zero(t.Go).Interface().(Scalar)
	return !is || len(scalar.OpenAPISchemaType()) == 0
}
