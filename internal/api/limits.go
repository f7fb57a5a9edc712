package api

import (
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The libraries behind each of these take time with the square of the count.
const (
	maxProblems       = 256
	maxAppliedEntries = 10_000
	maxMergedEntries  = 3_000
)

const maxSelectorBytes = 64 << 10

// invalid refuses an object for the first of its problems.
func invalid(kind schema.GroupKind, name string, problems field.ErrorList) error {
	err := apierrors.NewInvalid(kind, name, problems[:min(len(problems), maxProblems)])
	if len(problems) > maxProblems {
		err.ErrStatus.Message += fmt.Sprintf(" and %d more", len(problems)-maxProblems)
	}
	return err
}

// checkApplied limits the maps, and the lists of objects, in the body of a server-side apply.
// Long lists of plain values are common, and nearly always owned whole.
func checkApplied(config map[string]any) error {
	widest := 0
	eachValue("", config, func(_ string, value any) {
		switch value := value.(type) {
		case map[string]any:
			widest = max(widest, len(value))
		case []any:
			if len(value) > 0 {
				if _, ofObjects := value[0].(map[string]any); ofObjects {
					widest = max(widest, len(value))
				}
			}
		}
	})
	if widest > maxAppliedEntries {
		return apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("a map or a list of objects may have at most %d entries in an apply, got %d", maxAppliedEntries, widest))
	}
	return nil
}

// checkMerged limits the lists that a strategic merge patch names, in it and in the original.
// Together they may cost what one list of maxMergedEntries does.
func checkMerged(original, patch map[string]any) error {
	var inPatch, inOriginal int64
	named := map[string]bool{}
	eachValue("", patch, func(key string, value any) {
		if list, is := value.([]any); is {
			named[key[strings.LastIndex(key, "/")+1:]] = true // a directive's name comes before the slash
			inPatch = max(inPatch, int64(len(list)))
		}
	})
	eachValue("", original, func(key string, value any) {
		if list, is := value.([]any); is && named[key] {
			inOriginal += int64(len(list)) * int64(len(list))
		}
	})
	if inPatch > maxMergedEntries || inOriginal >= (maxMergedEntries+1)*(maxMergedEntries+1) {
		return apierrors.NewRequestEntityTooLargeError(
			fmt.Sprintf("a strategic merge patch may touch lists of at most %d entries: use another type of patch", maxMergedEntries))
	}
	return nil
}

// eachValue visits a JSON value and all within it. The entries of a list have no key.
func eachValue(key string, value any, visit func(key string, value any)) {
	visit(key, value)
	switch value := value.(type) {
	case map[string]any:
		for key, inner := range value {
			eachValue(key, inner, visit)
		}
	case []any:
		for _, inner := range value {
			eachValue("", inner, visit)
		}
	}
}
