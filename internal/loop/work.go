package loop

import (
	"iter"
	"strings"
	"sync/atomic"
)

// Work counts what a component's queues have done, in all its lives.
type Work struct {
	Waiting, Queued, Failed atomic.Int64
}

// Work yields that of each component, but for those that are one of many, named KIND/NAME.
func (l *Loop) Work() iter.Seq2[string, *Work] {
	return func(yield func(string, *Work) bool) {
		for _, a := range l.running() {
			if !strings.Contains(a.name, "/") && !yield(a.name, &a.work) {
				return
			}
		}
	}
}

func (q *Queue[K]) enqueue(key K) {
	q.ready = append(q.ready, key)
	q.env.actor.work.Queued.Add(1)
	q.env.actor.work.Waiting.Add(1)
}
