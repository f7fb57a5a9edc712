// Package report holds the outcome of a rehearsal, and spells it for people and programs.
package report

import (
	"cmp"
	"encoding/json"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/proa-project/proa/internal/explain"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

// Report is the outcome of one seed. Its JSON is a public format, and holds no wall time.
type Report struct {
	Name   string `json:"name"`
	Passed bool   `json:"passed"`
	Seed   uint64 `json:"seed"`
	// Seeds lists all that were tried, if there were several. Seed is then the worst.
	Seeds        []Trial       `json:"seeds,omitempty"`
	Duration     Seconds       `json:"duration"`
	Expectations []Expectation `json:"expectations"`
	Timeline     []Moment      `json:"timeline"`
	NotSimulated []string      `json:"notSimulated"`
	Notes        []string      `json:"notes"`
	Nodes        Nodes         `json:"nodes"`
	Pods         Pods          `json:"pods"`
	Workloads    []Workload    `json:"workloads"`
	Services     []Service     `json:"services"`
}

// Trial is how one seed fared.
type Trial struct {
	Seed   uint64 `json:"seed"`
	Passed bool   `json:"passed"`
}

// Expectation is the verdict on one, in the order of the file.
type Expectation struct {
	Text   string `json:"text"`
	Passed bool   `json:"passed"`
	// Measured tells of the worst that was seen, within the bound or not.
	Measured string   `json:"measured"`
	Breaches []Breach `json:"breaches,omitempty"`
}

// Breach is one object that broke an expectation.
type Breach struct {
	Object string `json:"object"`
	// At is when it first did, and Summary tells of its worst.
	At      Seconds `json:"at"`
	Summary string  `json:"summary"`
	Why     *Why    `json:"why,omitempty"`
}

// Why is what `proa why` said at the breach, or as soon afterwards as it could see a problem.
type Why struct {
	At Seconds `json:"at"`
	*explain.Report
}

// MomentKind says where a moment comes from.
type MomentKind string

// The kinds of moment.
const (
	Step    MomentKind = "step"
	Cluster MomentKind = "cluster"
	Broken  MomentKind = "broken"
)

// Moment is a line of the timeline.
type Moment struct {
	At   Seconds    `json:"at"`
	Kind MomentKind `json:"kind"`
	Text string     `json:"text"`
}

// Nodes counts as ready only those that have power.
type Nodes struct {
	Total       Series `json:"total"`
	Ready       Series `json:"ready"`
	Schedulable Series `json:"schedulable"`
}

// Pods counts those of the whole cluster.
type Pods struct {
	Created int    `json:"created"`
	Deleted int    `json:"deleted"`
	Total   Series `json:"total"`
	Pending Series `json:"pending"`
}

// Workload is what became of one.
type Workload struct {
	Object    string `json:"object"`
	Wanted    Series `json:"wanted"`
	Available Series `json:"available"`
	// Pods leaves out those that are terminating or finished, and so does Placement, which counts them by node at the end.
	Pods      Series         `json:"pods"`
	Placement map[string]int `json:"placement"`
}

// Service is what became of a demand. Its series are requests a second.
type Service struct {
	Object   string `json:"object"`
	Requests int64  `json:"requests"`
	Lost     Lost   `json:"lost"`
	Demand   Series `json:"demand"`
	Capacity Series `json:"capacity,omitempty"`
	Losing   Series `json:"losing"`
}

// Lost counts requests by how they were lost.
type Lost struct {
	Total       int64 `json:"total"`
	Stopped     int64 `json:"stopped"`
	Starting    int64 `json:"starting"`
	Overloaded  int64 `json:"overloaded"`
	NoEndpoints int64 `json:"noEndpoints"`
}

// Seconds is a time from the start, to the millisecond.
type Seconds float64

// SecondsOf rounds a duration.
func SecondsOf(d time.Duration) Seconds {
	return Seconds(d.Round(time.Millisecond).Milliseconds()) / 1000
}

// Compare is for sorting.
func (s Seconds) Compare(other Seconds) int { return cmp.Compare(s, other) }

func (s Seconds) String() string {
	return scenario.Duration(float64(s) * float64(time.Second)).String()
}

// Series is pairs of a time and the value from then on.
type Series [][2]float64

// Add notes a value if it is a change. Of those of one time it keeps the last, and the very first too.
func (s *Series) Add(at Seconds, value float64) {
	value = math.Round(value*1000) / 1000
	if n := len(*s); n > 1 && (*s)[n-1][0] == float64(at) {
		*s = (*s)[:n-1]
	}
	if n := len(*s); n == 0 || (*s)[n-1][1] != value {
		*s = append(*s, [2]float64{float64(at), value})
	}
}

// Range returns the least and the greatest value.
func (s Series) Range() (least, most float64) {
	for i, point := range s {
		if most = max(most, point[1]); i == 0 || point[1] < least {
			least = point[1]
		}
	}
	return least, most
}

// Last returns the value at the end.
func (s Series) Last() float64 { return s[len(s)-1][1] }

// Number spells one that is not negative for people: with commas if it is large, and with two digits that count if it is small.
func Number(n float64) string {
	if n < 10 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'g', 2, 64), 64) // it is a number
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	text := strconv.FormatFloat(n, 'f', 0, 64)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// WriteJSON writes the report.
func (r *Report) WriteJSON(to io.Writer) error {
	encoder := json.NewEncoder(to)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}
