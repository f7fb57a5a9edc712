package report

import (
	"fmt"
	"io"
	"strings"
)

// How much of each list a terminal gets.
const shownMoments, shownRows, shownBreaches = 32, 8, 2

// The styles of a terminal.
const plain, bold, faint, red, green = "", "1", "2", "1;31", "32"

type terminal struct {
	strings.Builder
	colour bool
}

func (t *terminal) line(style, format string, args ...any) {
	text := strings.TrimRight(harmless(fmt.Sprintf(format, args...)), " ")
	if t.colour && style != plain {
		text = "\x1b[" + style + "m" + text + "\x1b[0m"
	}
	t.WriteString(text + "\n")
}

func (t *terminal) heading(text string) {
	t.WriteString("\n")
	t.line(bold, "%s", text)
}

func (t *terminal) more(indent string, n int) {
	if n > 0 {
		t.line(faint, "%sand %d more, which -o json has", indent, n)
	}
}

// WriteText writes the summary for a terminal.
func (r *Report) WriteText(to io.Writer, colour bool) error {
	t := &terminal{colour: colour}
	t.line(bold, "%s", r.Name)
	t.line(faint, "%s", r.setting())
	if len(r.Timeline) > 0 {
		t.heading("Timeline")
	}
	for _, m := range r.abridged(shownMoments) {
		mark := map[MomentKind][2]string{Step: {bold, "▶ "}, Cluster: {plain, "  "}, Broken: {red, "✗ Broken: "}}[m.Kind]
		t.line(mark[0], "  %8v  %s%s", m.At, mark[1], m.Text)
	}
	t.workloads(r)
	for _, list := range []struct {
		title string
		lines []string
	}{{"Not simulated", r.NotSimulated}, {"Notes", r.Notes}} {
		if len(list.lines) > 0 {
			t.heading(list.title)
		}
		for _, text := range list.lines[:min(len(list.lines), shownRows)] {
			t.line(plain, "  %s", text)
		}
		t.more("  ", len(list.lines)-shownRows)
	}
	t.heading("Expectations")
	for _, e := range r.Expectations {
		t.expectation(e)
	}
	t.WriteString("\n")
	t.line(map[bool]string{true: green, false: red}[r.Passed], "%s.", r.verdict())
	_, err := io.WriteString(to, t.String())
	return err
}

func (t *terminal) workloads(r *Report) {
	touched := r.touched()
	t.heading(fmt.Sprintf("%s created, %d deleted", plural(float64(r.Pods.Created), "Pod"), r.Pods.Deleted))
	shown, width := touched[:min(len(touched), shownRows)], len("AVAILABLE")
	for _, w := range shown {
		width = max(width, len(w.Object))
	}
	if len(shown) > 0 {
		t.line(faint, "  %-*s  %5s  %5s  %9s", width, "AVAILABLE", "START", "LEAST", "END")
	}
	for _, w := range shown {
		least, _ := w.Available.Range()
		t.line(plain, "  %-*s  %5.0f  %5.0f  %9s", width, w.Object, w.Available[0][1], least, fmt.Sprintf("%.0f of %.0f", w.Available.Last(), w.Wanted.Last()))
	}
	t.more("  ", len(touched)-len(shown))
}

func (t *terminal) expectation(e Expectation) {
	if e.Passed {
		t.line(green, "  ✓ %s", e.Text)
		t.line(faint, "      %s", e.Measured)
		return
	}
	t.line(red, "  ✗ %s", e.Text)
	for i, b := range e.Breaches[:min(len(e.Breaches), shownRows)] {
		if t.line(plain, "      %s", b.Summary); i >= shownBreaches {
			continue
		}
		for line := range strings.Lines(b.explanation(t.colour)) {
			t.WriteString(strings.TrimRight("      "+line, " \n") + "\n")
		}
	}
	t.more("      ", len(e.Breaches)-shownRows)
}
