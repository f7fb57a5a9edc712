package store

import (
	"context"
	"runtime"
	"sync"
)

// Journal is durable storage with one writer.
type Journal interface {
	// Load passes every key to each, and returns the last revision appended, or 0.
	Load(each func(Entry) error) (int64, error)
	// Append stores all of the entries or none, and returns once they are durable.
	Append(entries []Entry) error
	Close() error
}

// Memory returns a backend that keeps nothing beyond the store's own copy.
func Memory() Backend { return Journaled(noJournal{}) }

// Journaled returns the backend of a store that is its journal's only writer.
func Journaled(journal Journal) Backend { return &sequencer{journal: journal} }

type noJournal struct{}

func (noJournal) Load(func(Entry) error) (int64, error) { return 0, nil }
func (noJournal) Append([]Entry) error                  { return nil }
func (noJournal) Close() error                          { return nil }

// sequencer has no goroutine of its own. One of the callers flushes for all that are
// waiting, so concurrent commits share a sync and a lone commit pays for no handoff.
type sequencer struct {
	journal  Journal
	mirror   Mirror
	revision int64 // belongs to whoever is flushing

	mu       sync.Mutex
	waiting  []*submission
	flushing bool
}

type submission struct {
	txns []Txn
	errs []error
	// wake says true when it is this caller's turn to flush, and false when it is done.
	wake chan bool
}

func (s *sequencer) Follow(mirror Mirror) (int64, error) {
	revision, err := s.journal.Load(mirror.Load)
	// Clients read revision 0 as "any", so not even an empty store is at it.
	s.mirror, s.revision = mirror, max(revision, 1)
	return s.revision, err
}

func (s *sequencer) Commit(_ context.Context, txns []Txn) []error {
	mine := &submission{txns: txns, errs: make([]error, len(txns)), wake: make(chan bool, 1)}
	s.mu.Lock()
	s.waiting = append(s.waiting, mine)
	busy := s.flushing
	s.flushing = true
	s.mu.Unlock()
	if busy && !<-mine.wake {
		return mine.errs
	}
	if busy {
		runtime.Gosched() // those who are about to commit join this sync, and need none of their own
	}

	s.mu.Lock()
	batch := s.waiting
	s.waiting = nil
	s.mu.Unlock()
	s.flush(batch)
	for _, other := range batch {
		if other != mine {
			other.wake <- false
		}
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flushing = len(s.waiting) > 0; s.flushing {
		s.waiting[0].wake <- true
	}
	return mine.errs
}

func (s *sequencer) flush(batch []*submission) {
	most := 0
	for _, sub := range batch {
		most += len(sub.txns)
	}
	entries, outcomes, pending := make([]Entry, 0, most), make([]*error, 0, most), make(map[string]int64, most)
	current := func(key string) int64 {
		if revision, changed := pending[key]; changed {
			return revision
		}
		return s.mirror.Revision(key)
	}
	for _, sub := range batch {
		for i, txn := range sub.txns {
			if !txn.Holds(current) {
				sub.errs[i] = ErrConflict
				continue
			}
			revision := s.revision + int64(len(entries)) + 1
			entries = append(entries, Entry{Key: txn.Key, Value: txn.Value, Revision: revision, Decoded: txn.Decoded})
			outcomes = append(outcomes, &sub.errs[i])
			if pending[txn.Key] = revision; txn.Value == nil {
				pending[txn.Key] = 0
			}
		}
	}
	if len(entries) == 0 {
		return
	}
	if err := s.journal.Append(entries); err != nil {
		for _, outcome := range outcomes {
			*outcome = err
		}
		return
	}
	s.revision += int64(len(entries))
	for i, entry := range entries {
		*outcomes[i] = s.mirror.Apply(entry)
	}
}

// Barrier has nothing to wait for: Commit never returns with its outcome still open.
func (s *sequencer) Barrier(context.Context) error { return nil }

// Scrub implements Scrubber.
func (s *sequencer) Scrub() error {
	if scrubber, is := s.journal.(Scrubber); is {
		return scrubber.Scrub()
	}
	return nil
}

// Trouble implements Troubled.
func (s *sequencer) Trouble() error {
	if troubled, is := s.journal.(Troubled); is {
		return troubled.Trouble()
	}
	return nil
}

// Size implements Sizer.
func (s *sequencer) Size(ctx context.Context) (int64, error) {
	if sizer, is := s.journal.(Sizer); is {
		return sizer.Size(ctx)
	}
	return 0, nil
}

func (s *sequencer) Close() error { return s.journal.Close() }
