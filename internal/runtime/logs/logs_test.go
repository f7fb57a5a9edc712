package logs

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/logs/rotation"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path string, lines ...string) {
	t.Helper()
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("2026-01-02T03:04:05Z stdout F " + line + "\n")
	}
	check(t, os.WriteFile(path, []byte(text.String()), 0o600))
}

func TestFollowingMissesNoFileThatIsKept(t *testing.T) {
	for maxFiles, want := range map[int]string{9: "1\n2\n3\n4\n5\n", 3: "1\n3\n4\n5\n"} {
		path := filepath.Join(t.TempDir(), "0.log")
		write(t, path, "0")
		rotate := func(n int) {
			_, err := rotation.Rotate(path, maxFiles, time.Unix(0, 0))
			check(t, err)
			write(t, path, fmt.Sprint(n))
		}
		rotate(1)
		output, out := io.Pipe()
		ended := make(chan struct{})
		go func() { out.CloseWithError(Copy(t.Context(), path, runtime.LogOptions{Follow: true}, ended, out)) }()
		first := make([]byte, 1) // With half of its line taken, the reader waits.
		_, err := output.Read(first)
		check(t, err)
		for n := 2; n <= 5; n++ {
			rotate(n)
		}
		close(ended)
		rest, err := io.ReadAll(output)
		if got := string(first) + string(rest); got != want || err != nil {
			t.Errorf("with %d files: got %q, %v; want %q", maxFiles, got, err, want)
		}
	}
}

func TestTerminationMessage(t *testing.T) {
	dir := t.TempDir()
	file, log := filepath.Join(dir, "message"), filepath.Join(dir, "0.log")
	const fallback = corev1.TerminationMessageFallbackToLogsOnError
	many, long := strings.Split(strings.Repeat("x,", 99)+"x", ","), []string{strings.Repeat("y", 3000)}
	for _, c := range []struct {
		text   string
		log    []string
		policy corev1.TerminationMessagePolicy
		code   int32
		want   string
	}{
		{"said", many, fallback, 1, "said"},
		{"lost" + strings.Repeat("z", 4096), nil, "", 0, strings.Repeat("z", 4096)},
		{"", many, corev1.TerminationMessageReadFile, 1, ""},
		{"", many, fallback, 0, ""},
		{"", many, fallback, 1, strings.Repeat("x\n", 80)},
		{"", long, fallback, 1, strings.Repeat("y", 2047) + "\n"},
	} {
		check(t, os.WriteFile(file, []byte(c.text), 0o600))
		write(t, log, c.log...)
		if got := TerminationMessage(file, log, c.policy, c.code); got != c.want {
			t.Errorf("%.10q under %q with code %d: got %q", c.text, c.policy, c.code, got)
		}
	}
	check(t, os.Symlink(log, file+".link"))
	if got := TerminationMessage(file+".link", log, "", 1); got != "" {
		t.Errorf("followed a link to %q", got)
	}
}

func TestLongestNamesFit(t *testing.T) {
	pod := Pod{Root: filepath.Join(t.TempDir(), "pods"), Namespace: strings.Repeat("n", 63), Name: strings.Repeat("p", 253), UID: "uid"}
	id := strings.Repeat("0", 64)
	check(t, pod.Prepare("main"))
	check(t, pod.Link("main", 1, id))
	write(t, pod.Path("main", 1), "line")
	_, err := os.Stat(pod.linkPath("main", id))
	check(t, err)
	check(t, pod.Remove("main", 1, id))
	if left, err := os.ReadDir(LinkDir(pod.Root)); len(left) > 0 || err != nil {
		t.Errorf("left %v, %v", left, err)
	}
}
