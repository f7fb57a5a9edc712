package api

import (
	"cmp"
	"encoding/json"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/wire"
)

func builtinCollections() (collections []store.Collection) {
	for _, kind := range kinds.Builtin {
		if kind.Stored == nil && !kind.Transient {
			collections = append(collections, store.Collection{
				Resource:    kind.Resource(),
				Name:        cmp.Or(kind.StorageName, kind.Plural),
				Codec:       protobufCodec{kind},
				KeepEncoded: kind.KeepEncoded,
			})
		}
	}
	return collections
}

type protobufCodec struct{ kind *kinds.Kind }

func (protobufCodec) Append(buf []byte, obj object.Object) ([]byte, error) {
	return wire.AppendProtobuf(buf, obj)
}

func (c protobufCodec) Decode(data []byte) (object.Object, error) {
	obj := c.kind.New()
	if err := wire.DecodeProtobuf(data, obj); err != nil {
		return nil, err
	}
	// It may predate a default, and protobuf has no room for the kind of an embedded object.
	c.kind.Default(obj)
	return obj, nil
}

// customCodec needs no definition, so custom objects load whatever became of theirs.
func customCodec(resource object.Resource) store.Codec {
	return jsonCodec{object.Resource{Group: strings.Clone(resource.Group), Resource: strings.Clone(resource.Resource)}}
}

type jsonCodec struct{ resource object.Resource }

// Append checks the depth once more, since managedFields lie deeper than what they describe,
// and a client must be able to write back what it reads.
func (jsonCodec) Append(buf []byte, obj object.Object) ([]byte, error) {
	// A time is stored in UTC, which can take it past the years that can be read back.
	for _, entry := range obj.GetManagedFields() {
		if at := entry.Time; at != nil && (at.UTC().Year() < 0 || at.UTC().Year() > 9999) {
			return nil, apierrors.NewBadRequest("a time in managedFields lies outside the years 0 to 9999")
		}
	}
	data, err := json.Marshal(obj)
	if err == nil && wire.CheckDepth(data) != nil {
		return nil, apierrors.NewBadRequest(wire.ErrTooDeep.Error() + ", in managedFields too")
	}
	return append(buf, data...), err
}

func (c jsonCodec) Decode(data []byte) (object.Object, error) {
	obj := &object.Custom{Resource: c.resource}
	return obj, obj.UnmarshalJSON(data)
}
