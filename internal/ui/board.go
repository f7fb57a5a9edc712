package ui

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// board has the latest row of each object, and knows which of them each open page has yet to get.
// A page that reads slowly thus skips versions, and holds nobody up.
type board struct {
	mu      sync.Mutex
	rows    map[types.UID]*row
	readers map[*reader]bool
}

type reader struct {
	due map[types.UID]bool
	// news has a value if anything at all has changed, a row or not.
	news chan struct{}
}

// post takes nil for a change that has no row.
func (b *board) post(r *row, gone bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case r == nil:
	case gone:
		delete(b.rows, r.UID)
	case b.rows == nil:
		b.rows = map[types.UID]*row{r.UID: r}
	case b.rows[r.UID] != nil && *b.rows[r.UID] == *r:
		r = nil
	default:
		b.rows[r.UID] = r
	}
	for reader := range b.readers {
		if r != nil {
			reader.due[r.UID] = true
		}
		select {
		case reader.news <- struct{}{}:
		default:
		}
	}
}

// join returns a reader to which every row is due.
func (b *board) join() *reader {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &reader{due: make(map[types.UID]bool, len(b.rows)), news: make(chan struct{}, 1)}
	for uid := range b.rows {
		r.due[uid] = true
	}
	if b.readers == nil {
		b.readers = map[*reader]bool{}
	}
	b.readers[r] = true
	return r
}

func (b *board) leave(r *reader) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.readers, r)
}

func (b *board) take(r *reader) (rows []*row, gone []types.UID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for uid := range r.due {
		if found := b.rows[uid]; found != nil {
			rows = append(rows, found)
		} else {
			gone = append(gone, uid)
		}
	}
	r.due = map[types.UID]bool{}
	return rows, gone
}
