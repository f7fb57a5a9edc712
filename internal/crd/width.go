package crd

import "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"

// maxOwnedEntries limits what is owned entry by entry, which takes time with the square of
// the count.
const maxOwnedEntries = 10_000

// widestOwned returns the size of the largest such map or list. s is nil where the schema
// says nothing.
func widestOwned(value any, s *schema.Structural) (widest int) {
	switch value := value.(type) {
	case map[string]any:
		if s != nil && s.XMapType != nil && *s.XMapType == "atomic" {
			return 0
		}
		widest = len(value)
		for key, inner := range value {
			widest = max(widest, widestOwned(inner, schemaOfField(s, key)))
		}
	case []any:
		if s == nil || s.XListType == nil || *s.XListType == "atomic" {
			return 0
		}
		widest = len(value)
		for _, inner := range value {
			widest = max(widest, widestOwned(inner, s.Items))
		}
	}
	return widest
}

func schemaOfField(s *schema.Structural, name string) *schema.Structural {
	if s == nil {
		return nil
	}
	if declared, found := s.Properties[name]; found {
		return &declared
	}
	if s.AdditionalProperties != nil {
		return s.AdditionalProperties.Structural
	}
	return nil
}
