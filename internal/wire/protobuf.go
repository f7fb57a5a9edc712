// Package wire reads and writes objects in the API's formats. Its encoders never write to
// a stored object, which the stock ones do.
package wire

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var protobufMagic = []byte("k8s\x00")

// message is what the generated code gives every built-in type.
type message interface {
	Size() int
	MarshalToSizedBuffer(buf []byte) (int, error)
	Unmarshal(data []byte) error
}

// The numbers of the fields in runtime.Unknown, and in every list type.
const (
	envelopeType, envelopeRaw = 1, 2
	listMeta, listItems       = 1, 2
)

// envelopeEnd holds the envelope's last two fields, which are always empty.
var envelopeEnd = []byte{3<<3 | 2, 0, 4<<3 | 2, 0}

func appendField(buf []byte, number protowire.Number, m message) ([]byte, error) {
	return appendSized(buf, number, m, m.Size())
}

func appendSized(buf []byte, number protowire.Number, m message, size int) ([]byte, error) {
	buf = slices.Grow(appendFieldHeader(buf, number, size), size+len(envelopeEnd))
	end := len(buf) + size
	written, err := m.MarshalToSizedBuffer(buf[len(buf):end])
	if err == nil && written != size {
		err = fmt.Errorf("a %T took %d bytes, not %d", m, written, size)
	}
	return buf[:end], err
}

func appendFieldHeader(buf []byte, number protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(buf, number, protowire.BytesType), uint64(size))
}

func fieldSize(size int) int { return 1 + protowire.SizeBytes(size) }

func appendEnvelopeStart(buf []byte, gvk schema.GroupVersionKind) ([]byte, error) {
	typeMeta := runtime.TypeMeta{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind}
	return appendField(append(buf, protobufMagic...), envelopeType, &typeMeta)
}

func asMessage(obj runtime.Object) (message, error) {
	m, ok := obj.(message)
	if !ok {
		return nil, fmt.Errorf("%T has no protobuf form", obj)
	}
	return m, nil
}

// AppendProtobuf appends obj in its envelope, which takes the kind from obj's TypeMeta.
func AppendProtobuf(buf []byte, obj runtime.Object) ([]byte, error) {
	m, err := asMessage(obj)
	if err != nil {
		return nil, err
	}
	if buf, err = appendEnvelopeStart(buf, obj.GetObjectKind().GroupVersionKind()); err != nil {
		return nil, err
	}
	buf, err = appendField(buf, envelopeRaw, m)
	return append(buf, envelopeEnd...), err
}

// DecodeProtobuf fills into, TypeMeta included, and keeps no reference to data.
func DecodeProtobuf(data []byte, into runtime.Object) error {
	m, err := asMessage(into)
	if err != nil {
		return err
	}
	data, enveloped := bytes.CutPrefix(data, protobufMagic)
	if !enveloped {
		return errors.New("provided data does not appear to be a protobuf message, expected prefix [107 56 115 0]")
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(data); err != nil {
		return err
	}
	if err := m.Unmarshal(envelope.Raw); err != nil {
		return err
	}
	into.GetObjectKind().SetGroupVersionKind(schema.FromAPIVersionAndKind(envelope.APIVersion, envelope.Kind))
	return nil
}

func (l *List) writeProtobuf(out *chunks) error {
	size, sizes := fieldSize(l.Meta.Size()), l.Sizes
	for i, item := range l.Items {
		m, err := asMessage(item)
		if err != nil {
			return err
		}
		if len(sizes) == i {
			sizes = append(sizes, m.Size())
		}
		size += fieldSize(sizes[i])
	}
	var err error
	if out.buf, err = appendEnvelopeStart(out.buf, l.Kind); err != nil {
		return err
	}
	if out.buf, err = appendField(appendFieldHeader(out.buf, envelopeRaw, size), listMeta, &l.Meta); err != nil {
		return err
	}
	for i, item := range l.Items {
		if out.buf, err = appendSized(out.buf, listItems, item.(message), sizes[i]); err != nil {
			return err
		}
		if err := out.spill(); err != nil {
			return err
		}
	}
	out.buf = append(out.buf, envelopeEnd...)
	return nil
}

// protobufEvent frames a watch event: its length in four bytes, then the message.
func protobufEvent(eventType string, obj runtime.Object) ([]byte, error) {
	raw, err := AppendProtobuf(nil, obj)
	if err != nil {
		return nil, err
	}
	event := metav1.WatchEvent{Type: eventType, Object: runtime.RawExtension{Raw: raw}}
	size := event.Size()
	frame := append(make([]byte, 0, 4+size), byte(size>>24), byte(size>>16), byte(size>>8), byte(size))[:4+size]
	_, err = event.MarshalToSizedBuffer(frame[4:])
	return frame, err
}
