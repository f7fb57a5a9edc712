package shape

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/schema"
)

func TestEveryLineOfTheTableIsFound(t *testing.T) {
	for line := range strings.Lines(table) {
		name, want, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if got := lookUp(name + "\t"); got != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
	for _, name := range []string{"a\t", "api/core/v1.Po\t", "z\t"} {
		if got := lookUp(name); got != "" {
			t.Errorf("%q: got %q", name, got)
		}
	}
}

func TestMarkers(t *testing.T) {
	container := Of(reflect.TypeFor[*corev1.Container]())
	if !container.Field("name").Required || container.Field("image").Required {
		t.Error("a container needs a name, and no image")
	}
	protocol := container.Field("ports").Type.Elem.Field("protocol")
	if protocol.Default != "TCP" || !slices.Equal(protocol.Type.Enum, []string{"SCTP", "TCP", "UDP"}) {
		t.Errorf("protocol: default %v, values %v", protocol.Default, protocol.Type.Enum)
	}
}

func TestEnumsIncludeConstantsOfOtherPackages(t *testing.T) {
	if got := Of(reflect.TypeFor[discoveryv1.AddressType]()).Enum; !slices.Equal(got, []string{"FQDN", "IPv4", "IPv6"}) {
		t.Errorf("got %v", got)
	}
}

func TestStableKindsMergeAsUpstreamDeclares(t *testing.T) {
	converter := applyconfigurations.NewTypeConverter(scheme.Scheme)
	checked := 0
	for kind, goType := range scheme.Scheme.AllKnownTypes() {
		if len(kind.Version) != len("v1") {
			continue
		}
		obj := reflect.New(goType).Interface().(runtime.Object)
		obj.GetObjectKind().SetGroupVersionKind(kind)
		upstream, err := converter.ObjectToTyped(obj)
		if err != nil {
			continue // not a kind that can be applied
		}
		ours := Of(goType).MergeType()
		schemas{t, ours.Schema, upstream.Schema()}.compare(kind.Kind, ours.TypeRef, upstream.TypeRef())
		checked++
	}
	if checked < 50 {
		t.Errorf("only %d kinds were checked", checked)
	}
}

type schemas struct {
	*testing.T
	ours, upstream *schema.Schema
}

func (s schemas) compare(path string, ours, upstream schema.TypeRef) {
	if ours.NamedType != nil && *ours.NamedType == "anything" {
		return // the server owns these whole, though client-go's schema does not
	}
	got, _ := s.ours.Resolve(ours)
	want, _ := s.upstream.Resolve(upstream)
	switch {
	case got.Scalar != nil && want.Scalar != nil && *got.Scalar == *want.Scalar:
	case got.List != nil && want.List != nil:
		if got.List.ElementRelationship != want.List.ElementRelationship || !slices.Equal(got.Keys, want.Keys) {
			s.Errorf("%s: got list %+v, want %+v", path, got.List, want.List)
		}
		s.compare(path+"[]", got.List.ElementType, want.List.ElementType)
	case got.Map != nil && want.Map != nil:
		if (got.Map.ElementRelationship == schema.Atomic) != (want.Map.ElementRelationship == schema.Atomic) || len(got.Fields) != len(want.Fields) {
			s.Errorf("%s: topology or number of fields differs", path)
		}
		if got.Fields == nil {
			s.compare(path+"{}", got.Map.ElementType, want.Map.ElementType)
		}
		for _, f := range got.Fields {
			other, _ := want.FindField(f.Name)
			if text, ok := other.Default.(string); ok && f.Default != text {
				s.Errorf("%s.%s: got default %v, want %q", path, f.Name, f.Default, text)
			}
			s.compare(path+"."+f.Name, f.Type, other.Type)
		}
	default:
		s.Errorf("%s: got %+v, want %+v", path, got, want)
	}
}
