package wire

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/object"
)

// Format is a media type that objects can be sent in.
type Format string

// The formats.
const (
	JSON     = Format(runtime.ContentTypeJSON)
	YAML     = Format(runtime.ContentTypeYAML)
	Protobuf = Format(runtime.ContentTypeProtobuf)
)

// SyntaxError means that data is not in its format at all, whatever it was to be decoded into.
type SyntaxError struct{ Cause error }

func (e *SyntaxError) Error() string { return e.Cause.Error() }

// Decode fills into. Unknown and repeated fields do not stop it: they come back as lapses.
func (f Format) Decode(data []byte, into runtime.Object) (lapses []error, err error) {
	switch f {
	case Protobuf:
		if err := decodeUntrusted(data, into); err != nil {
			return nil, &SyntaxError{err}
		}
		return nil, nil
	case YAML:
		if data, lapses, err = YAMLToJSON(data); err != nil {
			return nil, &SyntaxError{err}
		}
	case JSON:
	}
	if err := CheckDepth(data); err != nil {
		return nil, &SyntaxError{err}
	}
	if err := JSON.CheckQuantities(data, into); err != nil {
		return nil, err
	}
	var more []error
	if custom, is := into.(*object.Custom); is {
		more, err = custom.UnmarshalStrict(data)
	} else {
		more, err = strictjson.UnmarshalStrict(data, into)
	}
	if malformed, _ := strictjson.SyntaxErrorOffset(err); malformed {
		return nil, &SyntaxError{fmt.Errorf("json parse error: %w", err)}
	}
	return append(lapses, more...), err
}

// YAMLToJSON converts one document. A repeated key comes back as a lapse.
func YAMLToJSON(data []byte) (converted []byte, lapses []error, err error) {
	if err := checkAliases(data); err != nil {
		return nil, nil, err
	}
	converted, lapse := yaml.YAMLToJSONStrict(data)
	if lapse == nil {
		return converted, nil, nil
	}
	converted, err = yaml.YAMLToJSON(data)
	return converted, []error{lapse}, err
}

// Append appends the encoding of obj to buf.
func (f Format) Append(buf []byte, obj runtime.Object) ([]byte, error) {
	switch f {
	case Protobuf:
		return AppendProtobuf(buf, obj)
	case YAML:
		encoded, err := yaml.Marshal(obj)
		return append(buf, encoded...), err
	default:
		return appendJSON(buf, obj)
	}
}

func appendJSON(buf []byte, value any) ([]byte, error) {
	out := bytes.NewBuffer(buf)
	err := json.NewEncoder(out).Encode(value)
	return out.Bytes(), err
}

// Event encodes one event of a watch, framed for the stream. YAML cannot be streamed.
func (f Format) Event(eventType string, obj runtime.Object) ([]byte, error) {
	if f == Protobuf {
		return protobufEvent(eventType, obj)
	}
	return appendJSON(nil, struct {
		Type   string         `json:"type"`
		Object runtime.Object `json:"object"`
	}{eventType, obj})
}

// List is a list of any kind. It points at its items, where the generated list types would
// copy them.
type List struct {
	Kind  schema.GroupVersionKind
	Meta  metav1.ListMeta
	Items []runtime.Object
	// Sizes, if not empty, holds the length of each item in protobuf, which saves a pass.
	Sizes []int
	// TypedItems keeps each item's kind in JSON, which lists of built-in kinds leave out.
	TypedItems bool
}

// WriteList streams a list, so that a long one needs no long buffer.
func (f Format) WriteList(w io.Writer, list *List) error {
	if f == YAML {
		var asJSON bytes.Buffer
		if err := JSON.WriteList(&asJSON, list); err != nil {
			return err
		}
		converted, err := yaml.JSONToYAML(asJSON.Bytes())
		if err == nil {
			_, err = w.Write(converted)
		}
		return err
	}
	out := chunkPool.Get().(*chunks)
	out.to, out.buf = w, out.buf[:0]
	defer func() {
		out.to = nil
		chunkPool.Put(out)
	}()
	write := list.writeJSON
	if f == Protobuf {
		write = list.writeProtobuf
	}
	if err := write(out); err != nil {
		return err
	}
	_, err := w.Write(out.buf)
	return err
}

func (l *List) writeJSON(out *chunks) error {
	meta, err := json.Marshal(&l.Meta)
	if err != nil {
		return err
	}
	out.buf = fmt.Appendf(out.buf, `{"kind":%q,"apiVersion":%q,"metadata":%s,"items":[`, l.Kind.Kind, l.Kind.GroupVersion().String(), meta)
	for i, item := range l.Items {
		if i > 0 {
			out.buf = append(out.buf, ',')
		}
		start := len(out.buf)
		if out.buf, err = appendJSON(out.buf, item); err != nil {
			return err
		}
		out.buf = out.buf[:len(out.buf)-len("\n")]
		if !l.TypedItems {
			// TypeMeta comes first in every built-in type, and metadata next.
			rest := bytes.Index(out.buf[start:], []byte(`"metadata":`))
			out.buf = append(out.buf[:start+len("{")], out.buf[start+rest:]...)
		}
		if err := out.spill(); err != nil {
			return err
		}
	}
	out.buf = append(out.buf, "]}\n"...)
	return nil
}

const chunkBytes = 64 << 10

var chunkPool = sync.Pool{New: func() any { return &chunks{} }}

// chunks gathers small encodings into large writes.
type chunks struct {
	to  io.Writer
	buf []byte
}

func (c *chunks) spill() error {
	if len(c.buf) < chunkBytes {
		return nil
	}
	_, err := c.to.Write(c.buf)
	c.buf = c.buf[:0]
	return err
}
