package disruption

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

func readyPod(uid string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{UID: types.UID(uid)},
		Status:     corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
}

// Each budget has the five healthy Pods a to e.
func TestStatusOf(t *testing.T) {
	now := time.Date(2030, 1, 1, 0, 2, 0, 0, time.UTC)
	for _, c := range []struct {
		spec, disrupted, replaced string
		scale                     int
		want                      string
	}{
		{"minAvailable: 2", "", "", 9, "5 of 5, needs 2, allows 3 []"},
		{"minAvailable: 50%", "", "", 7, "5 of 7, needs 4, allows 1 []"},
		{"maxUnavailable: 1", "", "", 7, "5 of 7, needs 6, allows 0 []"},
		{"maxUnavailable: 10%", "", "", 5, "5 of 5, needs 4, allows 1 []"},
		{"maxUnavailable: 9", "", "", 5, "5 of 5, needs 0, allows 5 []"},
		{"maxUnavailable: 1", "", "", 0, "5 of 0, needs 0, allows 0 []"},
		{"", "", "", 5, "5 of 0, needs 0, allows 0 []"},
		{"minAvailable: 2", "a: '2030-01-01T00:00:01Z', gone: '2030-01-01T00:01:00Z'", "", 0, "4 of 5, needs 2, allows 2 []"},
		{"minAvailable: 2", "a: '2030-01-01T00:00:00Z'", "", 0, "5 of 5, needs 2, allows 3 [a]"},
		{"minAvailable: 2", "a: '2030-01-01T00:02:00Z'", "a", 0, "5 of 5, needs 2, allows 3 []"},
	} {
		budget := &policyv1.PodDisruptionBudget{}
		if err := yaml.UnmarshalStrict(fmt.Appendf(nil, "{spec: {selector: {}, %s}, status: {disruptedPods: {%s}}}", c.spec, c.disrupted), budget); err != nil {
			t.Fatal(err)
		}
		pods := newTally(budget)
		for _, name := range []string{"a", "b", "c", "d", "e"} {
			pods.update(budget, name, readyPod(name))
		}
		if c.replaced != "" {
			pods.update(budget, c.replaced, readyPod("another"))
		}
		s, stayed, _ := statusOf(budget, pods, c.scale, now)
		if got := fmt.Sprintf("%d of %d, needs %d, allows %d %v", s.CurrentHealthy, s.ExpectedPods, s.DesiredHealthy, s.DisruptionsAllowed, stayed); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
