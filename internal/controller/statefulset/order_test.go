package statefulset

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/controller/workload"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// rosterOf reads one word for each ordinal from 0: "-" for no Pod, or else a revision, old
// or new, and perhaps one of ":unready", ":fresh", ":failed" and ":leaving".
func rosterOf(replicas int32, pods string, changes ...func(*appsv1.StatefulSetSpec)) *roster {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db", UID: "set"}, Spec: appsv1.StatefulSetSpec{
		Replicas: &replicas, MinReadySeconds: 10, UpdateStrategy: appsv1.StatefulSetUpdateStrategy{Type: appsv1.RollingUpdateStatefulSetStrategyType},
	}}
	for _, change := range changes {
		change(&set.Spec)
	}
	r := &roster{set: set, pods: map[int]*corev1.Pod{}, current: "old", update: "new", now: now}
	for ordinal, word := range strings.Fields(pods) {
		revision, state, _ := strings.Cut(word, ":")
		if revision == "-" {
			continue
		}
		pod := newPod(set, ordinal, &set.Spec.Template, revision)
		pod.UID = types.UID(pod.Name)
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{
			{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-time.Hour))},
		}}
		switch state {
		case "unready":
			pod.Status.Conditions = nil
		case "fresh":
			pod.Status.Conditions[0].LastTransitionTime.Time = now
		case "failed":
			pod.Status = corev1.PodStatus{Phase: corev1.PodFailed}
		case "leaving":
			pod.DeletionTimestamp = new(metav1.NewTime(now))
		}
		r.pods[ordinal] = pod
	}
	return r
}

func parallel(s *appsv1.StatefulSetSpec) { s.PodManagementPolicy = appsv1.ParallelPodManagement }

func onDelete(s *appsv1.StatefulSetSpec) {
	s.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
}

func fromOne(s *appsv1.StatefulSetSpec) { s.Ordinals = &appsv1.StatefulSetOrdinals{Start: 1} }

func partition(at int32) func(*appsv1.StatefulSetSpec) {
	return func(s *appsv1.StatefulSetSpec) {
		s.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &at}
	}
}

func TestNext(t *testing.T) {
	for _, c := range []struct {
		name           string
		roster         *roster
		create, remove []int
	}{
		{"fills the lowest gap", rosterOf(3, "new - -"), []int{1}, nil},
		{"waits for minReadySeconds", rosterOf(3, "new:fresh"), nil, nil},
		{"waits for a Pod to be gone", rosterOf(2, "new:leaving"), nil, nil},
		{"replaces a failed Pod", rosterOf(2, "new:failed new"), nil, []int{0}},
		{"but in order", rosterOf(2, "new:unready new:failed"), nil, nil},
		{"shrinks from the top", rosterOf(1, "new new new"), nil, []int{2}},
		{"only while the rest serve", rosterOf(1, "new:unready new"), nil, nil},
		{"removes one broken surplus Pod", rosterOf(1, "new new new:unready"), nil, []int{2}},
		{"but not one of two", rosterOf(1, "new new:unready new:unready"), nil, nil},
		{"shrinks before it updates", rosterOf(1, "old old:leaving"), nil, nil},
		{"grows into a new range first", rosterOf(2, "new new", fromOne), []int{2}, nil},
		{"then leaves the old", rosterOf(2, "new new new", fromOne), nil, []int{0}},
		{"updates from the top", rosterOf(3, "old old new"), nil, []int{1}},
		{"stops at the partition", rosterOf(3, "old old new", partition(2)), nil, nil},
		{"which counts from the start", rosterOf(2, "- old new", fromOne, partition(1)), nil, nil},
		{"is stuck on a broken old Pod", rosterOf(2, "new old:unready"), nil, nil},
		{"leaves updates to the user", rosterOf(2, "old old", onDelete), nil, nil},
		{"parallel fills all gaps", rosterOf(4, "- new:unready - new:leaving", parallel), []int{0, 2}, nil},
		{"parallel removes all at once", rosterOf(1, "new:failed new new:unready", parallel), nil, []int{2, 1, 0}},
		{"parallel replaces a broken old Pod", rosterOf(2, "new old:unready", parallel), nil, []int{1}},
		{"parallel updates one at a time", rosterOf(3, "old old new:fresh", parallel), nil, nil},
		{"parallel waits for a gap above", rosterOf(3, "old old -", parallel), []int{2}, nil},
	} {
		if m := c.roster.next(); !slices.Equal(m.create, c.create) || !slices.Equal(m.remove, c.remove) || m.why == "" {
			t.Errorf("%s: got %+v, want to create %v and remove %v", c.name, m, c.create, c.remove)
		}
	}
}

func TestAHugeSetIsTakenInBursts(t *testing.T) {
	if m := rosterOf(math.MaxInt32, "", parallel).next(); len(m.create) != workload.Burst {
		t.Errorf("got %d creates", len(m.create))
	}
}

func TestCount(t *testing.T) {
	for _, c := range []struct {
		roster *roster
		// want is replicas, ready, available, current and updated.
		want         [5]int32
		current      string
		firstUpdated int
	}{
		{rosterOf(4, "old old:unready old:leaving new:fresh"), [5]int32{4, 3, 2, 2, 1}, "old", 2},
		{rosterOf(3, "old old -", partition(1)), [5]int32{2, 2, 2, 2, 0}, "old", 1},
		{rosterOf(2, "new new:fresh", partition(0)), [5]int32{2, 2, 1, 2, 2}, "new", 0},
		{rosterOf(2, "new new", onDelete), [5]int32{2, 2, 2, 0, 2}, "old", 0},
	} {
		s, _ := c.roster.count()
		got := [5]int32{s.Replicas, s.ReadyReplicas, s.AvailableReplicas, s.CurrentReplicas, s.UpdatedReplicas}
		if first := c.roster.firstUpdated(&s); got != c.want || s.CurrentRevision != c.current || first != c.firstUpdated {
			t.Errorf("got %v, %s and %d, want %v, %s and %d", got, s.CurrentRevision, first, c.want, c.current, c.firstUpdated)
		}
	}
}

func TestClaimOwners(t *testing.T) {
	known := map[string]metav1.OwnerReference{
		"set":     {Kind: "StatefulSet", Name: "db", UID: "set"},
		"db-1":    {Kind: "Pod", Name: "db-1", UID: "db-1"},
		"former":  {Kind: "StatefulSet", Name: "db", UID: "former"},
		"friend":  {Kind: "ConfigMap", Name: "friend", UID: "friend"},
		"manager": {Kind: "ConfigMap", Name: "manager", UID: "manager", Controller: new(true)},
	}
	for _, c := range []struct {
		whenDeleted, whenScaled appsv1.PersistentVolumeClaimRetentionPolicyType
		replicas                int32
		before, after           string
	}{
		{"Retain", "Retain", 1, "set friend db-1", "friend"},
		{"Delete", "Retain", 1, "friend", "friend set"},
		{"Retain", "Delete", 2, "db-1", ""},
		{"Retain", "Delete", 1, "", "db-1"},
		{"Delete", "Delete", 1, "set", "db-1"},
		{"Delete", "Delete", 2, "db-1", "set"},
		{"Delete", "Delete", 2, "set friend", "set friend"},
		{"Delete", "Delete", 2, "set manager", "manager"},
		{"Delete", "Delete", 2, "former", "former"},
	} {
		r, claim := rosterOf(c.replicas, "new new"), &corev1.PersistentVolumeClaim{}
		r.set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{WhenDeleted: c.whenDeleted, WhenScaled: c.whenScaled}
		for _, name := range strings.Fields(c.before) {
			claim.OwnerReferences = append(claim.OwnerReferences, known[name])
		}
		refs, overruled := r.owners(claim, 1)
		var got []string
		for _, ref := range refs {
			got = append(got, string(ref.UID))
		}
		if strings.Join(got, " ") != c.after || overruled != (c.after == "manager") {
			t.Errorf("%+v: got %v, overruled %v", c, got, overruled)
		}
	}
}

func TestOnlyOneNameHasAnOrdinal(t *testing.T) {
	for name, want := range map[string]string{"db-1": "db", "a-2-1": "a-2", "db-01": "", "db-": "", "1": "", "db-99999999999999999999": ""} {
		if stem, _ := splitOrdinal(name); stem != want {
			t.Errorf("%s: got the stem %q, want %q", name, stem, want)
		}
	}
}
