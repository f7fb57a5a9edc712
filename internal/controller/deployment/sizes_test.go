package deployment

import (
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func TestLimits(t *testing.T) {
	for _, c := range []struct {
		replicas           int32
		surge, unavailable string
		most, least        int
	}{
		{10, "25%", "25%", 13, 8},
		{4, "25%", "25%", 5, 3},
		{1, "25%", "25%", 2, 1},
		{0, "25%", "25%", 0, 0},
		{3, "0", "10%", 3, 2},
		{2, "1", "5", 3, 0},
	} {
		l := limitsOf(&appsv1.DeploymentSpec{Replicas: &c.replicas, Strategy: appsv1.DeploymentStrategy{
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.Parse(c.surge)), MaxUnavailable: new(intstr.Parse(c.unavailable))},
		}})
		if l.most() != c.most || l.least() != c.least {
			t.Errorf("%+v: got at most %d and at least %d", c, l.most(), l.least())
		}
	}
}

func oldSet(size, available int) set {
	return set{size: size, pods: size, available: available, sizedFor: 10, sizedWithin: 13}
}

func newSet(size, available int) set {
	s := oldSet(size, available)
	s.current = true
	return s
}

func TestMoves(t *testing.T) {
	of := func(replicas int) limits { return limits{replicas: replicas, surge: 3, unavailable: 2} }
	recreating := func(l limits, sets []set) move {
		m, _ := recreate(l, sets)
		return m
	}
	for _, c := range []struct {
		name     string
		step     func(limits, []set) move
		replicas int
		sets     []set
		want     []int
		why      string
	}{
		{"first rollout", roll, 10, []set{newSet(0, 0)}, []int{10}, "maxSurge"},
		{"surge first", roll, 10, []set{oldSet(10, 10), newSet(0, 0)}, []int{10, 3}, "maxSurge"},
		{"then shrink", roll, 10, []set{oldSet(10, 10), newSet(3, 0)}, []int{8, 3}, "maxUnavailable"},
		{"stuck", roll, 10, []set{oldSet(8, 8), newSet(5, 0)}, []int{8, 5}, "waiting for new Pods"},
		{"broken old Pods go first", roll, 10, []set{oldSet(8, 8), oldSet(5, 0), newSet(0, 0)}, []int{8, 0, 0}, "maxUnavailable"},
		{"but not all for a broken template", roll, 10, []set{oldSet(10, 0), newSet(3, 0)}, []int{8, 3}, "maxUnavailable"},
		{"doomed Pods neither serve nor make room", roll, 10, []set{{size: 8, pods: 10, available: 10}, newSet(3, 0)}, []int{8, 3}, "waiting"},
		{"uncounted Pods", roll, 10, []set{{size: 5, stale: true}, newSet(3, 0)}, []int{5, 3}, "count its Pods"},
		{"too many", roll, 10, []set{newSet(12, 12)}, []int{10}, "more than"},
		{"recreate stops all", recreating, 10, []set{oldSet(10, 10), newSet(0, 0)}, []int{0, 0}, "waiting"},
		{"recreate waits", recreating, 10, []set{{terminating: 1}, newSet(0, 0)}, []int{0, 0}, "waiting"},
		{"recreate starts", recreating, 10, []set{{}, newSet(0, 0)}, []int{0, 10}, "no old Pods"},
		{"a pause waits for old Pods to go", scale, 10, []set{{size: 8, pods: 10, sizedFor: 10}, newSet(3, 0)}, []int{8, 3}, "waiting for Pods"},
		{"scale the only active", scale, 15, []set{oldSet(10, 10), newSet(0, 0)}, []int{15, 0}, "one ReplicaSet"},
		{"scale the latest from zero", scale, 2, []set{{}, {}}, []int{0, 2}, "one ReplicaSet"},
		{"scale a finished rollout", scale, 10, []set{oldSet(2, 2), newSet(10, 10)}, []int{0, 10}, "one ReplicaSet"},
		{"up in proportion", scale, 15, []set{oldSet(8, 8), newSet(5, 0)}, []int{11, 7}, "proportion"},
		{"down in proportion", scale, 5, []set{oldSet(8, 8), newSet(5, 0)}, []int{5, 3}, "proportion"},
		{"to zero", scale, 0, []set{oldSet(8, 8), newSet(5, 0)}, []int{0, 0}, "no Pods"},
	} {
		if got := c.step(of(c.replicas), c.sets); !slices.Equal(got.sizes, c.want) || !strings.Contains(got.why, c.why) {
			t.Errorf("%s: got %v because %q, want %v because %q", c.name, got.sizes, got.why, c.want, c.why)
		}
	}
}

func TestRevisionHistoryIsBounded(t *testing.T) {
	rs := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{revisionAnnotation: "1"}}}
	for revision := 2; revision <= 1000; revision++ {
		rs.Annotations = currentAnnotations(rs, &appsv1.Deployment{}, revision)
	}
	if history := rs.Annotations[historyAnnotation]; len(history) > longestHistory || !strings.HasSuffix(history, ",998,999") {
		t.Errorf("got %d characters: %s", len(history), history)
	}
}
