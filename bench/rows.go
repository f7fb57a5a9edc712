//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// A trial is what is done with one fresh cluster. It yields the figures of some rows.
type trial struct {
	needsRealNode bool
	run           func(context.Context, *cluster) error
}

var (
	startTrial    = &trial{needsRealNode: true, run: measureStart}
	embeddedTrial = &trial{run: measureEmbedded}
	idleTrial     = &trial{run: measureIdle}
	podTrial      = &trial{needsRealNode: true, run: measurePods}
	serviceTrial  = &trial{needsRealNode: true, run: measureServices}
	apiTrial      = &trial{run: measureAPI}
	scaleTrial    = &trial{run: measureScale}

	allTrials = []*trial{startTrial, embeddedTrial, idleTrial, podTrial, serviceTrial, apiTrial, scaleTrial}
)

// A row is one line of the table.
type row struct {
	name, title string
	trial       *trial
	unit        string
	// target is how many times better than its peer Proa is to be.
	target float64
}

// perSecond is the one unit of which more is better.
const perSecond = "/s"

var allRows = []row{
	{"start", "Cold start to a Ready real node", startTrial, " ms", 25},
	{"proatest", "proatest.New, against the API server's start", embeddedTrial, " ms", 100},
	{"idle-memory", "Idle memory", idleTrial, " MiB", 10},
	{"idle-cpu", "Idle CPU, of one core", idleTrial, "%", 25},
	{"pod", "Pod created to Ready, image present", podTrial, " ms", 10},
	{"burst", "50 Pods at once", podTrial, " ms", 6},
	{"pod-memory", "Memory per sleeping Pod", podTrial, " MiB", 10},
	{"endpoint", "Endpoint change to first packet, 10 Services", serviceTrial, " ms", 1},
	{"endpoint-many", "The same with 5,000 Services", serviceTrial, " ms", 10},
	{"create", "Create 1 KiB ConfigMaps, 64 at once", apiTrial, perSecond, 5},
	{"get", "Get, 64 at once", apiTrial, perSecond, 4},
	{"apply", "Server-side apply, 64 at once", apiTrial, perSecond, 4},
	{"list", "Server CPU per listed item", apiTrial, " µs", 5},
	{"watch", "Server CPU per event to 100 watchers", apiTrial, " µs", 5},
	{"scale", "100 Deployments to 10,000 Pods bound on 1,000 nodes", scaleTrial, perSecond, 40},
	{"scale-memory", "Memory after that", scaleTrial, " MiB", 6},
}

// pickRows returns the rows that a list with commas names, in the table's order, or all of
// them if it names none.
func pickRows(list string) ([]row, error) {
	names := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for _, name := range names {
		if known := namesOf(allRows); !slices.Contains(known, name) {
			return nil, fmt.Errorf("no row is called %q: choose from %s", name, strings.Join(known, ", "))
		}
	}
	return slices.DeleteFunc(slices.Clone(allRows), func(r row) bool { return len(names) > 0 && !slices.Contains(names, r.name) }), nil
}

func rowsOf(t *trial, rows []row) []row {
	return slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return r.trial != t })
}

func namesOf(rows []row) []string {
	names := make([]string, len(rows))
	for i, r := range rows {
		names[i] = r.name
	}
	return names
}
