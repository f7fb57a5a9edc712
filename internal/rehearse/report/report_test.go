package report

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"strings"
	"testing"

	"github.com/proa-project/proa/internal/explain"
)

// reportWith has some text wherever a cluster's can be.
func reportWith(text string) *Report {
	series := Series{{0, 2}, {30, 1}}
	why := &explain.Report{Subject: text, Notes: []string{text}, Problems: []explain.Problem{{Summary: text, Chain: []explain.Link{{Ref: explain.Ref{Name: text}, State: text}}, Evidence: []string{text}}}}
	calm := &explain.Report{Subject: text, Notes: []string{text}}
	return &Report{
		Name: text, Duration: 60, NotSimulated: []string{text}, Notes: []string{text},
		Expectations: []Expectation{
			{Text: text, Passed: true, Measured: text},
			{Text: text, Measured: text, Breaches: []Breach{{Object: text, Summary: text, Why: &Why{Report: why}}, {Object: text, Summary: text, Why: &Why{Report: calm}}}},
		},
		Timeline:  []Moment{{1, Step, text}, {2, Cluster, text}, {3, Broken, text}},
		Nodes:     Nodes{series, series, series},
		Pods:      Pods{Total: series, Pending: series},
		Workloads: []Workload{{Object: text, Wanted: series, Available: series, Pods: series}},
		Services:  []Service{{Object: text, Demand: series, Losing: series}},
	}
}

func TestTextStaysText(t *testing.T) {
	const awkward = "\"><i id='x'>%d&\x1b[2J\nline"
	r := reportWith(awkward)
	var page, terminal, junit bytes.Buffer
	if err := r.WriteHTML(&page); err != nil || strings.Contains(page.String(), "<i ") || !strings.Contains(page.String(), "&#34;&gt;&lt;i id=&#39;x&#39;&gt;%d&amp;") {
		t.Errorf("%v in %s", err, &page)
	}
	for _, outside := range []string{"<script", "src=", "href=", "url(", "%!"} {
		if strings.Contains(page.String(), outside) {
			t.Errorf("the page has %s", outside)
		}
	}
	if err := r.WriteText(&terminal, false); err != nil || strings.Contains(terminal.String(), "\x1b") || strings.Contains(terminal.String(), "\nline") {
		t.Errorf("%v in %q", err, &terminal)
	}
	var read junitSuites
	if err := r.WriteJUnit(&junit); err != nil || xml.Unmarshal(junit.Bytes(), &read) != nil {
		t.Fatalf("%v in %s", err, &junit)
	}
	if s := read.Suite; s.Tests != 2 || s.Failures != 1 || s.Cases[0].Failure != nil || !strings.Contains(s.Cases[1].Failure.Text, "proa why \"><i") {
		t.Errorf("got %s", &junit)
	}
}

func TestASeriesKeepsItsFirstValueAndTheLastOfEachInstant(t *testing.T) {
	var s Series
	for _, point := range [][2]float64{{0, 3}, {0, 1}, {0, 2}, {5, 2}, {6, 0}, {6, 2}, {7, 4}} {
		s.Add(Seconds(point[0]), point[1])
	}
	if got := fmt.Sprint(s); got != "[[0 3] [0 2] [7 4]]" {
		t.Error(got)
	}
}

func TestAPlotKeepsABriefDipInALongSeries(t *testing.T) {
	var s Series
	for i := range 100_000 {
		s.Add(Seconds(i), float64(9+i%2))
	}
	s[50_000][1] = 0
	if path := (scale{seconds: 100_000, most: 10}).path(s); len(path) > 30_000 || !strings.Contains(path, fmt.Sprintf("V%.1f", bottom)) {
		t.Errorf("the path has %d bytes, or lacks the dip", len(path))
	}
}

func TestALongTimelineKeepsItsSteps(t *testing.T) {
	r := &Report{Timeline: make([]Moment, 100)}
	for i := range r.Timeline {
		r.Timeline[i] = Moment{Seconds(i), Cluster, "."}
	}
	r.Timeline[50] = Moment{50, Step, "step"}
	var got string
	for _, m := range r.abridged(4) {
		got += m.Text
	}
	if want := "...… 47 more, which -o json hasstep… 48 more, which -o json has."; got != want {
		t.Errorf("got %s", got)
	}
}

func TestNumbers(t *testing.T) {
	for n, want := range map[float64]string{0: "0", 0.00123: "0.0012", 3.94: "3.9", 999: "999", 1234567: "1,234,567"} {
		if got := Number(n); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
