// Package store holds every object once, decoded and immutable, as a mirror of a backend's
// history. A change is seen by anyone only when the backend has made it durable.
package store

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/proa-project/proa/internal/object"
)

// MaxObjectBytes limits an object's stored form, as etcd's request limit does upstream.
const MaxObjectBytes = 3 << 19

// maxKeyBytes is bbolt's limit. Some kinds have none for their names.
const maxKeyBytes = 32 << 10

// ErrTooLarge means that an object, or its key, is too long to store.
var ErrTooLarge = errors.New("request is too large")

// Store is safe for concurrent use.
type Store struct {
	backend     Backend
	collections *collections
	revision    atomic.Int64
}

// Config describes what a store holds.
type Config struct {
	Collections []Collection
	// Custom returns the codec of any other resource, whose keys are /registry/GROUP/PLURAL/...
	Custom func(object.Resource) Codec
	// Now ages the watch history. Without it there is none.
	Now func() time.Time
	// Hold, if set, keeps readers from acting while the store skips commits, since it then passes
	// through states that never were, such as one with an object but not its owner.
	Hold func() (release func())
}

// Open loads a backend's objects and follows it.
func Open(backend Backend, config Config) (*Store, error) {
	s := &Store{backend: backend, collections: newCollections(config)}
	revision, err := backend.Follow(mirror{s})
	if err != nil {
		return nil, err
	}
	s.collections.beginHistory(revision)
	s.revision.CompareAndSwap(0, revision)
	return s, nil
}

// Close closes the backend.
func (s *Store) Close() error { return s.backend.Close() }

// Table returns the table of a resource.
func (s *Store) Table(resource object.Resource) *Table { return s.collections.of(resource).table }

// Revision returns a revision up to which every table has seen every commit.
func (s *Store) Revision() int64 { return s.revision.Load() }

// Barrier returns once the store has seen every commit made anywhere before the call.
func (s *Store) Barrier(ctx context.Context) error { return s.backend.Barrier(ctx) }

// Commit replaces one version of an object with another.
type Commit struct {
	Resource object.Resource
	Key      object.Key
	// Replaces is the record that must still be current, or nil to create.
	Replaces *Record
	// Object passes to the store, and is nil to delete. It may share parts with the
	// object that it replaces.
	Object object.Object
	// Requires lists other objects that must not have changed either.
	Requires []Requirement
}

// Requirement names an object and its expected record, which is nil for an absent one.
type Requirement struct {
	Resource object.Resource
	Key      object.Key
	Record   *Record
}

// Result is the object as stored, which is nil after a delete, or an error.
type Result struct {
	Object object.Object
	Err    error
}

// Commit tries each commit by itself, sharing one sync. One that changes nothing succeeds
// and keeps its revision, unless the backend would now store the object differently.
func (s *Store) Commit(ctx context.Context, commits ...Commit) []Result {
	results := make([]Result, len(commits))
	txns := make([]Txn, 0, len(commits))
	positions := make([]int, 0, len(commits))
	rooms := roomsFor(len(commits))
	room, found := rooms.Get().(*[]byte)
	if !found {
		room = new([]byte)
	}
	*room = (*room)[:0]
	for i, commit := range commits {
		c := s.collections.of(commit.Resource)
		txn := Txn{Guard: Guard{c.path(commit.Key), revisionOf(commit.Replaces)}}
		for _, required := range commit.Requires {
			txn.Guards = append(txn.Guards, Guard{s.collections.of(required.Resource).path(required.Key), revisionOf(required.Record)})
		}
		if commit.Object != nil {
			if old := commit.Replaces.Object(); c.settle(commit.Object, old) && !s.outdated(ctx, txn.Key) {
				results[i].Object = old
				continue
			}
			if txn.Value, results[i].Err = c.encode(room, commit.Object); results[i].Err != nil {
				continue
			}
			txn.Decoded = commit.Object
		}
		txns, positions = append(txns, txn), append(positions, i)
	}
	var errs []error
	if len(txns) > 0 {
		errs = s.backend.Commit(ctx, txns)
	}
	for n, err := range errs {
		i := positions[n]
		if results[i].Err = err; err == nil {
			results[i].Object = commits[i].Object
		}
	}
	if !slices.ContainsFunc(errs, func(err error) bool { return err != nil }) {
		rooms.Put(room)
	}
	return results
}

func (s *Store) outdated(ctx context.Context, path string) bool {
	rewriter, is := s.backend.(Rewriter)
	return is && rewriter.Outdated(ctx, path)
}

func revisionOf(record *Record) int64 {
	if record == nil {
		return 0
	}
	return record.Revision
}

// rooms hold the values of one call's transactions. They are kept apart by the order of its size,
// or each of the many small calls would come to hold the room of a large one.
var rooms [4]sync.Pool

func roomsFor(commits int) *sync.Pool { return &rooms[min(bits.Len(uint(commits))/2, len(rooms)-1)] }

// encode returns a value that lies at the end of room.
func (c *collection) encode(room *[]byte, obj object.Object) ([]byte, error) {
	obj.SetResourceVersion("")
	grown, err := c.Codec.Append(*room, obj)
	if err != nil {
		return nil, err
	}
	value := slices.Clip(grown[len(*room):])
	if len(value) > MaxObjectBytes || len(KeyRoot)+len(c.Name)+len(obj.GetNamespace())+len(obj.GetName())+len("//") > maxKeyBytes {
		return nil, ErrTooLarge
	}
	*room = grown
	return value, nil
}
