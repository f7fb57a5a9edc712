package job

import (
	"iter"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// indexes is a set of completion indexes, as rising runs that do not touch.
type indexes []run

// run holds from and what follows, up to but without to.
type run struct{ from, to int }

// parseIndexes reads a list such as "1,3-5" that validation has passed, and drops what is
// not below limit.
func parseIndexes(text string, limit int) (set indexes) {
	for item := range strings.SplitSeq(text, ",") {
		first, last, isRange := strings.Cut(item, "-")
		if !isRange {
			last = first
		}
		from, err := strconv.Atoi(first)
		if to, _ := strconv.Atoi(last); err == nil && from < limit {
			set.addRun(run{from, min(to+1, limit)})
		}
	}
	return set
}

func (s indexes) String() string {
	var text []byte
	for _, r := range s {
		if len(text) > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, int64(r.from), 10)
		if length := r.to - r.from; length == 2 {
			text = strconv.AppendInt(append(text, ','), int64(r.to-1), 10)
		} else if length > 2 {
			text = strconv.AppendInt(append(text, '-'), int64(r.to-1), 10)
		}
	}
	return string(text)
}

// reaching returns the place of the first run that holds index or lies beyond it.
func (s indexes) reaching(index int) int {
	return sort.Search(len(s), func(i int) bool { return s[i].to > index })
}

func (s indexes) has(index int) bool {
	i := s.reaching(index)
	return i < len(s) && s[i].from <= index
}

func (s indexes) count() (n int) {
	for _, r := range s {
		n += r.to - r.from
	}
	return n
}

// shared counts the indexes that are in both sets.
func (s indexes) shared(other indexes) (n int) {
	for _, r := range s {
		for i := other.reaching(r.from); i < len(other) && other[i].from < r.to; i++ {
			n += min(r.to, other[i].to) - max(r.from, other[i].from)
		}
	}
	return n
}

func (s *indexes) add(index int) { s.addRun(run{index, index + 1}) }

func (s *indexes) addRun(r run) {
	first := s.reaching(r.from - 1)
	end := first
	for ; end < len(*s) && (*s)[end].from <= r.to; end++ {
		r = run{min(r.from, (*s)[end].from), max(r.to, (*s)[end].to)}
	}
	*s = slices.Replace(*s, first, end, r)
}

func (s *indexes) remove(index int) {
	if !s.has(index) {
		return
	}
	i := s.reaching(index)
	rest := []run{{(*s)[i].from, index}, {index + 1, (*s)[i].to}}
	*s = slices.Replace(*s, i, i+1, slices.DeleteFunc(rest, func(r run) bool { return r.from == r.to })...)
}

// outside yields in order the indexes below limit that none of the sets has.
func outside(limit int, sets ...indexes) iter.Seq[int] {
	return func(yield func(int) bool) {
		for index := 0; index < limit; {
			next := index
			for _, set := range sets {
				if set.has(next) {
					next = set[set.reaching(next)].to
				}
			}
			if next == index && !yield(index) {
				return
			}
			index = max(next, index+1)
		}
	}
}
