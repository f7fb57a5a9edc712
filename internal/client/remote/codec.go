package remote

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

const (
	// The numbers of the fields in every list type.
	listMeta, listItems = 1, 2
	// maxEventBytes is far more than any object that a server takes.
	maxEventBytes = 16 << 20
)

type message interface{ Unmarshal(data []byte) error }

func openEnvelope(data []byte) (*runtime.Unknown, error) {
	data, enveloped := bytes.CutPrefix(data, []byte("k8s\x00"))
	if !enveloped {
		return nil, errors.New("the server did not answer in protobuf")
	}
	envelope := &runtime.Unknown{}
	return envelope, envelope.Unmarshal(data)
}

// decodeRecord fills obj from a bare message, and makes it safe to share.
func decodeRecord(obj object.Object, data []byte) (*store.Record, error) {
	if err := obj.(message).Unmarshal(data); err != nil {
		return nil, err
	}
	store.Normalize(obj)
	revision, err := parseRevision(obj.GetResourceVersion())
	return store.NewRecord(obj, revision), err
}

func parseRevision(resourceVersion string) (int64, error) {
	revision, err := strconv.ParseInt(resourceVersion, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("the server's resourceVersion: %w", err)
	}
	return revision, nil
}

func empty(kind *kinds.Kind) object.Object {
	obj := kind.New()
	obj.GetObjectKind().SetGroupVersionKind(kind.GroupVersionKind())
	return obj
}

// decodeAnswer returns either a record or a Status.
func decodeAnswer(kind *kinds.Kind, data []byte) (*store.Record, *metav1.Status, error) {
	envelope, err := openEnvelope(data)
	if err != nil {
		return nil, nil, err
	}
	var obj object.Object
	switch envelope.Kind {
	case "Status":
		status := &metav1.Status{}
		return nil, status, status.Unmarshal(envelope.Raw)
	case "Scale":
		obj = &autoscalingv1.Scale{TypeMeta: metav1.TypeMeta{APIVersion: envelope.APIVersion, Kind: envelope.Kind}}
	case kind.Kind:
		obj = empty(kind)
	default:
		return nil, nil, fmt.Errorf("the server sent a %s in place of a %s", envelope.Kind, kind.Kind)
	}
	record, err := decodeRecord(obj, envelope.Raw)
	return record, nil, err
}

func decodeList(kind *kinds.Kind, data []byte) (records []*store.Record, revision int64, err error) {
	envelope, err := openEnvelope(data)
	if err != nil {
		return nil, 0, err
	}
	var meta metav1.ListMeta
	for rest := envelope.Raw; len(rest) > 0; {
		number, _, length := protowire.ConsumeField(rest)
		if length < 0 {
			return nil, 0, protowire.ParseError(length)
		}
		value, _ := protowire.ConsumeBytes(rest[protowire.SizeTag(number):length])
		switch rest = rest[length:]; number {
		case listMeta:
			err = meta.Unmarshal(value)
		case listItems:
			var record *store.Record
			record, err = decodeRecord(empty(kind), value)
			records = append(records, record)
		}
		if err != nil {
			return nil, 0, err
		}
	}
	revision, err = parseRevision(meta.ResourceVersion)
	return records, revision, err
}

// readEvent reads one event of a watch. One that reports an error comes back as that error.
func readEvent(kind *kinds.Kind, stream io.Reader) (watch.EventType, *store.Record, error) {
	var size uint32
	if err := binary.Read(stream, binary.BigEndian, &size); err != nil {
		return "", nil, err
	}
	if size > maxEventBytes {
		return "", nil, fmt.Errorf("a watch event of %d bytes is over the limit of %d", size, maxEventBytes)
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(stream, frame); err != nil {
		return "", nil, err
	}
	var event metav1.WatchEvent
	if err := event.Unmarshal(frame); err != nil {
		return "", nil, err
	}
	record, status, err := decodeAnswer(kind, event.Object.Raw)
	if err == nil && status != nil {
		err = apierrors.FromObject(status)
	}
	return watch.EventType(event.Type), record, err
}
