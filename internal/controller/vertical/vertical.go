// Package vertical is the recommender and the updater of VerticalPodAutoscalers.
package vertical

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/metrics"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/vpa"
	"github.com/proa-project/proa/internal/wire"
)

// period is how often an autoscaler samples, recommends and updates.
const period = time.Minute

var workloads = slices.SortedFunc(maps.Values(vpa.Workloads), func(a, b object.Resource) int { return strings.Compare(a.Resource, b.Resource) })

type controller struct {
	env     *loop.Env
	scale   client.ScaleReader
	source  metrics.Source
	queue   *loop.Queue[object.Key]
	defined func(object.Resource) bool
	inputs  loop.Lazy[object.Key]
	states  map[object.Key]*state
}

// state can be had again from the checkpoints.
type state struct {
	uid        types.UID
	generation int64
	due        time.Time
	histories  map[string]*history
	// next is the step of a round that is under way.
	next func(*vpa.Autoscaler, object.Object) loop.Plan
	// infeasible holds the sizes that could not be given in place.
	infeasible map[types.UID]string
	news       loop.News[string]
	remindedAt time.Time
}

// Component returns the controller.
func Component(scale client.ScaleReader, source metrics.Source) loop.Component {
	return func(env *loop.Env) {
		c := &controller{env: env, scale: scale, source: source, states: map[object.Key]*state{}}
		c.queue = loop.NewQueue(env, c.decide)
		c.inputs = loop.Lazy[object.Key]{Env: env, Queue: c.queue, Resources: append(slices.Clone(workloads), corev1.Resource("pods"), corev1.Resource("limitranges"), vpa.Horizontals)}
		c.defined = loop.WhileDefined(env, []object.Resource{vpa.Autoscalers, vpa.Checkpoints}, func(resource object.Resource, obj object.Object) {
			if resource == vpa.Autoscalers {
				c.queue.Add(object.KeyOf(obj))
			}
		}, func(object.Resource) {})
	}
}

func (c *controller) decide(key object.Key) loop.Plan {
	var stored object.Object
	if c.defined(vpa.Autoscalers) {
		stored = c.env.Get(vpa.Autoscalers, key)
	}
	if stored == nil || stored.GetDeletionTimestamp() != nil {
		delete(c.states, key)
		c.inputs.Release(key)
		return loop.Plan{}
	}
	if !c.inputs.Need(key) {
		return loop.Plan{}
	}
	s, now := c.states[key], c.env.Now()
	if s == nil || s.uid != stored.GetUID() {
		s = &state{uid: stored.GetUID(), histories: c.restore(key), infeasible: map[types.UID]string{}, news: loop.News[string]{}}
		c.states[key] = s
	}
	if s.generation != stored.GetGeneration() {
		s.generation, s.due, s.next = stored.GetGeneration(), now, nil
	}
	step := s.next
	if s.next = nil; step == nil && now.Before(s.due) {
		return loop.Plan{WakeAt: s.due}
	}
	a := wire.As[vpa.Autoscaler](stored)
	switch {
	case a == nil:
		return s.news.Tell("", loop.Warning(stored, "Unreadable", "A field has the wrong type"))
	case step == nil:
		s.due = now.Add(period)
		return c.begin(s, a, stored).WakeBy(s.due)
	default:
		return step(a, stored).WakeBy(s.due)
	}
}

// then has a round go on when the plan at hand is done, whatever becomes of that.
func (c *controller) then(s *state, a *vpa.Autoscaler, step func(*vpa.Autoscaler, object.Object) loop.Plan) {
	s.next = step
	c.queue.Add(object.KeyOf(a))
}

// begin measures. The round then recommends, and then updates by what the status says.
func (c *controller) begin(s *state, a *vpa.Autoscaler, stored object.Object) loop.Plan {
	update := func(a *vpa.Autoscaler, stored object.Object) loop.Plan { return c.update(s, a, stored) }
	if len(a.Spec.Recommenders) > 0 && a.Spec.Recommenders[0].Name != "default" {
		return update(a, stored)
	}
	pods, unsupported := c.podsOf(a)
	var measured []*v1beta1.PodMetrics
	var failure error
	c.then(s, a, func(a *vpa.Autoscaler, stored object.Object) loop.Plan {
		s.learn(a, pods, measured, c.env.Now())
		c.then(s, a, update)
		return loop.Do(append(c.save(s, a), c.report(s, a, stored, len(pods), unsupported, failure)...)...)
	})
	return loop.Do(loop.Effect(func(ctx context.Context) error {
		if len(pods) > 0 {
			measured, failure = c.source.Pods(ctx, a.Namespace, commonLabels(pods), pods, period+metrics.UsualWindow)
		}
		return nil
	}))
}

func commonLabels(pods []*corev1.Pod) labels.Selector {
	common := maps.Clone(pods[0].Labels)
	for _, pod := range pods {
		maps.DeleteFunc(common, func(key, value string) bool { return pod.Labels[key] != value })
	}
	return labels.SelectorFromValidatedSet(common)
}

// podsOf follows ownership down from the target.
func (c *controller) podsOf(a *vpa.Autoscaler) (pods []*corev1.Pod, err error) {
	ref := a.Spec.TargetRef
	key := object.Key{Namespace: a.Namespace, Name: ref.Name}
	// As upstream does, it knows a built-in workload by its kind alone.
	for known := range vpa.Workloads {
		if known.Kind == ref.Kind && !strings.Contains(ref.APIVersion, ".") {
			ref.APIVersion = known.WithVersion("v1").GroupVersion().String()
		}
	}
	kind, err := client.KindNamed(c.env, ref.APIVersion, ref.Kind)
	if err != nil {
		return nil, fmt.Errorf("cannot read targetRef: %w", err)
	}
	var target object.Object
	if slices.Contains(workloads, kind.Resource()) {
		if target = c.env.Get(kind.Resource(), key); target == nil {
			return nil, fmt.Errorf("cannot read targetRef: %s %s does not exist", ref.Kind, key)
		}
		if parent := metav1.GetControllerOfNoCopy(target); parent != nil && !vpa.Workloads[vpa.KindOf(parent.APIVersion, parent.Kind)].Empty() {
			return nil, fmt.Errorf("the target is controlled by %s %s: point targetRef at that", parent.Kind, parent.Name)
		}
	} else if target, err = c.scale(kind, key); err != nil {
		return nil, fmt.Errorf("cannot read the scale of targetRef: %w", err)
	}
	owners := []object.Object{target}
	for range vpa.Depth {
		var below []object.Object
		for _, owner := range owners {
			for _, resource := range append(slices.Clip(workloads), corev1.Resource("pods")) {
				for _, obj := range c.env.List(resource, client.Owned(owner)) {
					if pod, is := obj.(*corev1.Pod); is && metav1.IsControlledBy(obj, owner) {
						pods = append(pods, pod)
					} else if metav1.IsControlledBy(obj, owner) {
						below = append(below, obj)
					}
				}
			}
		}
		owners = below
	}
	return pods, nil
}

func (s *state) learn(a *vpa.Autoscaler, pods []*corev1.Pod, measured []*v1beta1.PodMetrics, now time.Time) {
	of := func(container string) *history {
		if s.histories[container] == nil {
			s.histories[container] = newHistory()
		}
		return s.histories[container]
	}
	byName, present := map[string]*v1beta1.PodMetrics{}, map[types.UID]bool{}
	for _, each := range measured {
		byName[each.Name] = each
	}
	for _, pod := range pods {
		present[pod.UID] = true
		used := cmp.Or(byName[pod.Name], &v1beta1.PodMetrics{})
		for _, container := range pod.Spec.Containers {
			policy := a.PolicyFor(container.Name)
			for _, part := range used.Containers {
				if part.Name == container.Name && podstate.Active(pod) {
					of(container.Name).observe(pod, policy, part.Usage, used.Timestamp.Time)
				}
			}
			if kill := lastKill(pod, container.Name); kill != nil {
				of(container.Name).killed(pod, policy, vpa.Amount(container.Resources.Requests, corev1.ResourceMemory), kill.FinishedAt.Time)
			}
		}
	}
	for name, h := range s.histories {
		if maps.DeleteFunc(h.pods, func(uid types.UID, _ *watch) bool { return !present[uid] }); len(pods) > 0 && h.stale(a.PolicyFor(name), now) {
			delete(s.histories, name)
		}
	}
}

// lastKill returns a container's latest end, if that was for want of memory.
func lastKill(pod *corev1.Pod, container string) *corev1.ContainerStateTerminated {
	for _, status := range pod.Status.ContainerStatuses {
		if end := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); status.Name == container && end != nil && end.Reason == "OOMKilled" {
			return end
		}
	}
	return nil
}

func (c *controller) warnOfConflicts(s *state, a *vpa.Autoscaler, stored object.Object) (events []loop.Step) {
	for _, horizontal := range client.List[*v2.HorizontalPodAutoscaler](c.env, object.Query{Namespace: a.Namespace}) {
		if conflict := vpa.Conflict(a, horizontal); conflict != "" {
			for _, obj := range []object.Object{stored, horizontal} {
				events = append(events, s.remind("conflict", loop.Warning(obj, "ConflictingAutoscalers", "%s", conflict), c.env.Now())...)
			}
		}
	}
	return events
}

// remind tells of a state that lasts, often enough that its event does not expire.
func (s *state) remind(topic string, event loop.Event, now time.Time) []loop.Step {
	const every = 30 * time.Minute
	if now.Sub(s.remindedAt) >= every {
		s.news, s.remindedAt = loop.News[string]{}, now
	}
	if s.news.Is(topic+string(event.Object.GetUID()), event) {
		return []loop.Step{loop.Record(event)}
	}
	return nil
}
