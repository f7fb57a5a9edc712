// Package rehearse plays a scenario on a whole cluster on the virtual clock, and judges it.
//
// Each time the cluster settles, the steps that are due act through the API. Once none has more
// to do at that instant, the state is measured. A state that lasts no time is never seen.
package rehearse

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/proa-project/proa/internal/rehearse/origin"
	"github.com/proa-project/proa/internal/rehearse/report"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

// mostAtOnce bounds the clusters that are in memory together.
const mostAtOnce = 4

// GCPercent suits a process that only rehearses. At Go's default, collecting takes a quarter of a large run.
const GCPercent = 250

// Options holds what a scenario needs from outside.
type Options struct {
	// Seeds is how many are tried, from Seed on. Zero means one.
	Seed  uint64
	Seeds int
	// Cluster is called only for a scenario that starts from it.
	Cluster func(context.Context) (*origin.Copy, error)
	// Manifests reads what a scenario's path names.
	Manifests func(scenario.Path) ([]origin.Document, error)
	// Progress, if set, is called often, and from several goroutines.
	Progress func(Progress)
}

// Progress is how far one seed has come. End is zero until the starting state is up, and can move on.
type Progress struct {
	Seed     uint64
	Now, End time.Duration
}

// script is a scenario with all that it refers to. Runs share it, and do not change it.
type script struct {
	*scenario.Scenario
	// copied is nil if there is no cluster to start from.
	copied    *origin.Copy
	manifests map[scenario.Path][]origin.Document
}

// Run returns the report of the seed that fares worst.
func Run(ctx context.Context, s *scenario.Scenario, options Options) (*report.Report, error) {
	loaded, err := load(ctx, s, options)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var worst *outcome
	trials, errs := make([]report.Trial, max(options.Seeds, 1)), make([]error, max(options.Seeds, 1))
	group, failing := errgroup.WithContext(ctx)
	group.SetLimit(min(runtime.GOMAXPROCS(0), mostAtOnce))
	for i := 0; i < len(trials) && (i == 0 || failing.Err() == nil); i++ {
		group.Go(func() error {
			played, err := play(ctx, loaded, options.Seed+uint64(i), options.Progress)
			if errs[i] = err; err != nil {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if trials[i] = (report.Trial{Seed: played.Seed, Passed: played.Passed}); worst == nil || played.worseThan(worst) {
				worst = played
			}
			return nil
		})
	}
	if group.Wait() != nil || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), cmp.Or(errs...))
	}
	if len(trials) > 1 {
		worst.Seeds = trials
	}
	return worst.Report, nil
}

// outcome is a report, and how bad it is: the expectations broken, then how far each one was, then how near each came.
type outcome struct {
	*report.Report
	badness []float64
}

func (o *outcome) worseThan(other *outcome) bool {
	return cmp.Or(slices.Compare(o.badness, other.badness), cmp.Compare(other.Seed, o.Seed)) > 0
}

// load reads the files first, so that a mistake in one does not wait for a large cluster.
func load(ctx context.Context, s *scenario.Scenario, options Options) (loaded *script, err error) {
	loaded = &script{Scenario: s, manifests: map[scenario.Path][]origin.Document{}}
	paths := slices.Clone(s.Start.Manifests)
	for _, step := range s.Timeline {
		if step.Apply != nil {
			paths = append(paths, *step.Apply)
		}
	}
	for _, path := range paths {
		if loaded.manifests[path], err = options.Manifests(path); err != nil {
			return nil, path.Errorf("%w", err)
		} else if len(loaded.manifests[path]) == 0 {
			// Whatever was to render it may have failed, and nothing would then be put to the test.
			return nil, path.Errorf("%q holds no object", path.Written)
		}
	}
	switch {
	case s.Start.Snapshot != nil:
		if loaded.copied, err = origin.Snapshot(s.Start.Snapshot.Resolved()); err != nil {
			err = s.Start.Snapshot.Errorf("snapshot: %w", err)
		}
	case s.Start.Cluster && options.Cluster == nil:
		err = errors.New("there is no cluster to copy")
	case s.Start.Cluster:
		loaded.copied, err = options.Cluster(ctx)
	}
	return loaded, err
}
