// Package selection answers both sides of a label selector through indexes: which objects
// it may select, and which selectors may select an object. Each selector is filed under
// one of the labels that it requires, its anchor.
package selection

import (
	"maps"
	"slices"

	"github.com/proa-project/proa/internal/object"
)

// unanchored files the selectors that require no label to have one value.
const unanchored = "*"

// Anchor returns the index value of a selector that requires these labels.
func Anchor(required map[string]string) string {
	if len(required) == 0 {
		return unanchored
	}
	// The last key tends to be the most telling: pod-template-hash, app.kubernetes.io/name.
	last := ""
	for key := range required {
		last = max(last, key)
	}
	return object.LabelValue(last, required[last])
}

// Anchors returns, in a fixed order, the anchor of every selector that may match these labels.
func Anchors(labels map[string]string) []string {
	anchors := slices.AppendSeq(make([]string, 0, len(labels)+1), maps.Keys(labels))
	slices.Sort(anchors)
	for i, key := range anchors {
		anchors[i] = object.LabelValue(key, labels[key])
	}
	return append(anchors, unanchored)
}
