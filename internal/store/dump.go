package store

import (
	"context"
	"iter"
	"math"

	"github.com/proa-project/proa/internal/object"
)

// Dump returns every object of one revision, each as the backend would store it now. It holds up
// no writer, however slowly it is read.
func (s *Store) Dump(ctx context.Context) (revision int64, entries iter.Seq2[Entry, error], err error) {
	revision = s.Revision()
	all := s.collections.sorted()
	rows := make([][]Row, len(all))
	for i, c := range all {
		if rows[i], err = c.table.ListAt(object.Query{}, revision, object.Key{}, math.MaxInt); err != nil {
			return 0, nil, err
		}
	}
	return revision, func(yield func(Entry, error) bool) {
		for i, c := range all {
			for _, row := range rows[i] {
				if !yield(s.stored(ctx, c, row)) {
					return
				}
			}
		}
	}, nil
}

func (s *Store) stored(ctx context.Context, c *collection, row Row) (entry Entry, err error) {
	obj := object.Shallow(row.Record.Object())
	obj.SetResourceVersion("")
	entry = Entry{Key: c.path(row.Key), Revision: row.Record.Revision}
	entry.Value, err = c.Codec.Append(nil, obj)
	if sealer, is := s.backend.(Sealer); is && err == nil {
		entry.Value, err = sealer.Seal(ctx, entry.Key, entry.Value)
	}
	return entry, err
}
