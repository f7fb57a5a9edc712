//go:build linux

package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestTableJudgesMedians(t *testing.T) {
	rows, err := pickRows("get, start,pod-memory,scale")
	if err != nil {
		t.Fatal(err)
	}
	proa := samples{"start": {900, 100, 200}, "get": {5000, 7000}, "pod-memory": {-0.0123}}
	peer := samples{"start": {5000}, "get": {1720}, "pod-memory": {4.6}, "scale": {56}}
	want := `
| Work                                                | Proa        | Peer     | Better by | Target | Result  |
| --------------------------------------------------- | ----------- | -------- | --------- | ------ | ------- |
| Cold start to a Ready real node                     | 200 ms      | 5000 ms  | 25.0×     | 25×    | met     |
| Memory per sleeping Pod                             | -0.0123 MiB | 4.60 MiB |           | 10×    | unclear |
| Get, 64 at once                                     | 6000/s      | 1720/s   | 3.49×     | 4×     | missed  |
| 100 Deployments to 10,000 Pods bound on 1,000 nodes | failed      | 56.0/s   |           | 40×    |         |
`
	if diff := cmp.Diff(want[1:], table(rows, []samples{proa, peer})); diff != "" {
		t.Error(diff)
	}
	if alone := table(rows, []samples{proa}); strings.Contains(alone, "Target") || !strings.Contains(alone, "200 ms") {
		t.Errorf("without a peer:\n%s", alone)
	}
}

func TestUnknownRowIsRefused(t *testing.T) {
	if _, err := pickRows("get,gte"); err == nil || !strings.Contains(err.Error(), `"gte"`) {
		t.Errorf("got %v", err)
	}
}

func TestRowsThatNeedRootAreNamed(t *testing.T) {
	kept, notes := (&options{settings: settings{Size: 1}}).feasible(allRows)
	if len(kept) != len(allRows)-6 || !strings.Contains(strings.Join(notes, " "), "start, pod, burst, pod-memory") {
		t.Errorf("kept %v, with notes %q", namesOf(kept), notes)
	}
}

func TestProcFilesAreRead(t *testing.T) {
	p, err := parseStat("42 (a) b (c) S 7 42 42 0 -1 4194560 100 200 0 0 11 12 13 14 20 0 1 0 5\n")
	if want := (process{pid: 42, parent: 7, reaped: 270 * time.Millisecond}); err != nil || p != want {
		t.Errorf("got %+v, %v", p, err)
	}
	size, err := parsePSS("00400000-7ffd ---p 00000000 00:00 0 [rollup]\nRss: 4096 kB\nPss:    1536 kB\nPss_Anon: 8 kB\n")
	if err != nil || size != 1.5 {
		t.Errorf("got %v MiB, %v", size, err)
	}
}

func TestOnlyDescendantsCount(t *testing.T) {
	all := []process{{pid: 1}, {pid: 2, parent: 1}, {pid: 3, parent: 5}, {pid: 4, parent: 1}, {pid: 5, parent: 2}}
	if got := below(2, all); !slices.Equal(got, []process{all[4], all[2]}) {
		t.Errorf("got %+v", got)
	}
}

func TestTogetherDoesAllOrStopsAtAnError(t *testing.T) {
	var sum atomic.Int64
	err := together(t.Context(), 100, 8, func(_ context.Context, i int) error {
		sum.Add(int64(i + 1))
		return nil
	})
	if err != nil || sum.Load() != 5050 {
		t.Errorf("sum %d, %v", sum.Load(), err)
	}
	broken := errors.New("broken")
	err = together(t.Context(), 100, 8, func(ctx context.Context, i int) error {
		if i == 3 {
			return broken
		}
		<-ctx.Done()
		return ctx.Err()
	})
	if !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}

func TestPayloadsAreOneKiBAndDiffer(t *testing.T) {
	if a, b := payload(1), payload(2); len(a) != 1024 || a == b {
		t.Errorf("got %q and %q", a, b)
	}
}
