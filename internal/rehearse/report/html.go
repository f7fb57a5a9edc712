package report

import (
	_ "embed" // for the style sheet
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
)

//go:embed report.css
var styleSheet string

// How much of each list a page gets.
const pageMoments, pageBreaches, pagePlots = 400, 20, 8

// page escapes every argument that is not a number, so no text of a cluster's can be markup.
type page struct{ strings.Builder }

func (p *page) add(format string, args ...any) {
	for i, arg := range args {
		switch arg.(type) {
		case int, float64:
		default:
			var escaped strings.Builder
			_ = xml.EscapeText(&escaped, fmt.Append(nil, arg)) // a Builder takes all
			args[i] = escaped.String()
		}
	}
	_, _ = fmt.Fprintf(p, format, args...) // a Builder takes all
}

func class(passed bool) string { return map[bool]string{true: "passed", false: "failed"}[passed] }

// WriteHTML writes one page that has no script and loads nothing.
func (r *Report) WriteHTML(to io.Writer) error {
	p := &page{}
	p.add(`<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">`+
		`<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'"><title>%s</title>`, r.Name)
	p.WriteString("<style>" + styleSheet + "</style>\n")
	p.add(`<header><div><h1>%s</h1><p>Rehearsed for %s. %s created, %d deleted.</p></div><strong class="%s">%s</strong></header>`+"\n<main>",
		r.Name, r.setting(), plural(float64(r.Pods.Created), "Pod"), r.Pods.Deleted, class(r.Passed), r.verdict())
	p.add(`<section class="plots">`)
	for _, each := range r.plots() {
		p.plot(each, r)
	}
	p.add(`</section><div class="key"><span class="step">a step</span><span class="broken">an expectation breaks</span></div>`)
	if n := len(r.touched()) - pagePlots; n > 0 {
		p.add(`<p class="aside">%s more changed. The JSON has them all.</p>`, plural(float64(n), "workload"))
	}
	p.add(`<div class="columns"><section><h2>Expectations</h2>`)
	for _, e := range r.Expectations {
		p.expectation(e)
	}
	p.list("Not simulated", r.NotSimulated)
	p.list("Notes", r.Notes)
	p.add(`</section><section><h2>Timeline</h2><ol class="card timeline">`)
	for _, m := range r.abridged(pageMoments) {
		p.add(`<li class="%s"><time>%s</time><span>%s</span></li>`+"\n", m.Kind, m.At, m.Text)
	}
	p.add("</ol></section></div></main></html>\n")
	_, err := io.WriteString(to, p.String())
	return err
}

func (p *page) list(title string, lines []string) {
	if len(lines) == 0 {
		return
	}
	p.add(`<h2>%s</h2><ul class="card">`, title)
	for _, text := range lines {
		p.add("<li>%s</li>\n", text)
	}
	p.add(`</ul>`)
}

func (p *page) expectation(e Expectation) {
	if p.add(`<article class="card %s"><h3>%s</h3>`, class(e.Passed), e.Text); e.Passed {
		p.add(`<p>%s</p>`, e.Measured)
	}
	for i, b := range e.Breaches[:min(len(e.Breaches), pageBreaches)] {
		p.add(`<p>%s</p>`, b.Summary)
		if first, rest, _ := strings.Cut(b.explanation(false), "\n"); rest != "" {
			p.add(`<details %s><summary>%s</summary><pre>%s</pre></details>`, map[bool]string{true: "open"}[i == 0], first, rest)
		} else if first != "" {
			p.add(`<p class="aside">%s</p>`, first)
		}
	}
	if n := len(e.Breaches) - pageBreaches; n > 0 {
		p.add(`<p class="aside">The JSON has %d more.</p>`, n)
	}
	p.add("</article>\n")
}

func (r *Report) plots() (all []plot) {
	for _, s := range r.Services {
		lines := []line{{"demand", "first", s.Demand}, {"capacity", "second", s.Capacity}, {"lost", "bad filled", s.Losing}}
		all = append(all, plot{s.Object, "requests a second", slices.DeleteFunc(lines, func(l line) bool { return l.series == nil })})
	}
	workloads := r.touched()
	if len(workloads) == 0 {
		workloads = r.Workloads
	}
	for _, w := range workloads[:min(len(workloads), pagePlots)] {
		all = append(all, plot{w.Object, "replicas", []line{{"available", "first filled", w.Available}, {"wanted", "guide", w.Wanted}}})
	}
	return append(all,
		plot{"Pending", "Pods", []line{{"Pending", "warm filled", r.Pods.Pending}}},
		plot{"Nodes", "", []line{{"schedulable", "second filled", r.Nodes.Schedulable}, {"ready", "first", r.Nodes.Ready}, {"all", "guide", r.Nodes.Total}}})
}

// horizon is where the plots end: a little after the last change, so that a short drama is not squeezed by a long calm.
func (r *Report) horizon() float64 {
	last := 0.0
	for _, each := range r.plots() {
		for _, l := range each.lines {
			last = max(last, l.series[len(l.series)-1][0])
		}
	}
	for _, m := range r.Timeline {
		last = max(last, float64(m.At))
	}
	return max(min(max(last*1.25, 60), float64(r.Duration)), 1)
}
