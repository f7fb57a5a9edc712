package report

import (
	"fmt"
	"math"
	"strings"
)

// The drawing, and the edges of the area within it that has the lines.
const (
	plotWidth, plotHeight    = 520, 170
	left, right, top, bottom = 44.0, 506.0, 10.0, 146.0
)

type plot struct {
	title, unit string
	lines       []line
}

type line struct {
	name, class string
	series      Series
}

type scale struct{ seconds, most float64 }

func (s scale) x(at float64) float64 { return left + (right-left)*min(at/s.seconds, 1) }

func (s scale) y(value float64) float64 { return bottom - (bottom-top)*value/s.most }

// roundStep returns a whole one of 1, 2 or 5 times a power of ten, of which up to four reach a value.
func roundStep(most float64) float64 {
	for power := 1.0; ; power *= 10 {
		for _, step := range []float64{power, 2 * power, 5 * power} {
			if most <= 4*step {
				return step
			}
		}
	}
}

func timeStep(seconds float64) float64 {
	for _, step := range []float64{1, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 2 * 3600, 6 * 3600, 12 * 3600} {
		if seconds <= 7*step {
			return step
		}
	}
	return 24 * 3600
}

func short(n float64) string {
	switch {
	case n >= 1e6:
		return fmt.Sprint(n/1e6, "M")
	case n >= 1e4:
		return fmt.Sprint(n/1e3, "k")
	}
	return Number(n)
}

func (p *page) plot(each plot, r *Report) {
	s := scale{seconds: r.horizon(), most: 1}
	p.add(`<figure class="card"><figcaption><b>%s</b> <span class="aside">%s</span><span class="legend">`, each.title, each.unit)
	for _, l := range each.lines {
		_, most := l.series.Range()
		if s.most = max(s.most, most); len(each.lines) > 1 {
			p.add(`<span class="%s">%s</span>`, l.class, l.name)
		}
	}
	p.add(`</span></figcaption><svg viewBox="0 0 %d %d" role="img" aria-label="%s over time">`, plotWidth, plotHeight, each.title)
	step := roundStep(s.most)
	s.most = math.Ceil(s.most/step) * step
	for value := 0.0; value <= s.most; value += step {
		p.add(`<path class="grid" d="M%.0f %.1fH%.0f"/><text x="%.0f" y="%.1f" text-anchor="end">%s</text>`, left, s.y(value), right, left-7, s.y(value)+4, short(value))
	}
	for at := 0.0; at <= s.seconds; at += timeStep(s.seconds) {
		p.add(`<text x="%.1f" y="%.0f" text-anchor="middle">%s</text>`, s.x(at), bottom+18, Seconds(at))
	}
	for _, l := range each.lines {
		path := s.path(l.series)
		if strings.Contains(l.class, "filled") {
			p.add(`<path class="area %s" d="%sV%.0fH%.1fZ"/>`, l.class, path, bottom, s.x(l.series[0][0]))
		}
		least, most := l.series.Range()
		p.add(`<path class="line %s" d="%s"><title>%s: from %s to %s</title></path>`, l.class, path, l.name, Number(least), Number(most))
	}
	for _, m := range r.Timeline {
		if m.Kind != Cluster {
			p.add(`<g class="mark %s"><title>%s: %s</title><path d="M%.1f %.0fV%.0f"/><circle cx="%.1f" cy="4" r="3.5"/></g>`,
				m.Kind, m.At, m.Text, s.x(float64(m.At)), top-4, bottom, s.x(float64(m.At)))
		}
	}
	p.add("</svg></figure>\n")
}

// path draws steps. Of the values that fall on one spot it keeps the extremes and the last.
func (s scale) path(series Series) string {
	var d strings.Builder
	spot := func(i int) float64 { return math.Round(s.x(series[i][0])*2) / 2 }
	_, _ = fmt.Fprintf(&d, "M%g %.1f", spot(0), s.y(series[0][1]))
	for from, to := 1, 1; from < len(series); from = to {
		for to < len(series) && spot(to) == spot(from) {
			to++
		}
		if _, _ = fmt.Fprintf(&d, "H%g", spot(from)); to-from > 1 {
			least, most := series[from:to].Range()
			_, _ = fmt.Fprintf(&d, "V%.1fV%.1f", s.y(least), s.y(most))
		}
		_, _ = fmt.Fprintf(&d, "V%.1f", s.y(series[to-1][1]))
	}
	return fmt.Sprintf("%sH%g", d.String(), right)
}
