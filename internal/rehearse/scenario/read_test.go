package scenario

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

const start = "start: {nodes: [{count: 1}]}\n"

func TestMistakesNameTheLineAndTheNearestChoice(t *testing.T) {
	for text, want := range map[string]string{
		"":                       "r.yaml is empty",
		"- a":                    "r.yaml:1: the file needs fields",
		"name: a":                "r.yaml:1: the file needs start",
		"start: {}":              "r.yaml:1: start needs nodes, a snapshot or cluster: true",
		"apiVersion: v1":         "r.yaml:1: this is a manifest",
		"start:\n\tnodes: []":    "r.yaml:2: found character",
		"start: {cluster: sure}": `r.yaml:1: cluster: "sure" is neither true nor false`,

		"start:\n  cluster: true\n  snapshot: a":                "r.yaml:3: start from the cluster or from a snapshot",
		"start:\n  nodes:\n  - {count: 3, max: 2}":              "r.yaml:3: max is 2",
		"start:\n  nodes:\n  - {count: 1.5}":                    `r.yaml:3: count: "1.5" is not a whole number`,
		"start:\n  nodes:\n  - {count: 1, memory: 4GB}":         `r.yaml:3: memory: "4GB" is not a quantity`,
		"start:\n  nodes:\n  - {count: 1, zones: a}":            "r.yaml:3: zones needs a list",
		"start:\n  nodes:\n  - {count: 1, taints: ['a:Nosch']}": `"Nosch" is no effect: did you mean NoSchedule`,

		start + "timelime: []":               `r.yaml:2: the file has no field "timelime": did you mean timeline?`,
		start + "name: a\nname: b":           "r.yaml:3: name is on line 2 already",
		start + "---\nkind: Pod":             "r.yaml:2: a second document",
		start + "duration: 5 minutes":        `r.yaml:2: duration: "5 minutes" is not a duration: did you mean 5m?`,
		start + "duration: 30":               "did you mean 30s or 30m?",
		start + "duration: 2d":               "did you mean 48h?",
		start + "duration: soon":             "write as in 90s",
		start + "duration: -1s":              "is not from 0s to 168h",
		start + "duration:":                  "r.yaml:2: duration needs one value",
		start + "timing: &a {<<: *a}":        "more than 200000 values",
		start + strings.Repeat("#\n", 1<<19): "at most 1 MiB",

		start + "timeline:\n- at: 1s":                                                                    "r.yaml:3: an item of timeline needs one of apply, setImage",
		start + "timeline:\n- drain: all\n  lose: all":                                                   "r.yaml:4: an item of timeline has both drain and lose",
		start + "timeline:\n- drain: all\n  for: 1m":                                                     "r.yaml:4: for goes with lose or memoryPressure, not with drain",
		start + "timeline:\n- scale: deploy/web":                                                         "r.yaml:3: scale needs replicas",
		start + "timeline:\n- {scale: deploymnet/web}":                                                   `r.yaml:3: scale: it does not take the kind "deploymnet": did you mean deployment?`,
		start + "timeline:\n- drain: a":                                                                  `cannot read "a": write node/NAME, or a selector such as zone=b, or all`,
		start + "timeline:\n- {apply: a, release: crash}":                                                "did you mean crashes?",
		start + "timeline:\n- {demand: svc/a, curve: '1,000'}":                                           "write numbers without commas",
		start + "timeline:\n- {demand: svc/a, curve: '5, 1m=x'}":                                         "requests a second, as in 200 or 5k",
		start + "duration: 1m\ntimeline:\n- {at: 2m, drain: all}":                                        "r.yaml:4: the step is at 2m, but the rehearsal ends at 1m",
		start + "expect:\n- {pending: all, atMost: 30}":                                                  "r.yaml:3: atMost: \"30\" is not a duration: did you mean 30s or 30m?",
		start + "expect:\n- {available: all, atLeast: 1m}":                                               "is not a number of Pods",
		start + "expect:\n- {available: all, atLeast: 120%}":                                             "is not a percentage from 0% to 100%",
		start + "expect:\n- {drain: all, atMost: 1m}":                                                    "r.yaml:3: the timeline has no drain or upgrade",
		start + "timeline: [{demand: svc/web, curve: 1}]\nexpect:\n- {lostRequests: svc/wep, atMost: 0}": "r.yaml:4: the timeline has no demand on svc/wep: did you mean svc/web?",
	} {
		if _, err := Parse("r.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.200s\ngot  %v\nwant %s", text, err, want)
		}
	}
}

func TestAFileAsPeopleSaveIt(t *testing.T) {
	const clean = "namespace: shop\nstart:\n  nodes:\n    - &a {count: 2, cpu: 4}\n    - {<<: *a, count: 3}\ntimeline:\n  - {at: 90s, scale: deploy/web, replicas: 0}\n  - lose: zone=b\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{clean, strings.ReplaceAll(clean, "\n", "\r\n"), "\ufeff" + clean, "# a\n---\n---\n" + clean + "---\n# b\n", wide} {
		s, err := Parse("dir/r.yaml", []byte(text))
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		group, step := s.Start.Nodes[1], s.Timeline[1]
		if got := fmt.Sprint(s.Name, " ", group.Count, group.CPU, step.At, step.Scale.Ref, len(s.Expect)); got != "r 3 4 1m30s shop/deployment/web 3" {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestDurationsAreSpeltShortly(t *testing.T) {
	for _, want := range []string{"0s", "300ms", "1.5s", "10s", "1m", "10m", "1m10s", "1h", "1h20m", "1h0m5s"} {
		if d, _ := time.ParseDuration(want); Duration(d).String() != want {
			t.Errorf("got %v, want %s", Duration(d), want)
		}
	}
}

func TestShortcuts(t *testing.T) {
	for line, want := range map[string]string{
		"drain node/a": "node/a", "drain a": "node/a", "lose zone=b": "zone=b", "upgrade": "all",
		"drian a": "did you mean drain?", "drain": "write it as: drain node/NAME", "apply a.yaml": "write it as: apply -f PATH", "lose pod/a": `the kind "pod"`,
	} {
		s, err := Shortcut(strings.Fields(line), nil, "")
		got := fmt.Sprint(err)
		if err == nil {
			got = s.Targets()[0].String()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}
