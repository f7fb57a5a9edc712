package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/store"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func sample(to io.Writer) error {
	return Write(to, Manifest{Revision: 7, Taken: epoch}, func(yield func(store.Entry, error) bool) {
		for _, name := range []string{"a", "system:é \x00" + strings.Repeat("long", 60)} {
			yield(store.Entry{Key: "/registry/roles/" + name, Value: []byte(name)}, nil)
		}
	})
}

func TestASnapshotIsWholeOrRefused(t *testing.T) {
	var whole bytes.Buffer
	if err := sample(&whole); err != nil {
		t.Fatal(err)
	}
	content := func(data []byte) (string, error) {
		var all []store.Entry
		manifest, err := read("file", bytes.NewReader(data), func(entry store.Entry) error {
			all = append(all, entry)
			return nil
		})
		return fmt.Sprintf("%v %+v", manifest, all), err
	}
	want, err := content(whole.Bytes())
	if err != nil || !strings.Contains(want, "/registry/roles/system:é \x00longlong") {
		t.Fatal(want, err)
	}
	for at := range whole.Len() {
		if _, err := content(whole.Bytes()[:at]); err == nil {
			t.Errorf("its first %d bytes passed", at)
		}
		for bit := range 8 {
			damaged := bytes.Clone(whole.Bytes())
			damaged[at] ^= 1 << bit
			if got, err := content(damaged); err == nil && got != want {
				t.Errorf("a flip at byte %d gave %s", at, got)
			}
		}
	}
}

func TestTheScheduleKeepsTheNewest(t *testing.T) {
	schedule, clock := Schedule{When: "@every 1h", Dir: t.TempDir(), Keep: 2}, loop.NewVirtual(1, epoch, slog.New(slog.DiscardHandler))
	defer clock.Close()
	var failure error
	clock.Run("snapshots", nil, schedule.Component(func(_ context.Context, to io.Writer) error { return errors.Join(sample(to), failure) }, func() {}))
	expect := func(d time.Duration, want string) {
		t.Helper()
		err := clock.Advance(d)
		names, _ := filepath.Glob(filepath.Join(schedule.Dir, "*"))
		if got := strings.NewReplacer(schedule.Dir+"/", "", "proa-20300101T", "", "00Z.tar.gz", "").Replace(strings.Join(names, " ")); err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	if err := os.WriteFile(filepath.Join(schedule.Dir, "mine.tar.gz"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	expect(59*time.Minute, "mine.tar.gz 0000")
	expect(2*time.Hour+30*time.Minute, "mine.tar.gz 0200 0300")
	clock.Restart("snapshots")
	expect(31*time.Minute, "mine.tar.gz 0300 0400")
	failure = errors.New("the disk is full")
	expect(3*time.Hour, "mine.tar.gz 0300 0400")
	clock.Stop("snapshots")
	failure = nil
	clock.Resume("snapshots")
	expect(0, "mine.tar.gz 0400 0700")
}

func TestABadScheduleIsNamed(t *testing.T) {
	for when, want := range map[string]string{"daily": "expected exactly 5 fields", "0 0 30 2 *": "never comes", "TZ=UTC": "no times", "@every -1h": "at least 1s", "CRON_TZ=UTC 0 1 * * *": "<nil>"} {
		if err := (Schedule{When: when, Keep: 1}).Check(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", when, err)
		}
	}
}
