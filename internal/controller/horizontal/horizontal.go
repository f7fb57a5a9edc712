// Package horizontal is the controller of HorizontalPodAutoscalers. Its conditions and events
// are worded as upstream's, which people search for.
package horizontal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	v2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/metrics"
	"github.com/proa-project/proa/internal/object"
)

const syncPeriod = 15 * time.Second

type autoscaler = v2.HorizontalPodAutoscaler

type controller struct {
	env    *loop.Env
	scale  client.ScaleReader
	source metrics.Source
	queue  *loop.Queue[object.Key]
	pods   loop.Lazy[object.Key]
	states map[object.Key]*state
}

// state is lost in a restart, as upstream's is. A scale-down then waits for a whole window.
type state struct {
	uid  types.UID
	spec string
	memory
	due time.Time
	// readings, once they have come, are for the spec as it was when they were asked for.
	readings []reading
	// unwritten is the outcome of a round, until its status has been sent.
	unwritten *report
	// selector is that of the target, when it was last seen.
	selector labels.Selector
}

// Component returns the controller.
func Component(scale client.ScaleReader, source metrics.Source) loop.Component {
	return func(env *loop.Env) {
		c := &controller{env: env, scale: scale, source: source, states: map[object.Key]*state{}}
		c.queue = loop.NewQueue(env, c.decide)
		c.pods = loop.Lazy[object.Key]{Env: env, Queue: c.queue, Resources: []object.Resource{client.ResourceOf[*corev1.Pod]()}}
		env.SetEventSource(corev1.EventSource{Component: "horizontal-pod-autoscaler"})
		loop.Watch(env, client.Scope{}, func(old, a *autoscaler) {
			if old == nil || a == nil || old.UID != a.UID || old.Spec.String() != a.Spec.String() {
				c.queue.Add(object.KeyOf(loop.Latest(old, a)))
			}
		})
	}
}

func (c *controller) decide(key object.Key) loop.Plan {
	a, now := client.Get[*autoscaler](c.env, key), c.env.Now()
	if a == nil {
		delete(c.states, key)
		c.pods.Release(key)
		return loop.Plan{}
	}
	if !c.pods.Need(key) {
		return loop.Plan{}
	}
	s := c.states[key]
	if s == nil || s.uid != a.UID {
		s = &state{uid: a.UID}
		c.states[key] = s
	}
	if spec := a.Spec.String(); spec != s.spec {
		s.spec, s.due, s.readings = spec, now, nil
	}
	switch r := s.unwritten; {
	case r != nil:
		s.unwritten = nil
		return r.publish(a).WakeBy(s.due)
	case s.readings == nil && now.Before(s.due):
		return loop.Plan{WakeAt: s.due}
	case s.readings == nil:
		s.due = now.Add(syncPeriod)
	}
	return c.round(s, &report{autoscaler: a, status: *a.Status.DeepCopy(), now: now}).WakeBy(s.due)
}

// round is gone through twice if it needs metrics: to ask for them, and to act on them.
func (c *controller) round(s *state, r *report) loop.Plan {
	a, readings := r.autoscaler, s.readings
	s.readings = nil
	kind, err := client.KindNamed(c.env, a.Spec.ScaleTargetRef.APIVersion, a.Spec.ScaleTargetRef.Kind)
	var scale *autoscalingv1.Scale
	if err == nil {
		scale, err = c.scale(kind, object.Key{Namespace: a.Namespace, Name: a.Spec.ScaleTargetRef.Name})
	}
	if err != nil {
		s.selector = nil
		r.fail(v2.AbleToScale, "FailedGetScale", "the HPA controller was unable to get the target's current scale: ", err)
		return r.publish(a)
	}
	r.set(v2.AbleToScale, true, "SucceededGetScale", "the HPA controller was able to get the target's current scale")
	current := scale.Spec.Replicas
	if r.status.CurrentReplicas, r.status.CurrentMetrics = current, nil; len(s.recommendations) == 0 {
		s.recommendations = []count{{r.now, current}}
	}

	desired, why := current, ""
	switch {
	case current == 0:
		r.set(v2.ScalingActive, false, "ScalingDisabled", "scaling is disabled since the replica count of the target is zero")
	case current > a.Spec.MaxReplicas:
		desired, why = a.Spec.MaxReplicas, "Current number of replicas above Spec.MaxReplicas"
	case current < *a.Spec.MinReplicas:
		desired, why = *a.Spec.MinReplicas, "Current number of replicas below Spec.MinReplicas"
	default:
		pods, err := c.podsOf(s, r, scale)
		if err == nil && readings == nil {
			return loop.Do(c.read(s, a, pods))
		}
		var best proposal
		if err == nil {
			best, err = r.propose(situation{scale: scale, pods: pods, now: r.now, tolerance: toleranceOf(a.Spec.Behavior)}, readings)
		}
		if err != nil {
			r.warn("FailedComputeMetricsReplicas", err)
			return r.publish(a)
		}
		if desired, why = s.temper(r, current, best.replicas), "All metrics below target"; best.replicas > current {
			why = best.metric + " above target"
		}
	}
	if desired == current {
		r.status.DesiredReplicas = current
		return r.publish(a)
	}
	scale.Spec.Replicas = desired
	write := client.Write{Verb: client.VerbUpdate, Resource: kind.Resource(), Key: object.KeyOf(scale), Subresource: "scale", Object: scale}
	return loop.Do(loop.Write(write).Optional().Done(func(result client.Result) {
		if c.queue.Add(object.KeyOf(a)); apierrors.IsConflict(result.Err) {
			s.readings, s.due = readings, r.now
			return
		}
		// A write that may have happened counts against the policies.
		if s.unwritten = r; result.Err == nil || result.Unknown() {
			s.changes = append(s.changes, count{r.now, desired - current})
		}
		r.rescaled(desired, why, result.Err)
	}))
}

// podsOf returns the target's Pods, unless it is unclear which those are.
func (c *controller) podsOf(s *state, r *report, scale *autoscalingv1.Scale) (pods []*corev1.Pod, err error) {
	if s.selector = nil; scale.Status.Selector == "" {
		err = errors.New("selector is required")
		r.warn("SelectorRequired", err)
		r.set(v2.ScalingActive, false, "InvalidSelector", "the HPA target's scale is missing a selector")
		return nil, err
	}
	selector, err := labels.Parse(scale.Status.Selector)
	if err != nil {
		err = fmt.Errorf("couldn't convert selector into a corresponding internal selector object: %w", err)
		r.fail(v2.ScalingActive, "InvalidSelector", "", err)
		return nil, err
	}
	s.selector, pods = selector, client.Matching[*corev1.Pod](c.env, scale.Namespace, selector)
	var rivals []string
	for _, other := range client.List[*autoscaler](c.env, object.Query{Namespace: scale.Namespace}) {
		if known := c.states[object.KeyOf(other)]; known != nil && known.selector != nil &&
			slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return known.selector.Matches(labels.Set(pod.Labels)) }) {
			rivals = append(rivals, object.KeyOf(other).String())
		}
	}
	if len(rivals) > 1 {
		err = fmt.Errorf("pods by selector %v are controlled by multiple HPAs: %v", selector, rivals)
		r.fail(v2.ScalingActive, "AmbiguousSelector", "", err)
	}
	return pods, err
}

func (c *controller) read(s *state, a *autoscaler, pods []*corev1.Pod) loop.Step {
	asker := asker{source: c.source, namespace: a.Namespace, selector: s.selector, pods: pods}
	questions, readings := make([]question, len(a.Spec.Metrics)), make([]reading, len(a.Spec.Metrics))
	for i, spec := range a.Spec.Metrics {
		questions[i] = asker.question(c.env, spec)
	}
	return loop.Effect(func(ctx context.Context) error {
		for i, ask := range questions {
			readings[i].values, readings[i].err = ask(ctx)
		}
		return nil
	}).Done(func(result client.Result) {
		if result.Err == nil {
			s.readings = readings
			c.queue.Add(object.KeyOf(a))
		}
	})
}
