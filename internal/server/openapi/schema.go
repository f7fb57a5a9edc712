package openapi

import (
	"cmp"
	"path"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/shape"
)

// schema is an OpenAPI schema, with Kubernetes' extensions.
type schema struct {
	Description string    `json:"description,omitempty"`
	Ref         string    `json:"$ref,omitempty"`
	Type        string    `json:"type,omitempty"`
	Format      string    `json:"format,omitempty"`
	Default     any       `json:"default,omitempty"`
	Enum        []string  `json:"enum,omitempty"`
	AllOf       []*schema `json:"allOf,omitempty"`
	OneOf       []*schema `json:"oneOf,omitempty"`

	Required             []string           `json:"required,omitempty"`
	Properties           map[string]*schema `json:"properties,omitempty"`
	AdditionalProperties *schema            `json:"additionalProperties,omitempty"`
	Items                *schema            `json:"items,omitempty"`

	Kinds         []groupVersionKind `json:"x-kubernetes-group-version-kind,omitempty"`
	ListType      string             `json:"x-kubernetes-list-type,omitempty"`
	ListMapKeys   []string           `json:"x-kubernetes-list-map-keys,omitempty"`
	MapType       string             `json:"x-kubernetes-map-type,omitempty"`
	PatchMergeKey string             `json:"x-kubernetes-patch-merge-key,omitempty"`
	PatchStrategy string             `json:"x-kubernetes-patch-strategy,omitempty"`
}

type groupVersionKind struct {
	Group   string `json:"group"`
	Kind    string `json:"kind"`
	Version string `json:"version"`
}

var typeNames = [...]string{
	shape.String: "string", shape.Integer: "integer", shape.Number: "number", shape.Boolean: "boolean",
	shape.Bytes: "string", shape.Opaque: "object", shape.Struct: "object", shape.Map: "object", shape.List: "array",
}

// schemaOf returns a new schema for t. That of a struct refers to its definition.
func (b *builder) schemaOf(t *shape.Type) *schema {
	s := &schema{Type: typeNames[t.Kind], Enum: t.Enum}
	switch t.Kind {
	case shape.Struct, shape.Opaque:
		return b.refer(b.define(t.Go))
	case shape.Integer:
		s.Format = t.Go.Kind().String()
	case shape.Number:
		s.Format = "double"
	case shape.Bytes:
		s.Format = "byte"
	case shape.Map:
		s.AdditionalProperties, s.MapType = b.schemaOf(t.Elem), t.Topology
	case shape.List:
		s.Items, s.ListType = b.annotatable(b.schemaOf(t.Elem)), t.Topology
		if t.Topology == "map" {
			s.ListMapKeys = t.Keys
		}
	}
	return s
}

func (b *builder) refer(name string) *schema {
	if b.dialect == v2 {
		return &schema{Ref: "#/definitions/" + name}
	}
	return &schema{Ref: "#/components/schemas/" + name}
}

// annotatable wraps a reference where need be: version 3 ignores whatever stands beside one.
func (b *builder) annotatable(s *schema) *schema {
	if b.dialect == v3 && s.Ref != "" {
		return &schema{AllOf: []*schema{s}}
	}
	return s
}

func nameOf(goType reflect.Type) string {
	host, pkg, _ := strings.Cut(goType.PkgPath(), "/")
	return definitionName(host, strings.ReplaceAll(pkg, "/", "."), goType.Name())
}

func definitionName(domain, pkg, name string) string {
	parts := strings.Split(domain, ".")
	slices.Reverse(parts)
	return strings.Join(append(parts, pkg, name), ".")
}

// define adds a struct and all that it contains to the definitions, and returns its name.
func (b *builder) define(goType reflect.Type) string {
	name := nameOf(goType)
	if b.definitions[name] != nil {
		return name
	}

	t := shape.Of(goType)
	s := &schema{Type: "object", MapType: t.Topology, Description: cmp.Or(docsOf(goType)[""], describeOpaque(goType))}
	b.definitions[name] = s
	example := reflect.Zero(goType).Interface()
	if scalar, ok := example.(shape.Scalar); ok {
		// A union in a definition's schema names no type.
		s.Type, s.Format = strings.Join(scalar.OpenAPISchemaType(), ""), scalar.OpenAPISchemaFormat()
	}
	if union, ok := example.(interface{ OpenAPIV3OneOfTypes() []string }); ok && b.dialect == v3 {
		s.Type = ""
		for _, alternative := range union.OpenAPIV3OneOfTypes() {
			s.OneOf = append(s.OneOf, &schema{Type: alternative})
		}
	}
	b.addFields(s, t)
	return name
}

func (b *builder) addFields(s *schema, t *shape.Type) {
	s.Properties = make(map[string]*schema, len(t.Fields))
	declared := slices.SortedFunc(slices.Values(t.Fields), func(x, y shape.Field) int { return slices.Compare(x.Index, y.Index) })
	for _, f := range declared {
		property := b.annotatable(b.schemaOf(f.Type))
		property.Description = docsOf(f.Owner)[f.Name]
		property.PatchStrategy, property.PatchMergeKey = f.PatchStrategy, f.PatchMergeKey
		if f.Type.Kind == shape.Struct && f.Type != shape.Of(f.Type.Go) {
			property.MapType = f.Type.Topology
		}
		if b.dialect == v3 {
			property.Default = f.Default
		}
		s.Properties[f.Name] = property
		if f.Required {
			s.Required = append(s.Required, f.Name)
		}
	}
}

// defineKind defines the type of example as that of a kind, and refers to it.
func (b *builder) defineKind(example any, kind groupVersionKind) *schema {
	name := b.define(shape.Of(reflect.TypeOf(example)).Go)
	if s := b.definitions[name]; !slices.Contains(s.Kinds, kind) {
		s.Kinds = append(s.Kinds, kind)
	}
	return b.refer(name)
}

// defineList defines the list of the kind that item refers to, and refers to it.
func (b *builder) defineList(item *schema, kind *kinds.Kind) *schema {
	s := &schema{Type: "object", Description: kind.ListKind() + " is a list of " + kind.Kind + " objects.", Required: []string{"items"}}
	b.addFields(s, shape.Of(reflect.TypeFor[metav1.TypeMeta]()))
	s.Properties["metadata"] = b.annotatable(b.schemaOf(shape.Of(reflect.TypeFor[metav1.ListMeta]())))
	s.Properties["metadata"].Description = "Standard list metadata."
	s.Properties["items"] = &schema{Type: "array", Items: b.annotatable(item), Description: "The objects in the list."}
	s.Kinds = []groupVersionKind{{kind.Group, kind.ListKind(), kind.Version}}
	name := strings.TrimSuffix(path.Base(item.Ref), kind.Kind) + kind.ListKind()
	if kind.Custom != nil {
		b.custom[name] = s
	} else {
		b.definitions[name] = s
	}
	return b.refer(name)
}

// docsOf returns the descriptions of a struct's fields, and under "" its own.
func docsOf(goType reflect.Type) map[string]string {
	if documented, ok := reflect.Zero(goType).Interface().(interface{ SwaggerDoc() map[string]string }); ok {
		return documented.SwaggerDoc()
	}
	if strings.HasPrefix(goType.PkgPath(), "k8s.io/apimachinery/") {
		return nil
	}
	return extensionDocs()[nameOf(goType)]
}

// describeOpaque describes the types that come with no description.
func describeOpaque(goType reflect.Type) string {
	switch reflect.Zero(goType).Interface().(type) {
	case resource.Quantity:
		return "A number with an optional decimal suffix (m, k, M, G, T, P, E), binary suffix (Ki, Mi, Gi, Ti, Pi, Ei) or exponent, such as 250m or 1Gi."
	case intstr.IntOrString:
		return "An integer or a string, such as a port's number or its name."
	case metav1.Time:
		return "A time in RFC 3339 form, to the second."
	case metav1.MicroTime:
		return "A time in RFC 3339 form, to the microsecond."
	case runtime.RawExtension:
		return "An embedded object of any form."
	}
	return ""
}
