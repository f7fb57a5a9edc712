package rehearse

import (
	"slices"
	"time"

	"github.com/proa-project/proa/internal/explain"
	"github.com/proa-project/proa/internal/rehearse/report"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

const (
	// mostExplained bounds the breaches of one expectation that `why` is asked about.
	mostExplained = 5
	// firstRecheck is the wait before `why` is asked again, unless something happens. The cluster learns of some trouble late.
	firstRecheck, longestRecheck = 10 * time.Second, 5 * time.Minute
)

// judge holds a run to one expectation.
type judge struct {
	*run
	scenario.Expectation
	text string
	// read passes each of the expectation's objects to see.
	read func(last bool)
	// idle is what is measured if there never is any.
	idle string

	worst    finding
	breaches []*breach
	byObject map[scenario.Ref]*breach
}

// reading is the state of one object, as an expectation sees it.
type reading struct {
	object scenario.Ref
	// badness orders the readings of one expectation.
	badness  float64
	describe func() string
	// restates has it take the place of a reading that was as bad.
	restates bool
	// brokenAt is zero unless it is out of bounds. ongoing says that what made it so still lasts.
	brokenAt time.Time
	ongoing  bool
	// suspects returns whom `why` is asked about, until it finds a problem with one.
	suspects func() []scenario.Ref
}

type finding struct {
	badness float64
	summary string
}

func (f *finding) worsen(r reading) {
	if f.summary == "" || r.badness > f.badness || r.badness == f.badness && r.restates {
		*f = finding{r.badness, r.describe()}
	}
}

type breach struct {
	finding
	object scenario.Ref
	at     time.Time
	// suspects is set from when it is seen to last until the end of that measure.
	suspects func() []scenario.Ref

	why          *explain.Report
	whyAt, askAt time.Time
	wait         time.Duration
	// news is how long the journal was at the last asking.
	news int
}

func (j *judge) see(r reading) {
	if j.worst.worsen(r); r.brokenAt.IsZero() {
		return
	}
	b := j.byObject[r.object]
	if b == nil {
		b = &breach{object: r.object, at: r.brokenAt, wait: firstRecheck}
		j.byObject[r.object], j.breaches = b, append(j.breaches, b)
	}
	if b.worsen(r); b.suspects == nil && (r.ongoing || b.why == nil) {
		b.suspects = r.suspects
	}
}

func (j *judge) update(last bool) error {
	j.read(last)
	for _, b := range j.breaches[:min(len(j.breaches), mostExplained)] {
		suspects := b.suspects
		if b.suspects = nil; suspects == nil || b.why != nil && len(b.why.Problems) > 0 || !last && b.news == len(j.journal.entries) && !j.reached(b.askAt) {
			continue
		}
		b.news = len(j.journal.entries)
		why, err := j.why(suspects())
		if err != nil {
			return err
		}
		if b.why == nil || why != nil && len(why.Problems) > 0 {
			b.why, b.whyAt = why, j.clock.Now()
		}
		b.askAt, b.wait = j.clock.Now().Add(b.wait), min(b.wait*3/2, longestRecheck).Truncate(time.Second)
		j.reached(b.askAt)
	}
	return nil
}

// acquit takes back a breach that has turned out to be none.
func (j *judge) acquit(object scenario.Ref) {
	j.breaches = slices.DeleteFunc(j.breaches, func(b *breach) bool { return b.object == object })
	delete(j.byObject, object)
}

func (j *judge) verdict() report.Expectation {
	verdict := report.Expectation{Text: j.text, Passed: len(j.breaches) == 0, Measured: j.worst.summary}
	if verdict.Measured == "" {
		verdict.Measured = j.idle
	}
	for _, b := range j.breaches {
		told := report.Breach{Object: b.object.String(), At: j.since(b.at), Summary: b.summary}
		if b.why != nil {
			told.Why = &report.Why{At: j.since(b.whyAt), Report: b.why}
		}
		verdict.Breaches = append(verdict.Breaches, told)
	}
	if !verdict.Passed {
		j.journal.add(verdict.Breaches[0].At, report.Broken, j.text)
	}
	return verdict
}
