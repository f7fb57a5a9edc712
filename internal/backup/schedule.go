package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	"github.com/spf13/pflag"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
)

// nameLayout sorts by age. Retention touches no file with a name of another form.
const nameLayout = "proa-20060102T150405Z.tar.gz"

// Schedule says when snapshots are saved, and where.
type Schedule struct {
	// When is empty for never.
	When string
	Dir  string
	Keep int
}

// AddFlags adds those that set s.
func (s *Schedule) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.When, "snapshot-schedule", "", "save snapshots at these `times`, such as @daily, \"@every 6h\" or \"30 2 * * *\"")
	flags.StringVar(&s.Dir, "snapshot-dir", "", "the `directory` for them (default snapshots, in the data directory)")
	flags.IntVar(&s.Keep, "snapshot-retention", 7, "how many of them to keep")
}

// Check refuses a schedule that would save nothing.
func (s Schedule) Check() error {
	if s.When == "" {
		return nil
	}
	if s.Keep < 1 {
		return errors.New("--snapshot-retention must be at least 1")
	}
	if strings.Contains(s.When, "TZ=") && !strings.Contains(s.When, " ") { // the parser would panic
		return fmt.Errorf("--snapshot-schedule: %q has a zone but no times", s.When)
	}
	times, err := cron.ParseStandard(s.When)
	_, every, _ := strings.Cut(s.When, "@every ")
	if interval, unstated := time.ParseDuration(every); unstated == nil && interval < time.Second {
		err = errors.New("the interval must be at least 1s")
	}
	if err == nil && times.Next(time.Unix(0, 0)).IsZero() {
		err = errors.New("that day never comes")
	}
	if err != nil {
		return fmt.Errorf("--snapshot-schedule: %q: %w", s.When, err)
	}
	return nil
}

// Component saves snapshots by a schedule that has been through Check. It counts from the newest
// that there is, so restarts do not put it off, and one that was missed is made up for. If there
// is none, it saves one at once.
func (s Schedule) Component(write func(context.Context, io.Writer) error, saved func()) loop.Component {
	times, _ := cron.ParseStandard(s.When)
	return func(env *loop.Env) {
		var last time.Time
		var queue *loop.Queue[struct{}]
		queue = loop.NewQueue(env, func(struct{}) loop.Plan {
			now := env.Now()
			if due := times.Next(last); !last.IsZero() && now.Before(due) {
				return loop.Plan{WakeAt: due}
			}
			reached := now
			return loop.Do(loop.Effect(func(ctx context.Context) (err error) {
				if last.IsZero() {
					reached, err = s.newest(now)
					return err
				}
				if err = s.save(now, func(to io.Writer) error { return write(ctx, to) }); err != nil {
					return fmt.Errorf("saving a scheduled snapshot: %w", err)
				}
				saved()
				return nil
			}).Done(func(result client.Result) {
				if result.Err == nil {
					last = reached
					queue.Add(struct{}{})
				}
			}))
		})
		queue.MaxBackOff = time.Minute
		queue.Add(struct{}{})
	}
}

// kept returns the times of the snapshots, oldest first, and removes what a crash left half written.
func (s Schedule) kept() (times []time.Time, err error) {
	if err := os.MkdirAll(s.Dir, 0o700); err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(s.Dir)
	for _, entry := range entries {
		if taken, err := time.Parse(nameLayout, entry.Name()); err == nil {
			times = append(times, taken)
		} else if strings.HasPrefix(entry.Name(), temporary) {
			_ = os.Remove(filepath.Join(s.Dir, entry.Name())) // it does no harm if it stays
		}
	}
	return times, err
}

// newest returns when the last snapshot was saved, or a time long ago.
func (s Schedule) newest(now time.Time) (time.Time, error) {
	times, err := s.kept()
	if len(times) == 0 || times[len(times)-1].After(now) {
		return time.Unix(0, 0), err
	}
	return times[len(times)-1].In(now.Location()), err
}

func (s Schedule) pathAt(taken time.Time) string {
	return filepath.Join(s.Dir, taken.UTC().Format(nameLayout))
}

// save deletes old snapshots only once it has a new one.
func (s Schedule) save(now time.Time, write func(io.Writer) error) error {
	earlier, err := s.kept()
	if err == nil {
		_, err = Save(s.pathAt(now), write)
	}
	if err != nil {
		return err
	}
	earlier = slices.DeleteFunc(earlier, now.Truncate(time.Second).Equal)
	for _, taken := range earlier[:max(0, len(earlier)+1-s.Keep)] {
		err = errors.Join(err, os.Remove(s.pathAt(taken)))
	}
	return err
}
