package vertical

import (
	"math"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/vpa"
)

func TestThePastFadesAndSurvivesSaving(t *testing.T) {
	h, pod, now := newHistory(), &corev1.Pod{}, time.Unix(2e9, 0)
	use := func(days int, millicores, mebibytes int64) {
		for range days * 24 * 60 {
			now = now.Add(time.Minute)
			h.observe(pod, vpa.Policy{}, corev1.ResourceList{"cpu": vpa.Quantity("cpu", millicores), "memory": vpa.Quantity("memory", mebibytes<<20)}, now)
		}
		h = loadHistory(h.save(now), now)
	}
	expect := func(when string, millicores, mebibytes float64) {
		target := h.recommend("app", vpa.Policy{}, 1).Target
		cpu, memory := float64(vpa.Amount(target, "cpu")), float64(vpa.Amount(target, "memory")>>20)
		if math.Abs(cpu/margin/millicores-1.05) > 0.05 || math.Abs(memory/margin/mebibytes-1.05) > 0.05 {
			t.Errorf("%s: %vm and %v MiB", when, cpu, memory)
		}
	}
	use(30, 2000, 4000)
	expect("after a busy month", 2000, 4000)
	use(2, 500, 1000)
	expect("two quiet days later", 2000, 4000)
	use(4, 500, 1000)
	expect("after six", 500, 1000)
	h.killed(pod, vpa.Policy{}, 2000<<20, now.Add(time.Second))
	expect("after a kill", 500, 2400)
}

func TestAKillAloneIsRememberedAndSaysNothingOfCPU(t *testing.T) {
	h, now := newHistory(), time.Unix(2e9, 0)
	h.killed(&corev1.Pod{}, vpa.Policy{}, 1<<30, now)
	clear(h.pods)
	if target := h.recommend("app", vpa.Policy{}, 1).Target; len(target) != 1 || h.stale(vpa.Policy{}, now.Add(day)) {
		t.Errorf("it is forgotten, or recommends %v", target)
	}
}
