package crd

import (
	"reflect"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	openapiv2 "k8s.io/apiextensions-apiserver/pkg/controller/openapi/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kube-openapi/pkg/schemaconv"
	"k8s.io/kube-openapi/pkg/validation/spec"
	mergeschema "sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/shape"
)

// OpenAPI returns a custom kind's schema as clients are told it. metadataRef is the reference
// to ObjectMeta. For version 2, the schema is loosened to what that can express.
func OpenAPI(kind *kinds.Kind, metadataRef string, forV2 bool) (*spec.Schema, error) {
	versions := kind.Custom.Definition.Spec.Versions
	declared := versions[slices.IndexFunc(versions, func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return v.Name == kind.Version })]
	s, err := structuralOf(declared.Schema)
	if err != nil {
		return nil, err
	}
	s = s.Unfold()
	p := publisher{metadata: spec.Schema{SchemaProps: spec.SchemaProps{AllOf: []spec.Schema{*spec.RefSchema(metadataRef)}}}, forV2: forV2}
	if forV2 {
		s, p.metadata = openapiv2.ToStructuralOpenAPIV2(s), *spec.RefSchema(metadataRef)
	}
	published := p.publish(s)
	if len(declared.SelectableFields) > 0 {
		var fields []any
		for _, selectable := range declared.SelectableFields {
			fields = append(fields, map[string]any{"fieldPath": selectable.JSONPath[1:]})
		}
		published.AddExtension("x-kubernetes-selectable-fields", fields)
	}
	return published, nil
}

func (v *version) compileMergeType() (typed.ParseableType, error) {
	s, err := v.structure()
	if err != nil {
		return typed.ParseableType{}, err
	}
	const root, metadata = "root", "metadata"
	whole := publisher{metadata: *spec.RefSchema("#/definitions/" + metadata)}.publish(s.Structural)
	converted, err := schemaconv.ToSchemaFromOpenAPI(map[string]*spec.Schema{root: whole}, false)
	if err != nil {
		return typed.ParseableType{}, err
	}
	objectMeta := shape.Of(reflect.TypeFor[metav1.ObjectMeta]()).MergeType()
	atom, _ := objectMeta.Schema.Resolve(objectMeta.TypeRef)
	all := slices.Concat(converted.Types, objectMeta.Schema.Types, []mergeschema.TypeDef{{Name: metadata, Atom: atom}})
	return typed.ParseableType{Schema: &mergeschema.Schema{Types: all}, TypeRef: mergeschema.TypeRef{NamedType: new(root)}}, nil
}

// publisher adds to a schema the fields that every object has, at its root and wherever
// another object is embedded.
type publisher struct {
	metadata spec.Schema
	forV2    bool
}

func (p publisher) publish(s *schema.Structural) *spec.Schema {
	published := s.ToKubeOpenAPI()
	p.visit(published)
	p.addHead(published)
	return published
}

func (p publisher) visit(s *spec.Schema) {
	if s == nil {
		return
	}
	if p.forV2 {
		s.Default = nil
	}
	for name, property := range s.Properties {
		p.visit(&property)
		s.Properties[name] = property
	}
	if s.Items != nil {
		p.visit(s.Items.Schema)
	}
	if s.AdditionalProperties != nil {
		p.visit(s.AdditionalProperties.Schema)
	}
	if embedded, _ := s.Extensions.GetBool("x-kubernetes-embedded-resource"); embedded && p.addHead(s) {
		for _, name := range []string{"kind", "apiVersion"} {
			if !slices.Contains(s.Required, name) {
				s.Required = append(slices.Clip(s.Required), name)
			}
		}
	}
}

// addHead reports whether it added the fields. In version 2, to name some is to forbid the rest.
func (p publisher) addHead(s *spec.Schema) bool {
	if open, _ := s.Extensions.GetBool("x-kubernetes-preserve-unknown-fields"); open && p.forV2 {
		return false
	}
	for _, name := range []string{"apiVersion", "kind"} {
		s.SetProperty(name, *spec.StringProperty().WithDescription(metav1.TypeMeta{}.SwaggerDoc()[name]))
	}
	s.SetProperty("metadata", *p.metadata.WithDescription(metav1.PartialObjectMetadata{}.SwaggerDoc()["metadata"]))
	return true
}
