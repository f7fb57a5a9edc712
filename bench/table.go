//go:build linux

package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// samples holds one subject's measurements by the name of their row.
type samples map[string][]float64

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// number keeps three significant digits, and all of those before the point.
func number(value float64) string {
	decimals := 0
	if value != 0 {
		decimals = max(0, 2-int(math.Floor(math.Log10(math.Abs(value)))))
	}
	return strconv.FormatFloat(value, 'f', decimals, 64)
}

func (r row) figure(values []float64) string {
	if len(values) == 0 {
		return "failed"
	}
	return number(median(values)) + r.unit
}

// judge says how many times better Proa's median is than the peer's, and whether that is enough.
func (r row) judge(proa, peer []float64) (ratio, verdict string) {
	if len(proa) == 0 || len(peer) == 0 {
		return "", ""
	}
	over, under := median(peer), median(proa)
	if r.unit == perSecond {
		over, under = under, over
	}
	switch {
	case over <= 0 || under <= 0: // a growth in memory can be lost in the noise
		return "", "unclear"
	case over/under >= r.target:
		return number(over/under) + "×", "met"
	}
	return number(over/under) + "×", "missed"
}

// table lays out Proa's results, and the peer's if they follow, as Markdown.
func table(rows []row, results []samples) string {
	compared := len(results) > 1
	lines := [][]string{{"Work", "Proa"}}
	if compared {
		lines[0] = append(lines[0], "Peer", "Better by", "Target", "Result")
	}
	for _, r := range rows {
		proa := results[0][r.name]
		cells := []string{r.title, r.figure(proa)}
		if compared {
			peer := results[1][r.name]
			ratio, verdict := r.judge(proa, peer)
			cells = append(cells, r.figure(peer), ratio, fmt.Sprint(r.target, "×"), verdict)
		}
		lines = append(lines, cells)
	}
	widths, rule := make([]int, len(lines[0])), make([]string, len(lines[0]))
	for column := range widths {
		for _, cells := range lines {
			widths[column] = max(widths[column], utf8.RuneCountInString(cells[column]))
		}
		rule[column] = strings.Repeat("-", widths[column])
	}
	var text strings.Builder
	for _, cells := range slices.Insert(lines, 1, rule) {
		for column, cell := range cells {
			fmt.Fprintf(&text, "| %-*s ", widths[column], cell)
		}
		text.WriteString("|\n")
	}
	return text.String()
}
