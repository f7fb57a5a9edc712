// Package keylock has a lock for each of any number of names.
package keylock

import (
	"context"
	"slices"
	"sync"
)

// Locks is ready for use as it is. A name that nobody holds costs nothing.
type Locks struct {
	mu   sync.Mutex
	held map[string]chan struct{}
}

// Lock takes some names, always in one order, or gives up when ctx ends.
func (l *Locks) Lock(ctx context.Context, names ...string) (unlock func(), err error) {
	var taken []string
	unlock = func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, name := range taken {
			close(l.held[name])
			delete(l.held, name)
		}
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		for freed := l.try(name); freed != nil; freed = l.try(name) {
			select {
			case <-freed:
			case <-ctx.Done():
				unlock()
				return nil, ctx.Err()
			}
		}
		taken = append(taken, name)
	}
	return unlock, nil
}

// try takes a name, or returns what to wait for.
func (l *Locks) try(name string) (freed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if other := l.held[name]; other != nil {
		return other
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	l.held[name] = make(chan struct{})
	return nil
}
