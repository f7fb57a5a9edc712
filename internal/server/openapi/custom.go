package openapi

import (
	"reflect"
	"slices"
	"strings"
	"sync"

	apiextensions "k8s.io/apiextensions-apiserver/pkg/generated/openapi"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	aggregator "k8s.io/kube-aggregator/pkg/generated/openapi"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"

	"github.com/proa-project/proa/internal/crd"
	"github.com/proa-project/proa/internal/kinds"
)

// defineCustom defines a custom kind, and refers to it.
func (b *builder) defineCustom(kind *kinds.Kind, name groupVersionKind) (*schema, error) {
	metadata := b.refer(b.define(reflect.TypeFor[metav1.ObjectMeta]()))
	s, err := crd.OpenAPI(kind, metadata.Ref, b.dialect == v2)
	if err != nil {
		return nil, err
	}
	s.AddExtension("x-kubernetes-group-version-kind", []groupVersionKind{name})
	defined := definitionName(kind.Group, kind.Version, kind.Kind)
	b.custom[defined] = s
	return b.refer(defined), nil
}

// withoutGoTypes drops the media types that only a kind with a Go type can have.
func withoutGoTypes(mediaTypes []string) []string {
	return slices.DeleteFunc(slices.Clone(mediaTypes), func(mediaType string) bool {
		return strings.Contains(mediaType, "protobuf") || strings.Contains(mediaType, "strategic")
	})
}

// extensionDocs holds what docsOf returns for the types of CustomResourceDefinition and
// APIService, which do not carry their own descriptions.
var extensionDocs = sync.OnceValue(func() map[string]map[string]string {
	all := map[string]map[string]string{}
	for _, source := range []common.GetOpenAPIDefinitions{apiextensions.GetOpenAPIDefinitions, aggregator.GetOpenAPIDefinitions} {
		for name, definition := range source(func(string) spec.Ref { return spec.Ref{} }) {
			all[name] = map[string]string{"": definition.Schema.Description}
			for field, property := range definition.Schema.Properties {
				all[name][field] = property.Description
			}
		}
	}
	return all
})
