package loop_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/client/local"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

var (
	start = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	quiet = slog.New(slog.DiscardHandler)
)

func connect(t *testing.T, l *loop.Loop) client.Client {
	a, err := api.Open(t.Context(), api.Config{Backend: store.Memory(), Now: l.Now, Random: l, ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Close)
	return local.New(a, auth.Server, "test")
}

type rig struct {
	*loop.Virtual
	t      *testing.T
	client client.Client
}

func newRig(t *testing.T, seed uint64) rig {
	v := loop.NewVirtual(seed, start, quiet)
	return rig{v, t, connect(t, v.Loop)}
}

// decideOnce runs a component with one key, which is added once.
func (r rig) decideOnce(decide func(env *loop.Env) loop.Plan) {
	r.Run("test", r.client, func(env *loop.Env) {
		loop.NewQueue(env, func(string) loop.Plan { return decide(env) }).Add("key")
	})
}

func (r rig) advance(d time.Duration) {
	r.t.Helper()
	if err := r.Advance(d); err != nil {
		r.t.Fatal(err)
	}
}

func configMap(namespace string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, GenerateName: "m-"}}
}

func TestFailuresBackOffAndWakeUpsAreExact(t *testing.T) {
	r := newRig(t, 1)
	var times []time.Duration
	r.decideOnce(func(env *loop.Env) loop.Plan {
		switch times = append(times, env.Now().Sub(start)); len(times) {
		case 1, 2, 3, 5:
			return loop.Do(loop.Effect(func(context.Context) error { return errors.New("no") }))
		case 4:
			return loop.Plan{WakeAt: start.Add(time.Hour)}
		}
		return loop.Plan{}
	})
	r.advance(24 * time.Hour)
	const ms = time.Millisecond
	if diff := cmp.Diff([]time.Duration{0, 5 * ms, 15 * ms, 35 * ms, time.Hour, time.Hour + 5*ms}, times); diff != "" {
		t.Error(diff)
	}
}

func TestTheFirstConflictsAreRetriedAtOnce(t *testing.T) {
	r := newRig(t, 1)
	var times []time.Duration
	r.decideOnce(func(env *loop.Env) loop.Plan {
		times = append(times, env.Now().Sub(start))
		return loop.Do(loop.Effect(func(context.Context) error {
			return apierrors.NewConflict(corev1.Resource("pods"), "p", errors.New("stale"))
		}))
	})
	const ms = time.Millisecond
	r.advance(20 * ms)
	if diff := cmp.Diff([]time.Duration{0, 0, 0, 0, 5 * ms, 15 * ms}, times); diff != "" {
		t.Error(diff)
	}
}

func TestAFailureSkipsLaterStagesAndRemainingCreates(t *testing.T) {
	r := newRig(t, 1)
	var outcomes []string
	step := func(namespace string) loop.Step {
		return loop.Write(client.Create(configMap(namespace))).Done(func(result client.Result) {
			outcomes = append(outcomes, map[bool]string{true: "ok", false: "refused"}[result.Err == nil])
			if errors.Is(result.Err, loop.ErrSkipped) {
				outcomes[len(outcomes)-1] = "skipped"
			}
		})
	}
	r.decideOnce(func(*loop.Env) loop.Plan {
		return loop.Do(step("absent").Optional()).
			Then(step("default"), step("absent"), step("default"), step("default"), step("default")).
			Then(step("default"))
	})
	r.advance(0)
	if got, want := strings.Join(outcomes, " "), "refused ok refused ok skipped skipped skipped"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// keepTen would overshoot if it ever decided on a view that lacked one of its own writes.
func keepTen(seen func(int)) loop.Component {
	return func(env *loop.Env) {
		queue := loop.NewQueue(env, func(struct{}) loop.Plan {
			have := len(client.List[*corev1.ConfigMap](env, object.Query{}))
			seen(have)
			return loop.Do(slices.Repeat([]loop.Step{loop.Write(client.Create(configMap("default")))}, max(0, 10-have))...)
		})
		loop.Watch(env, client.Scope{}, func(_, _ *corev1.ConfigMap) { queue.Add(struct{}{}) })
		queue.Add(struct{}{})
	}
}

func TestAComponentReadsItsOwnWritesUnderFaults(t *testing.T) {
	histories := map[string]bool{}
	for seed := range uint64(50) {
		run := func() string {
			r := newRig(t, seed)
			r.SetFaults(loop.Faults{Fail: 0.2, Ambiguous: 0.3, Delay: 0.3, Restart: 0.2})
			var counts []int
			r.Run("test", r.client, keepTen(func(have int) { counts = append(counts, have) }))
			r.advance(time.Hour)
			if slices.Max(counts) != 10 {
				t.Fatalf("seed %d: counts went %v", seed, counts)
			}
			return fmt.Sprint(counts, client.List[*corev1.ConfigMap](r.client, object.Query{}))
		}
		history := run()
		if histories[history] = true; run() != history {
			t.Fatalf("seed %d gave two histories", seed)
		}
	}
	if len(histories) != 50 {
		t.Errorf("50 seeds gave %d histories", len(histories))
	}
}

// doubtful holds its writes back until a barrier, and cannot say whether they happened.
type doubtful struct {
	client.Client
	held []client.Write
}

func (d *doubtful) Write(_ context.Context, writes ...client.Write) []client.Result {
	d.held = append(d.held, writes...)
	return slices.Repeat([]client.Result{{Err: errors.New("no answer")}}, len(writes))
}

func (d *doubtful) Barrier(ctx context.Context) error {
	d.Client.Write(ctx, d.held...)
	d.held = nil
	return nil
}

func TestARestartSettlesTheWritesThatWereInDoubt(t *testing.T) {
	r := newRig(t, 1)
	r.SetFaults(loop.Faults{Restart: 0.5})
	c := &doubtful{Client: r.client}
	r.Run("test", c, keepTen(func(int) {
		if len(c.held) > 0 {
			t.Fatal("it decided with a write in doubt")
		}
	}))
	r.advance(time.Hour)
	if have := len(client.List[*corev1.ConfigMap](r.client, object.Query{})); have != 10 {
		t.Errorf("there are %d", have)
	}
}

func TestAGuestLeavesByItself(t *testing.T) {
	r := newRig(t, 1)
	ticks, leaving, staying := map[*loop.Loop]int{}, r.Guest(quiet), r.Guest(quiet)
	for _, guest := range []*loop.Loop{leaving, staying} {
		guest.Run("test", r.client, func(env *loop.Env) {
			loop.NewQueue(env, func(string) loop.Plan {
				ticks[guest]++
				return loop.Plan{WakeAt: env.Now().Add(time.Minute)}
			}).Add("key")
		})
	}
	leaving.AfterFunc(time.Hour, func() { t.Error("a timer outlived its loop") })
	r.AfterFunc(90*time.Second, leaving.Close)
	r.advance(time.Hour)
	if ticks[leaving] != 2 || ticks[staying] != 61 {
		t.Errorf("they woke %d and %d times", ticks[leaving], ticks[staying])
	}
}

func TestTheSameComponentRunsOnTheRealClock(t *testing.T) {
	l := loop.NewReal(quiet)
	counts := make(chan int, 1000)
	l.Run("test", connect(t, l), keepTen(func(have int) { counts <- have }))
	for have := range counts {
		if have >= 10 {
			break
		}
	}
	l.Restart("test")
	if have := <-counts; have != 10 {
		t.Errorf("there are %d", have)
	}
}

func TestARestartDropsTimers(t *testing.T) {
	r := newRig(t, 1)
	var times []time.Duration
	r.decideOnce(func(env *loop.Env) loop.Plan {
		times = append(times, env.Now().Sub(start))
		return loop.Plan{WakeAt: env.Now().Add(time.Minute)}
	})
	r.advance(30 * time.Second)
	r.Restart("test")
	r.advance(time.Minute)
	if diff := cmp.Diff([]time.Duration{0, 30 * time.Second, 90 * time.Second}, times); diff != "" {
		t.Error(diff)
	}
}

func TestEventsAreCountedCombinedAndLimited(t *testing.T) {
	r := newRig(t, 1)
	about := func(name string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	}
	r.decideOnce(func(env *loop.Env) loop.Plan {
		for i := range 100 {
			env.Record(loop.Normal(about("flood"), "Made", "number %d", i))
		}
		for range 3 {
			env.Record(loop.Warning(about("repeat"), "Failed", "again"))
		}
		return loop.Plan{}
	})
	r.advance(0)
	var got []string
	for _, event := range client.List[*corev1.Event](r.client, object.Query{}) {
		got = append(got, fmt.Sprintf("%s x%d", event.Message, event.Count))
	}
	if want := []string{"number 8 x1", "(combined from similar events): number 24 x16", "again x3"}; len(got) != 11 || !slices.Equal(got[8:], want) {
		t.Errorf("got %q, want 11 that end in %q", got, want)
	}
}

func TestTheEventsOfAnObjectAreForgottenWhenItGoes(t *testing.T) {
	r := newRig(t, 1)
	var say func(*corev1.ConfigMap)
	r.Run("test", r.client, func(env *loop.Env) {
		say = func(about *corev1.ConfigMap) { env.Post(func() { env.Record(loop.Normal(about, "Seen", "it")) }) }
		loop.Watch(env, client.Scope{}, func(_, _ *corev1.ConfigMap) {})
	})
	made := r.client.Write(t.Context(), client.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "a"}}))[0].Object.(*corev1.ConfigMap)
	r.advance(0)
	say(made)
	r.client.Write(t.Context(), client.Delete(made))
	r.advance(0)
	say(made)
	r.advance(0)
	if events := client.List[*corev1.Event](r.client, object.Query{}); len(events) != 2 {
		t.Errorf("the second was counted with the first: %v", events)
	}
}

func TestTheEventsOfOneObjectCanBeForgotten(t *testing.T) {
	r := newRig(t, 1)
	r.decideOnce(func(env *loop.Env) loop.Plan {
		for range 2 {
			for _, uid := range []types.UID{"gone", "kept"} {
				env.Record(loop.Normal(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: string(uid), UID: uid}}, "Seen", "%s", uid))
			}
			env.ForgetEvents("gone")
		}
		return loop.Plan{}
	})
	r.advance(0)
	var got []string
	for _, event := range client.List[*corev1.Event](r.client, object.Query{}) {
		got = append(got, fmt.Sprintf("%s x%d", event.Message, event.Count))
	}
	if want := []string{"gone x1", "gone x1", "kept x2"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
