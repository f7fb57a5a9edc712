package vpa

import (
	"math/rand/v2"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/object"
)

func TestASizeIsAllowedAndFinal(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	list := func(amount int64) corev1.ResourceList { return corev1.ResourceList{"cpu": Quantity("cpu", amount)} }
	for range 20000 {
		least, ratio := 1+random.Int64N(50), 1+random.Int64N(8)
		request := least + random.Int64N(500)
		limit := request + random.Int64N(request*(ratio-1)+1)
		most, target := limit+random.Int64N(2000), 1+random.Int64N(3000)
		ranges := []object.Object{&corev1.LimitRange{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
			{Type: corev1.LimitTypeContainer, Min: list(least), Max: list(most), MaxLimitRequestRatio: list(1000 * ratio)},
		}}}}
		policy := Policy{ControlledValues: []string{"", "RequestsOnly"}[random.IntN(2)]}
		once := policy.size(corev1.ResourceRequirements{Requests: list(request), Limits: list(limit)}, "cpu", target, ranges)
		twice, r, l := policy.size(once, "cpu", target, ranges), Amount(once.Requests, "cpu"), Amount(once.Limits, "cpu")
		if r < least || r > l || l > most || l > r*ratio || Amount(twice.Requests, "cpu") != r || Amount(twice.Limits, "cpu") != l {
			t.Fatalf("%d/%d toward %d, within %d to %d and %d times, became %d/%d and then %v", request, limit, target, least, most, ratio, r, l, twice)
		}
	}
}
