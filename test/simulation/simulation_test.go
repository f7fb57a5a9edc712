// Package simulation runs whole clusters on the virtual clock. A seed picks the workloads, what
// users do and what goes wrong. Invariants are checked at every commit, and once the faults stop
// the cluster must converge. One seed always gives one history.
package simulation

import (
	"flag"
	"fmt"
	"io"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sync/errgroup"
)

var (
	seeds     = flag.Uint64("seeds", usualSeeds, "how many seeds to run")
	firstSeed = flag.Uint64("first-seed", 1, "the first of them")
	oneSeed   = flag.Uint64("seed", 0, "run only this seed, and print its actions and commits")
)

const (
	// replayEvery says which seeds are run twice.
	replayEvery = 20
	// So many seeds give every check something to judge, and so many come upon every step and occasion.
	seedsForChecks, seedsForAll = 60, 500
)

func TestSimulation(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(400)) // the heap is small, and nearly all garbage
	if *oneSeed != 0 {
		try(t, *oneSeed, t.Output())
		return
	}
	var (
		group  errgroup.Group
		mu     sync.Mutex
		total  = map[string]int{}
		passed uint64
	)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		group.Go(func() error {
			r := try(t, seed, nil)
			mu.Lock()
			defer mu.Unlock()
			for name, n := range r.counts {
				total[name] += n
			}
			if r.failure == nil {
				passed++
			}
			return nil
		})
	}
	_ = group.Wait() // failures go to t
	t.Logf("%d of %d seeds passed", passed, *seeds)
	for _, name := range slices.Sorted(maps.Keys(total)) {
		t.Logf("%9d %s", total[name], name)
	}
	for _, name := range expectedCounts(*seeds) {
		if total[name] == 0 {
			t.Errorf("no seed came upon %q, so nothing is known of it", name)
		}
	}
}

// try runs a seed, and some a second time.
func try(t *testing.T, seed uint64, transcript io.Writer) *run {
	r := simulate(seed, transcript)
	if r.failure == nil && (seed%replayEvery == 1 || transcript != nil) {
		r.count("check replay")
		if diff := cmp.Diff(r.log.history, simulate(seed, nil).log.history); diff != "" {
			r.failure = &failure{"replay", fmt.Sprintf("two runs differ:\n%.2000s", diff)}
		}
	}
	if r.failure != nil {
		t.Errorf("check %s failed with seed %d: %s\nreplay: go test ./test/simulation -seed %[2]d", r.failure.check, seed, r.failure.detail)
	}
	return r
}

// occasions are what must happen now and then for the checks to mean much.
var occasions = []string{
	"preemption", "eviction refused", "quota full", "namespace removed", "static volume bound", "volume detached", "Pod evicted from a lost node",
	"Job completed", "Job failed", "Pod left waiting", "server crashed", "commit refused", "commit left in doubt", "commit from a stale view",
	"commit landed late", "write cut into", "watch dropped", "Lease moved",
}

func expectedCounts(seeds uint64) (names []string) {
	if seeds >= seedsForChecks {
		for _, c := range slices.Concat(invariants(), restChecks) {
			names = append(names, "check "+c.name)
		}
	}
	if seeds >= seedsForAll {
		for _, s := range slices.Concat(actions, faults) {
			names = append(names, "step "+s.name)
		}
		for _, name := range occasions {
			names = append(names, "saw "+name)
		}
	}
	return names
}
