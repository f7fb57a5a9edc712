package store

import (
	"fmt"
	"strconv"

	"github.com/proa-project/proa/internal/object"
)

// Codec turns a collection's objects into stored bytes and back.
type Codec interface {
	Append(buf []byte, obj object.Object) ([]byte, error)
	// Decode returns an object that does not refer to data.
	Decode(data []byte) (object.Object, error)
}

// Record is one version of one object. It never changes.
type Record struct {
	Revision int64

	size   int
	obj    object.Object
	packed *packed // in place of obj
}

// NewRecord wraps an object that was read at a revision and will not change again.
func NewRecord(obj object.Object, revision int64) *Record {
	return &Record{Revision: revision, obj: obj}
}

// Normalize makes a decoded object safe to share, as a stored one is.
func Normalize(obj object.Object) { share(obj, nil) }

// Object returns the object, which the caller must not change. A nil Record has none.
func (r *Record) Object() object.Object {
	if r == nil {
		return nil
	}
	if r.packed == nil {
		return r.obj
	}
	obj, err := r.packed.object()
	if err != nil {
		panic(fmt.Sprintf("a record that decoded when it was stored no longer does: %v", err))
	}
	obj.SetResourceVersion(FormatRevision(r.Revision))
	return obj
}

// FormatRevision spells a revision as a resourceVersion.
func FormatRevision(revision int64) string { return strconv.FormatInt(revision, 10) }

// Size returns the length of the object in protobuf, or else as stored. A nil Record has none.
func (r *Record) Size() int {
	if r == nil {
		return 0
	}
	return r.size
}
