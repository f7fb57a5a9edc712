package endpoint

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// metrics answers /metrics/resource and /metrics/cadvisor.
func (h *Handler) metrics(w http.ResponseWriter, r *http.Request, pods []*corev1.Pod) {
	var fill func(page, *reading)
	switch strings.Trim(r.URL.Path, "/") {
	case "metrics/resource":
		fill = resourceMetrics
	case "metrics/cadvisor":
		fill = cadvisorMetrics
	default:
		http.NotFound(w, r)
		return
	}
	read, err := h.read(r.Context(), pods, false)
	if err != nil {
		refuse(w, err)
		return
	}
	p := page{}
	fill(p, read)
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	for _, name := range slices.Sorted(maps.Keys(p)) {
		_, _ = io.WriteString(w, p[name].String()) // a client that has gone cannot be told
	}
}

// page holds the text of each metric, in Prometheus's format, by its name.
type page map[string]*strings.Builder

// series returns a function that adds samples with the given labels, which are names and values in
// turn. A zero time is left out. A metric is a counter if its name ends in _total.
func (p page) series(at time.Time, labels ...string) func(name, help string, value float64) {
	var pairs []string
	for pair := range slices.Chunk(labels, 2) {
		pairs = append(pairs, pair[0]+`="`+labelEscapes.Replace(pair[1])+`"`)
	}
	slices.Sort(pairs)
	var selector, stamp string
	if len(pairs) > 0 {
		selector = "{" + strings.Join(pairs, ",") + "}"
	}
	if !at.IsZero() {
		stamp = " " + strconv.FormatInt(at.UnixMilli(), 10)
	}
	return func(name, help string, value float64) {
		if p[name] == nil {
			kind := "gauge"
			if strings.HasSuffix(name, "_total") {
				kind = "counter"
			}
			p[name] = &strings.Builder{}
			fmt.Fprintf(p[name], "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
		}
		fmt.Fprintf(p[name], "%s%s %s%s\n", name, selector, strconv.FormatFloat(value, 'f', -1, 64), stamp)
	}
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func unixSeconds(t time.Time) float64 { return float64(t.UnixMicro()) / 1e6 }

func (r *reading) scrapeError() float64 {
	if r.missed != nil {
		return 1
	}
	return 0
}
