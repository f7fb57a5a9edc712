package meter

import (
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"testing"
	"time"

	"github.com/proa-project/proa/internal/runtime/cgroup"
)

func TestRateIsSinceTheLastReading(t *testing.T) {
	start := time.Unix(1000, 0)
	var last sample
	for _, step := range []struct {
		at, cpu time.Duration
		want    int64
	}{
		{10 * time.Second, 5 * time.Second, 500},
		{10*time.Second + time.Millisecond, 5*time.Second + time.Millisecond, 500}, // too soon to tell
		{12 * time.Second, 9 * time.Second, 2000},
		{20 * time.Second, 2 * time.Second, 100}, // the counter began again
	} {
		if last = last.next(start, start.Add(step.at), step.cpu); last.millicores != step.want {
			t.Errorf("at %v: got %d, want %d", step.at, last.millicores, step.want)
		}
	}
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestANestedNodeHasTheMemoryOfItsTightestGroup(t *testing.T) {
	mount := t.TempDir()
	for file, content := range map[string]string{
		"outer/memory.max": "5000", "outer/memory.current": "3000", "outer/memory.stat": "anon 1000\ninactive_file 1200\n",
		"outer/inner/memory.max": "9000", "outer/inner/own/memory.max": "max",
	} {
		write(t, filepath.Join(mount, file), content)
	}
	usage, err := new(Meter).Node(cgroup.Group{{Mount: mount, Path: "/outer/inner/own/pods"}}, mount, mount)
	if err != nil || usage.MemoryCapacity != 5000 || usage.WorkingSet != 1800 {
		t.Errorf("got %+v, %v", usage, err)
	}
	if got, want := MemoryCapacity(cgroup.Group{{Mount: mount, Path: "/other"}}), Memory()["MemTotal"]; got != want || want == 0 {
		t.Errorf("without a limit: got %d, want %d", got, want)
	}
}

func TestFilesCountsALinkedFileOnce(t *testing.T) {
	dir := t.TempDir()
	write(t, filepath.Join(dir, "a"), "text")
	if err := os.Link(filepath.Join(dir, "a"), filepath.Join(dir, "b")); err != nil {
		t.Fatal(err)
	}
	if usage, err := Files(t.Context(), dir, filepath.Join(dir, "missing")); err != nil || usage.Inodes != 2 {
		t.Errorf("got %+v, %v", usage, err)
	}
}

func TestCoresHoldEachCPU(t *testing.T) {
	if cores, err := Cores(); err != nil || len(slices.Concat(cores...)) != goruntime.NumCPU() {
		t.Errorf("got %v, %v", cores, err)
	}
}
