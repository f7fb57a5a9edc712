package wire

import (
	"bytes"
	"encoding/json"
	"fmt"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protowire"
	appsv1 "k8s.io/api/apps/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// MaxDepth limits how far values may nest. Merging and validation take time with the square
// of the depth, and the generated protobuf decoders recurse until the stack overflows.
const MaxDepth = 256

// maxExpandedBytes limits what a YAML document may grow to through its aliases.
const maxExpandedBytes = 6 << 20

// ErrTooDeep means that MaxDepth is exceeded.
var ErrTooDeep = fmt.Errorf("values may be nested at most %d deep", MaxDepth)

// CheckDepth returns ErrTooDeep or nil. Whether data is JSON at all is left to a decoder.
func CheckDepth(data []byte) error {
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= MaxDepth {
		return nil
	}
	depth, quoted := 0, false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '"':
			quoted = !quoted
		case quoted:
			if c == '\\' {
				i++
			}
		case c == '{' || c == '[':
			if depth++; depth > MaxDepth {
				return ErrTooDeep
			}
		case c == '}' || c == ']':
			depth--
		}
	}
	return nil
}

// checkAliases measures what a YAML document expands to. The parser counts the nodes that
// aliases bring in, but not their length.
func checkAliases(data []byte) error {
	if bytes.IndexByte(data, '&') < 0 || bytes.IndexByte(data, '*') < 0 {
		return nil
	}
	var document yaml.Node
	if err := yaml.Unmarshal(data, &document); err != nil {
		return err
	}
	if expandedSize(&document, map[*yaml.Node]int{}) > maxExpandedBytes {
		return fmt.Errorf("aliases may expand a document to at most %d bytes", maxExpandedBytes)
	}
	return nil
}

func expandedSize(node *yaml.Node, anchored map[*yaml.Node]int) int {
	if node.Alias != nil {
		return anchored[node.Alias] // an anchor comes before its aliases
	}
	size := 1 + len(node.Value)
	for _, child := range node.Content {
		size = min(size+expandedSize(child, anchored), maxExpandedBytes+1)
	}
	if node.Anchor != "" {
		anchored[node] = size
	}
	return size
}

// decodeUntrusted is DecodeProtobuf for what a client sent.
func decodeUntrusted(data []byte, into runtime.Object) error {
	if holdsJSON(into) && nestsDeeper(bytes.TrimPrefix(data, protobufMagic), MaxDepth) {
		return ErrTooDeep
	}
	if err := Protobuf.CheckQuantities(data, into); err != nil {
		return err
	}
	if err := DecodeProtobuf(data, into); err != nil || !holdsJSON(into) {
		return err
	}
	// Protobuf carries embedded JSON as any bytes. Stored, bad ones would break every list in JSON.
	asJSON, err := json.Marshal(into)
	if err != nil {
		return err
	}
	return CheckDepth(asJSON)
}

// holdsJSON reports whether a type has fields of free form. The one recursive type is among them.
func holdsJSON(obj runtime.Object) bool {
	switch obj.(type) {
	case *apiextensionsv1.CustomResourceDefinition, *appsv1.ControllerRevision,
		*resourcev1.DeviceClass, *resourcev1.ResourceClaim, *resourcev1.ResourceClaimTemplate:
		return true
	}
	return false
}

// nestsDeeper takes every field that reads as a message for one. It must follow whatever the
// generated decoders would, which are more lenient than protowire.
func nestsDeeper(data []byte, limit int) bool {
	if limit < 0 {
		return true
	}
	varint := func() (value uint64) {
		for shift, more := 0, true; more && len(data) > 0; shift += 7 {
			value, more, data = value|uint64(data[0]&0x7f)<<shift, data[0] >= 0x80, data[1:]
		}
		return value
	}
	for len(data) > 0 {
		switch protowire.Type(varint() & 7) {
		case protowire.VarintType:
			varint()
		case protowire.Fixed32Type:
			data = data[min(4, len(data)):]
		case protowire.Fixed64Type:
			data = data[min(8, len(data)):]
		case protowire.BytesType:
			size := varint()
			if size > uint64(len(data)) {
				return false
			}
			if nestsDeeper(data[:size], limit-1) {
				return true
			}
			data = data[size:]
		default: // the ends of a group have no value
		}
	}
	return false
}
