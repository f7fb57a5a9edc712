package rehearse

import (
	"cmp"
	"slices"
	"time"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

// span is a time for which a Pod is Pending, a node drains, or a workload rolls out.
type span struct {
	of object.Object
	// lineage is for a Pod.
	lineage []scenario.Ref
	// until is zero while it lasts.
	since, until time.Time
	// waits is set for a drain whose turn has not come.
	waits bool
	// fromTheStart is set if it was under way when the rehearsal began.
	fromTheStart bool
}

func (s *span) length(now time.Time) time.Duration { return cmp.Or(s.until, now).Sub(s.since) }

// spans holds those that last, and those that have ended since the last measure.
type spans []*span

func (all *spans) open(s *span) *span {
	*all = append(*all, s)
	return s
}

func (all *spans) sweep() {
	*all = slices.DeleteFunc(*all, func(s *span) bool { return !s.until.IsZero() })
}
