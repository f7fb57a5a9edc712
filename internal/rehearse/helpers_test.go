package rehearse

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/proa-project/proa/internal/rehearse/origin"
	"github.com/proa-project/proa/internal/rehearse/report"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// files are by their names, and r.yaml is the rehearsal.
type files map[string]string

func (f files) play(t testing.TB, options Options) (*report.Report, error) {
	dir := t.TempDir()
	for name, text := range f {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal("cannot write", path)
		}
	}
	return playFile(t, filepath.Join(dir, "r.yaml"), options)
}

func playFile(t testing.TB, path string, options Options) (*report.Report, error) {
	s, err := scenario.Read(path)
	if err != nil {
		return nil, err
	}
	options.Manifests = func(path scenario.Path) ([]origin.Document, error) {
		return origin.Manifests(path.Resolved(), func(dir string) ([]byte, error) { return os.ReadFile(filepath.Join(dir, "rendered")) })
	}
	return Run(t.Context(), s, options)
}

// deployment takes more fields for its Pod and for its container.
func deployment(name string, replicas int, pod, container string) string {
	return fmt.Sprintf(`---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: "%[1]s:1", %[4]s}], %[3]s}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: %[1]s}, spec: {selector: {app: %[1]s}, ports: [{port: 80}]}}
`, name, replicas, pod, container)
}

const probe = "readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}, "

// digest spells a report as lines for says to look through.
func digest(r *report.Report) (lines []string) {
	for _, e := range r.Expectations {
		lines = append(lines, map[bool]string{true: "held: ", false: "broken: "}[e.Passed]+e.Measured)
		for _, b := range e.Breaches {
			if b.Why != nil && len(b.Why.Problems) > 0 {
				lines = append(lines, fmt.Sprint("why: ", b.Why.Problems[0].Cause))
			}
		}
	}
	for _, m := range r.Timeline {
		lines = append(lines, fmt.Sprint(m.At, " ", m.Text))
	}
	for _, w := range r.Workloads {
		least, _ := w.Available.Range()
		lines = append(lines, fmt.Sprintf("%s: least %v, end %v of %v", w.Object, least, w.Available.Last(), w.Wanted.Last()))
	}
	return slices.Concat(lines, r.NotSimulated, r.Notes, []string{fmt.Sprintf("created %d, deleted %d", r.Pods.Created, r.Pods.Deleted), fmt.Sprint("passed ", r.Passed)})
}

// says wants a line for each pattern, in which a star stands for any text.
func says(t *testing.T, r *report.Report, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !slices.ContainsFunc(digest(r), func(line string) bool { return matches(line, pattern) }) {
			t.Errorf("no line is %q in:\n%s", pattern, strings.Join(digest(r), "\n"))
		}
	}
}

func matches(text, pattern string) bool {
	return regexp.MustCompile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(text)
}
