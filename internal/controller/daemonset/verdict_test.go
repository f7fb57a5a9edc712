package daemonset

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

var now = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

func rolling(maxUnavailable, maxSurge string) *blueprint {
	return newBlueprint(&appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{appsv1.DeprecatedTemplateGeneration: "2"}},
		Spec: appsv1.DaemonSetSpec{MinReadySeconds: 10, UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
			Type:          appsv1.RollingUpdateDaemonSetStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.Parse(maxUnavailable)), MaxSurge: new(intstr.Parse(maxSurge))},
		}},
	}, "new")
}

func nodeWith(effects ...corev1.TaintEffect) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}
	for _, effect := range effects {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: "busy", Effect: effect})
	}
	return node
}

// podsOf reads Pods from the oldest on: a revision, old or new, and perhaps a state. Their
// names are their places.
func podsOf(words string) (pods []*corev1.Pod) {
	for i, word := range strings.Fields(words) {
		hash, state, _ := strings.Cut(word, ":")
		pod := rolling("1", "0").podFor("a")
		pod.Name, pod.Labels, pod.Spec.NodeName = strconv.Itoa(i), map[string]string{hashLabel: hash}, "a"
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-time.Hour))}}
		switch state {
		case "unbound":
			pod.Spec.NodeName, pod.Status.Conditions = "", nil
		case "unready":
			pod.Status.Conditions = nil
		case "fresh":
			pod.Status.Conditions[0].LastTransitionTime.Time = now
		case "Failed", "Succeeded":
			pod.Status = corev1.PodStatus{Phase: corev1.PodPhase(state)}
		case "leaving":
			pod.DeletionTimestamp = new(metav1.NewTime(now))
		}
		pods = append(pods, pod)
	}
	return pods
}

func summary(v verdict) string {
	var words []string
	for word, holds := range map[string]bool{"create": v.create, "outdated": v.outdated != nil, "busy": v.busy > 0, "misscheduled": v.misscheduled > 0} {
		if holds {
			words = append(words, word)
		}
	}
	for _, pod := range v.remove {
		words = append(words, "remove:"+pod.Name)
	}
	if !v.expires.IsZero() {
		words = append(words, v.expires.Sub(now).String())
	}
	slices.Sort(words)
	return strings.Join(words, " ")
}

func TestJudge(t *testing.T) {
	plain, closed, evicting := nodeWith(corev1.TaintEffectPreferNoSchedule), nodeWith(corev1.TaintEffectNoSchedule), nodeWith(corev1.TaintEffectNoExecute)
	for _, c := range []struct {
		node                     *corev1.Node
		pods, inTurn, withASurge string
	}{
		{plain, "", "busy create", "create"},
		{plain, "new", "", ""},
		{plain, "new:fresh", "10s busy", "10s"},
		{plain, "new new", "busy remove:1", "remove:1"},
		{plain, "new:unbound new", "busy remove:0", "remove:0"},
		{plain, "old", "outdated", "outdated"},
		{plain, "old:unready", "busy remove:0", "create"},
		{plain, "old:unready old:unready", "busy remove:1", "busy remove:1"},
		{plain, "old old", "busy remove:1", "busy remove:1"},
		{plain, "old:leaving", "busy", "create"},
		{plain, "old new:fresh", "10s busy remove:1", "10s busy"},
		{plain, "old new", "busy remove:1", "busy remove:0"},
		{plain, "old:unready new:unready", "busy remove:1", "busy remove:0"},
		{plain, "new:Succeeded", "busy remove:0", "remove:0"},
		{plain, "new:Failed", "1m0s busy", "1m0s"},
		{plain, "old new:Failed", "1m0s outdated", "1m0s busy"},
		{closed, "", "", ""},
		{closed, "new", "misscheduled", "misscheduled"},
		{closed, "old", "misscheduled outdated", "misscheduled outdated"},
		{evicting, "new:Failed old:leaving", "misscheduled remove:0", "misscheduled remove:0"},
		{nil, "new new:unbound", "remove:1", "remove:1"},
	} {
		for b, want := range map[*blueprint]string{rolling("1", "0"): c.inTurn, rolling("0", "1"): c.withASurge} {
			if got := summary(b.judge(c.node, podsOf(c.pods), now.Add(time.Minute), now)); got != want {
				t.Errorf("%q, surging %v: got %q, want %q", c.pods, b.surges(), got, want)
			}
		}
	}
}

func TestFit(t *testing.T) {
	node := nodeWith()
	node.Spec.Taints = []corev1.Taint{
		{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}, {Key: corev1.TaintNodeNetworkUnavailable, Effect: corev1.TaintEffectNoSchedule},
	}
	for i, c := range []struct {
		spec corev1.PodSpec
		want fit
	}{
		{corev1.PodSpec{}, mayStay},
		{corev1.PodSpec{HostNetwork: true}, wanted},
		{corev1.PodSpec{HostNetwork: true, NodeName: "b"}, unfit},
		{corev1.PodSpec{HostNetwork: true, NodeSelector: map[string]string{"disk": "fast"}}, unfit},
		{corev1.PodSpec{HostNetwork: true, Affinity: rolling("1", "0").podFor("a").Spec.Affinity}, wanted},
		{corev1.PodSpec{HostNetwork: true, Affinity: rolling("1", "0").podFor("b").Spec.Affinity}, unfit},
	} {
		set := &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: corev1.PodTemplateSpec{Spec: c.spec}}}
		if got := newBlueprint(set, "").fit(node); got != c.want {
			t.Errorf("case %d: got %d, want %d", i, got, c.want)
		}
	}
}

func TestATimeLimitOnAFixedTolerationIsLifted(t *testing.T) {
	set := &appsv1.DaemonSet{}
	set.Spec.Template.Spec.Tolerations = []corev1.Toleration{
		{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(5))},
	}
	if got := newBlueprint(set, "").pod.Spec.Tolerations; len(got) != 6 || got[0].TolerationSeconds != nil {
		t.Errorf("got %v", got)
	}
}

func TestTheLedgerJudgesOnlyWhatChanged(t *testing.T) {
	l, pods, judged := newLedger(rolling("1%", "0")), map[string]string{}, 0
	refresh := func(at time.Time, wantJudged, wantTurns int) {
		t.Helper()
		judged = 0
		l.refresh(at, func(node string) verdict {
			judged++
			return l.judge(nodeWith(), podsOf(pods[node]), time.Time{}, at)
		})
		if judged != wantJudged || len(l.turns()) != wantTurns {
			t.Fatalf("judged %d nodes and gave %d turns, want %d and %d", judged, len(l.turns()), wantJudged, wantTurns)
		}
	}
	for i := range 450 {
		pods[fmt.Sprint(i)] = "old"
		l.changed.Insert(fmt.Sprint(i))
	}
	refresh(now, 450, 5)
	pods["0"] = "new:fresh"
	l.changed.Insert("0")
	refresh(now, 1, 4)
	refresh(now.Add(9*time.Second), 0, 4)
	refresh(now.Add(10*time.Second), 1, 5)
	if want := (tally{desired: 450, scheduled: 450, updated: 1, ready: 450, available: 450}); l.total != want || l.hashes["old"] != 449 {
		t.Errorf("got %+v and %v", l.total, l.hashes)
	}
}

func TestBackOffDoublesToItsLimitAndIsForgotten(t *testing.T) {
	b := backOff{}.after(now)
	for want := time.Second; want < time.Hour; want *= 2 {
		if b.delay != min(want, longestBackOff) {
			t.Fatalf("got %v, want %v", b.delay, min(want, longestBackOff))
		}
		b = b.after(b.until)
	}
	if b = b.after(b.until.Add(time.Hour)); b.delay != time.Second {
		t.Errorf("got %v after a quiet hour", b.delay)
	}
}

func TestAHeartbeatIsNoChange(t *testing.T) {
	node, later := nodeWith(corev1.TaintEffectNoSchedule), nodeWith(corev1.TaintEffectNoSchedule)
	later.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, LastHeartbeatTime: metav1.NewTime(now)}}
	if !suitAlike(node, later) || suitAlike(node, nodeWith(corev1.TaintEffectNoExecute)) {
		t.Error("only labels and taints should tell nodes apart")
	}
}
