package store

import (
	"context"
	"errors"

	"github.com/proa-project/proa/internal/object"
)

// ErrConflict means that a key was not at the revision that a commit required.
var ErrConflict = errors.New("the key has changed")

// Backend orders commits and makes them durable. Several stores may share what stands
// behind one: each then mirrors the same history.
type Backend interface {
	// Follow passes the stored entries to mirror.Load and returns the revision that they
	// amount to. From then on it passes every commit, whoever made it, to mirror.Apply,
	// once durable and in revision order.
	Follow(mirror Mirror) (int64, error)
	// Commit tries each transaction by itself, and returns once the mirror has seen those
	// that succeeded. Any error but ErrConflict leaves the outcome unknown.
	Commit(ctx context.Context, txns []Txn) []error
	// Barrier returns once the mirror has seen every commit made before the call.
	Barrier(ctx context.Context) error
	Close() error
}

// Mirror is the store as its backend sees it.
type Mirror interface {
	// Load takes an entry that was there at the start. It does not keep entry.Value.
	Load(entry Entry) error
	// Apply takes the next commit.
	Apply(entry Entry) error
	// Revision returns the revision of a key, or 0 if there is no such key.
	Revision(key string) int64
	// Resource returns the resource that a key belongs to, or the zero value if there is none.
	Resource(key string) object.Resource
}

// Rewriter is a Backend whose way of storing a value can change.
type Rewriter interface {
	// Outdated reports whether a key is stored otherwise than it would be now, so that even
	// a commit which changes nothing must write it.
	Outdated(ctx context.Context, key string) bool
}

// Scrubber is a Backend or a Journal in whose free space old values linger.
type Scrubber interface {
	// Scrub overwrites what is left of values that have been replaced or deleted.
	Scrub() error
}

// Entry is the state of one key. A nil Value means that it was deleted.
type Entry struct {
	Key      string
	Value    []byte
	Revision int64
	// Decoded is what the transaction carried, if it was made here. It saves decoding Value.
	Decoded any
}

// Txn changes one key, if that key and the guards are at the revisions given.
type Txn struct {
	Guard
	Value   []byte
	Decoded any
	Guards  []Guard
}

// Guard requires a key to be at a revision. Revision 0 requires it to be absent.
type Guard struct {
	Key      string
	Revision int64
}
