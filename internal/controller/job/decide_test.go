package job

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/kinds/jobspec"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func jobOf(t testing.TB, spec, status string) *batchv1.Job {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "j"}}
	if err := yaml.UnmarshalStrict([]byte("{spec: {"+spec+"}, status: {"+status+"}}"), job); err != nil {
		t.Fatal(err)
	}
	jobspec.Default(&job.Spec)
	return job
}

// podOf reads a name, and then words such as "ready" and "exit=1".
func podOf(text string) *corev1.Pod {
	words := strings.Fields(text)
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: words[0], UID: types.UID(words[0]), Finalizers: withTracking(nil), Annotations: map[string]string{}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning},
	}
	for _, word := range words[1:] {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "index":
			pod.Annotations[batchv1.JobCompletionIndexAnnotation] = value
		case "failures":
			pod.Annotations[batchv1.JobIndexFailureCountAnnotation] = value
		case "released":
			pod.Finalizers = nil
		case "deleted":
			pod.DeletionTimestamp = &metav1.Time{Time: now}
		case "exit":
			code, _ := strconv.Atoi(value)
			if pod.Status.Phase = corev1.PodFailed; code == 0 {
				pod.Status.Phase = corev1.PodSucceeded
			}
			ended := &corev1.ContainerStateTerminated{ExitCode: int32(code), FinishedAt: metav1.NewTime(now)}
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", State: corev1.ContainerState{Terminated: ended}}}
		default:
			pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodConditionType(key), Status: corev1.ConditionTrue})
		}
	}
	return pod
}

func summary(r *review) string {
	var parts []string
	say := func(label string, value any) {
		if text := strings.Trim(fmt.Sprint(value), "[]"); text != "" && (text != "0" || label == "create" || label == "done" || label == "lost") {
			parts = append(parts, label+" "+text)
		}
	}
	names := func(pods []*corev1.Pod) (names []string) {
		for _, pod := range pods {
			names = append(names, pod.Name)
		}
		return names
	}
	say("succeeded", r.status.Succeeded)
	say("failed", r.status.Failed)
	say("succeeding", r.status.UncountedTerminatedPods.Succeeded)
	say("failing", r.status.UncountedTerminatedPods.Failed)
	say("done", r.status.CompletedIndexes)
	say("lost", r.givenUp)
	for _, c := range r.status.Conditions {
		say(string(c.Type), c.Reason)
	}
	say("release", names(r.release))
	say("track", names(r.track))
	say("delete", names(r.remove))
	say("create", strings.ReplaceAll(fmt.Sprint(r.create), "-1", "*"))
	if !r.wakeAt.IsZero() {
		say("wait", r.wakeAt.Sub(now))
	}
	return strings.Join(parts, "; ")
}

func TestDecide(t *testing.T) {
	const (
		indexed  = "completionMode: Indexed, completions: 3, parallelism: 3, "
		perIndex = indexed + "backoffLimitPerIndex: 1, "
		failing  = "conditions: [{type: FailureTarget, status: 'True', reason: R}]"
		rules    = `podFailurePolicy: {rules: [{action: Count, onExitCodes: {operator: In, values: [1]}},
			{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}, {action: FailJob, onExitCodes: {operator: NotIn, values: [2]}}]}`
	)
	for _, c := range []struct{ name, spec, status, pods, want string }{
		{"no more than remain", "completions: 5, parallelism: 4", "succeeded: 3", "", "succeeded 3; create * *"},
		{"listed before it is released", "completions: 2", "", "a exit=0", "succeeding a; release a; create *"},
		{"listed once", "completions: 2", "uncountedTerminatedPods: {succeeded: [a]}", "a exit=0, b", "succeeding a; release a"},
		{"counted once released", "completions: 2", "uncountedTerminatedPods: {succeeded: [a]}", "a exit=0 released, b", "succeeded 1"},
		{"failed for good once listed", "", "uncountedTerminatedPods: {failed: [a]}", "a deleted exit=0", "failing a; release a; create *"},
		{"a queue drains", "parallelism: 3", "succeeded: 1", "b", "succeeded 1"},
		{"a queue ends", "parallelism: 3", "succeeded: 1, failed: 2", "", "succeeded 1; failed 2; SuccessCriteriaMet CompletionsReached; Complete CompletionsReached"},
		{"a deleted Pod has failed", "", "", "a deleted", "failing a; release a; wait 10s"},
		{"or keeps its place", "podReplacementPolicy: Failed", "", "a deleted", ""},
		{"the least advanced is released", "completions: 5, parallelism: 1", "", "a, b Ready", "release a"},
		{"and then deleted", "completions: 5, parallelism: 1", "", "a Ready released, b", "delete a"},
		{"unless it is wanted again", "completions: 5, parallelism: 2", "", "a released, b", "track a"},
		{"the first rule wins", rules, "", "a exit=1 DisruptionTarget", "failing a; release a; wait 10s"},
		{"ignored", rules + ", backoffLimit: 0", "", "a exit=3 DisruptionTarget", "release a; wait 10s"},
		{"no rule", rules, "", "a exit=2", "failing a; release a; wait 10s"},
		{"fatal", rules, "", "a exit=3, b", "failing a b; FailureTarget PodFailurePolicy; release a b"},
		{"not Failed while a Pod runs", "", failing, "a deleted released", "FailureTarget R"},
		{"Failed afterwards", "", failing, "a exit=1 released", "FailureTarget R; Failed R"},
		{"no deadline while suspended", "suspend: true, activeDeadlineSeconds: 1", "startTime: '2020-01-01T00:00:00Z'", "a", "Suspended JobSuspended; release a"},
		{"the first free indexes", "completionMode: Indexed, completions: 9, parallelism: 3", "completedIndexes: '0,2-4'", "a index=5", "succeeded 4; done 0,2-4; create 1 6"},
		{"twins", indexed, "", "a index=0, b index=0 Ready, c, d index=3", "release d c a"},
		{"the first twin to succeed", indexed, "", "a index=0 exit=0, b index=0", "succeeded 1; done 0; release a b"},
		{"an index waits for its Pod to stop", indexed + "podReplacementPolicy: Failed", "", "a index=0 deleted", "create 1 2"},
		{"scaled down", indexed, "succeeded: 4, completedIndexes: '1-4'", "a index=5 exit=1", "succeeded 2; done 1,2; release a; create 0"},
		{"an index backs off alone", perIndex, "", "a index=1 exit=1", "create 0 2; wait 10s"},
		{"and is counted once replaced", perIndex, "completedIndexes: '0,2'", "a index=1 exit=1, b index=1", "succeeded 2; failing a; done 0,2; release a"},
		{"an index fails", perIndex, "", "a index=1 failures=1 exit=1", "failing a; lost 1; release a; create 0 2"},
		{"too many fail", perIndex + "maxFailedIndexes: 0", "", "a index=1 failures=1 exit=1", "failing a; lost 1; FailureTarget MaxFailedIndexesExceeded; release a"},
		{"FailIndex", perIndex + "podFailurePolicy: {rules: [{action: FailIndex, onExitCodes: {operator: In, values: [9]}}]}", "completedIndexes: '0,2'",
			"a index=1 exit=9", "succeeded 2; failing a; done 0,2; lost 1; FailureTarget FailedIndexes; release a"},
		{"a count among some", indexed + "successPolicy: {rules: [{succeededIndexes: '1-2', succeededCount: 1}]}", "completedIndexes: '0'", "", "succeeded 1; done 0; create 1 2"},
		{"a leader succeeds", indexed + "successPolicy: {rules: [{succeededIndexes: '0'}]}", "", "a index=0 exit=0, b index=1",
			"succeeded 1; done 0; SuccessCriteriaMet SuccessPolicy; release a b"},
	} {
		pods := newCensus()
		for text := range strings.SplitSeq(c.pods, ",") {
			if text != "" {
				pods.change(nil, podOf(text))
			}
		}
		if got := summary(decide(jobOf(t, c.spec, c.status), pods, now)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}
}

func TestLongNamesKeepTheirIndex(t *testing.T) {
	job := jobOf(t, "completionMode: Indexed, completions: 100", "")
	job.Name = strings.Repeat("x", 60)
	if got := decide(job, newCensus(), now).newPod(42).GenerateName; got != job.Name[:54]+"-42-" {
		t.Error(got)
	}
}

func TestIndexesAgreeWithAMap(t *testing.T) {
	const limit = 40
	random, model := rand.New(rand.NewPCG(1, 2)), map[int]bool{}
	var set indexes
	for range 2000 {
		if index := random.IntN(limit); random.IntN(2) == 0 {
			set.add(index)
			model[index] = true
		} else {
			set.remove(index)
			delete(model, index)
		}
		var rest indexes
		for index := range outside(limit, set) {
			rest.add(index)
		}
		if got := slices.Collect(outside(limit, rest)); !slices.Equal(got, slices.Sorted(maps.Keys(model))) || set.count() != len(model) ||
			set.shared(rest) != 0 || !slices.Equal(parseIndexes(set.String(), limit), set) {
			t.Fatalf("%v is not %v", set, model)
		}
	}
}

// BenchmarkOneCompletion shows that a decision costs the same however many Pods run.
func BenchmarkOneCompletion(b *testing.B) {
	for _, running := range []int{10, 10_000} {
		b.Run(strconv.Itoa(running), func(b *testing.B) {
			job, pods := jobOf(b, fmt.Sprintf("completionMode: Indexed, completions: 100000, parallelism: %d", running), ""), newCensus()
			for index := range running {
				pods.change(nil, podOf(fmt.Sprintf("p%d index=%d", index, index)))
			}
			before, after := pods.active["p5"], podOf("p5 index=5 exit=0")
			for b.Loop() {
				pods.change(before, after)
				decide(job, pods, now)
				pods.change(after, before)
			}
		})
	}
}
