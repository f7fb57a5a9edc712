package api

import (
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	strictjson "sigs.k8s.io/json"
)

// mergePlainly applies a JSON merge patch. The library for it parses each value once for
// every level above it, so a large value deep down takes it many seconds.
func mergePlainly(original []byte, patch map[string]any) ([]byte, error) {
	if patch == nil {
		return nil, apierrors.NewBadRequest("a merge patch must be an object")
	}
	var fields any
	if err := strictjson.UnmarshalCaseSensitivePreserveInts(original, &fields); err != nil {
		return nil, err
	}
	return json.Marshal(merged(fields, patch))
}

// merged may change both of its operands.
func merged(target, patch any) any {
	switch patch := patch.(type) {
	case map[string]any:
		fields, isMap := target.(map[string]any)
		if !isMap {
			fields = map[string]any{}
		}
		for name, value := range patch {
			if value == nil {
				delete(fields, name)
			} else {
				fields[name] = merged(fields[name], value)
			}
		}
		return fields
	case []any:
		for i, entry := range patch { // upstream drops null fields inside lists too
			patch[i] = merged(nil, entry)
		}
	}
	return patch
}
