package store

import (
	"context"
	"errors"
	"slices"

	"github.com/proa-project/proa/internal/object"
)

// ErrConflict means that a key was not at the revision that a commit required.
var ErrConflict = errors.New("the key has changed")

// ErrUnavailable means that the backend is out of reach, and that nothing was written.
var ErrUnavailable = errors.New("this server cannot reach the cluster's store")

// ErrLater means that a Mirror has taken nothing, and may take the same later.
var ErrLater = errors.New("it may work later")

// Backend orders commits and makes them durable. Several stores may share what stands
// behind one: each then mirrors the same history.
type Backend interface {
	// Follow passes the stored entries to mirror.Load and returns the revision that they
	// amount to. From then on it passes every commit, whoever made it, to mirror.Apply,
	// once durable and in revision order.
	Follow(mirror Mirror) (int64, error)
	// Commit tries each transaction by itself, and returns once the mirror has seen those
	// that succeeded, or what one conflicted with. Any error but ErrConflict, ErrTooLarge
	// and ErrUnavailable leaves the outcome unknown. It keeps no Value of one that succeeds.
	Commit(ctx context.Context, txns []Txn) []error
	// Barrier returns once the mirror has seen every commit made before the call. One of
	// this backend's whose outcome was unknown has then been seen, or will never be made.
	Barrier(ctx context.Context) error
	Close() error
}

// Mirror is the store as its backend sees it.
type Mirror interface {
	// Load takes an entry that was there at the start. It does not keep entry.Value.
	Load(entry Entry) error
	// Apply takes the next commit. One to a key that the store does not hold only moves its revision.
	Apply(entry Entry) error
	// Skip takes the state at a revision, when the commits that led there are no longer to be
	// had: an entry for each key that has changed or gone. It ends every watch.
	Skip(changed []Entry, revision int64) error
	// Interrupt ends every watch, so that its client looks for a server that is not behind.
	Interrupt()
	// Keys returns all that there are.
	Keys() []string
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

// Sealer is a Backend that does not store a value as it is given.
type Sealer interface {
	Seal(ctx context.Context, key string, value []byte) ([]byte, error)
}

// Troubled is a Backend or a Journal that can be out of order.
type Troubled interface {
	// Trouble says at once why it takes no commits for now, or returns nil.
	Trouble() error
}

// Sizer is a Backend or a Journal that knows how many bytes it takes.
type Sizer interface {
	Size(ctx context.Context) (int64, error)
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

// Holds reports whether the keys are at the revisions that the transaction requires.
func (t *Txn) Holds(revision func(key string) int64) bool {
	return revision(t.Key) == t.Revision && !slices.ContainsFunc(t.Guards, func(g Guard) bool { return revision(g.Key) != g.Revision })
}

// Guard requires a key to be at a revision. Revision 0 requires it to be absent.
type Guard struct {
	Key      string
	Revision int64
}
