package rehearse

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"
)

func TestExamples(t *testing.T) {
	want := map[string][]string{
		"upgrade-blocked": {"broken: node/* was still not drained after *", "why: DisruptionBudget", "held: statefulset/db had 3 of 3 *"},
		"upgrade":         {"passed true", "* The upgrade has finished", "statefulset/db: least 2, end 3 of 3"},
		"zone-loss":       {"broken: deployment/web had 3 of 6 available at 1m, *", "why: NodeNotReady", "1m50s * turn NotReady", "deployment/web: least 3, end 6 of 6"},
		// A third of 300 a second, for the 50 s until the nodes are noticed and the one until the proxies hear.
		"zone-loss-spread": {"passed true", "held: service/web lost 5,100 of 180,000 *", "deployment/web: least 4, end 6 of 6"},
		"spike":            {"broken: service/shop lost *, all beyond what the Pods could serve", "* node/sim-3 joins", "* to 15 replicas", "deployment/shop: least 3, end 3 of 3"},
		"preemption":       {"held: pod/checkout-* was Pending for 22s", "30s 4 Pods of deployment/reports are preempted", "why: InsufficientResources"},
		"bad-release":      {"broken: deployment/web rolled out in 4m*", "why: Crash", "deployment/web: least 5, end 6 of 6", "held: service/web served all of 168,000 requests"},
		"prestop-race":     {"broken: service/web lost *, all sent to Pods that had stopped"},
		"prestop-sleep":    {"passed true"},
		"gpu-queue":        {"broken: pod/finetune-* was Pending for *", "why: InsufficientResources", "* 1 Pod of job/finetune succeeds"},
		"memory-pressure":  {"1m 1 Pod of deployment/cache is evicted by its node", "why: NodePressure", "deployment/web: least 6, end 6 of 6", "deployment/cache: least 0, end 1 of 1"},
	}
	paths := must(filepath.Glob("../../examples/rehearsals/*.yaml"))
	if len(paths) != len(want) {
		t.Errorf("there are %d examples, and %d are checked", len(paths), len(want))
	}
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var outputs [2]bytes.Buffer
			for i := range outputs {
				r := must(playFile(t, path, Options{Seed: 1}))
				if err := r.WriteJSON(&outputs[i]); err != nil {
					t.Fatal(err)
				}
				says(t, r, want[name]...)
			}
			if !bytes.Equal(outputs[0].Bytes(), outputs[1].Bytes()) {
				t.Errorf("one seed gave two reports:\n%s\n%s", &outputs[0], &outputs[1])
			}
		})
	}
}
