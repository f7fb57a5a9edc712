package policystatus

import (
	"encoding/json"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apicel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/openapi"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/proa-project/proa/internal/shape"
)

const unbounded = -1

// declare returns the CEL type of the version's objects, named after a variable, or nil if it has none.
func (v version) declare(variable string) *apicel.DeclType {
	var t *apicel.DeclType
	if v.of.Custom == nil {
		t = declareShape(shape.Of(reflect.TypeOf(v.of.New())), map[*shape.Type]bool{})
	} else if t = v.declareCustom(); t == nil || !t.IsObject() {
		return nil
	}
	return t.MaybeAssignTypeName(variable + "Of" + v.Kind)
}

func (v version) declareCustom() *apicel.DeclType {
	for _, defined := range v.of.Custom.Definition.Spec.Versions {
		if defined.Name != v.Version || defined.Schema == nil {
			continue
		}
		var root spec.Schema
		if data, err := json.Marshal(defined.Schema.OpenAPIV3Schema); err != nil || json.Unmarshal(data, &root) != nil {
			return nil
		}
		t := openapi.SchemaDeclType(&root, true)
		if t != nil && t.IsObject() {
			metadata := declareShape(shape.Of(reflect.TypeFor[metav1.ObjectMeta]()), map[*shape.Type]bool{})
			t.Fields["metadata"] = apicel.NewDeclField("metadata", metadata, false, nil, nil)
		}
		return t
	}
	return nil
}

// declareShape takes the structs that enclose t, since a type that contains itself cannot be declared.
func declareShape(t *shape.Type, enclosing map[*shape.Type]bool) *apicel.DeclType {
	switch t.Kind {
	case shape.String:
		return apicel.StringType
	case shape.Integer:
		return apicel.IntType
	case shape.Number:
		return apicel.DoubleType
	case shape.Boolean:
		return apicel.BoolType
	case shape.List:
		return apicel.NewListType(declareShape(t.Elem, enclosing), unbounded)
	case shape.Map:
		return apicel.NewMapType(apicel.StringType, declareShape(t.Elem, enclosing), unbounded)
	}
	if t.Kind != shape.Struct || enclosing[t] {
		return apicel.DynType
	}
	enclosing[t] = true
	defer delete(enclosing, t)
	fields := map[string]*apicel.DeclField{}
	for _, field := range t.Fields {
		if name, usable := apicel.Escape(field.Name); usable {
			fields[name] = apicel.NewDeclField(name, declareShape(field.Type, enclosing), field.Required, nil, nil)
		}
	}
	return apicel.NewObjectType("object", fields)
}
