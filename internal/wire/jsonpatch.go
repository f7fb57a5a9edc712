package wire

import (
	"bytes"
	"fmt"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
)

// MaxPatchOperations limits the length of a JSON patch.
const MaxPatchOperations = 10_000

const (
	// Each insertion or removal copies a list, so their number times the entries is limited.
	maxShiftedEntries = 100_000_000
	// maxSinking limits the levels by which all moves and copies together push values down.
	maxSinking = 4 * MaxDepth
)

// ApplyPatch applies a JSON patch to a JSON document, unless that could take long.
func ApplyPatch(patch jsonpatch.Patch, document []byte) (_ []byte, err error) {
	// The library panics on some malformed operations.
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("malformed JSON patch: %v", failure)
		}
	}()
	if err := checkPatch(patch, document); err != nil {
		return nil, err
	}
	return patch.Apply(document)
}

func checkPatch(patch jsonpatch.Patch, document []byte) error {
	if len(patch) > MaxPatchOperations {
		return fmt.Errorf("a JSON patch may have at most %d operations, got %d", MaxPatchOperations, len(patch))
	}
	entries, shifts, sinking := bytes.Count(document, []byte(",")), 0, 0
	for _, operation := range patch {
		path, _ := operation.Path() // the library reports a missing one
		depth := strings.Count(path, "/")
		if from, err := operation.From(); err == nil {
			sinking += max(depth-strings.Count(from, "/"), 0)
		}
		if depth > MaxDepth || sinking > maxSinking {
			return ErrTooDeep
		}
		if value := operation["value"]; value != nil {
			if err := CheckDepth(*value); err != nil {
				return err
			}
			entries += bytes.Count(*value, []byte(","))
		}
		if kind := operation.Kind(); kind != "replace" && kind != "test" {
			shifts++
		}
	}
	if int64(shifts)*int64(entries) > maxShiftedEntries {
		return fmt.Errorf("%d additions and removals are too many for a document of %d entries", shifts, entries)
	}
	return nil
}
