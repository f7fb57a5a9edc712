// Package scheduler assigns Pods to nodes. Filters and scores are pure functions of a Pod's
// needs and a node's sums; the rest keeps them from being run more often than they must.
package scheduler

import (
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const (
	podsPerBatch = 256
	slowBatch    = 250 * time.Millisecond

	firstRest   = time.Second
	longestRest = 10 * time.Second
)

type scheduler struct {
	env     *loop.Env
	fleet   fleet
	backlog backlog
	pending map[types.UID]*pending
	// placed holds the Pods that are bound, or whose binding is in flight.
	placed map[types.UID]*placement

	// batches numbers its keys. One batch is in flight while the next gathers, unless it
	// takes so long, as behind a slow webhook, that the next goes ahead without it.
	batches  *loop.Queue[int]
	batch    int
	patience *loop.Queue[struct{}]
	// sentAt is when the current key last sent a batch.
	sentAt time.Time
	// setbacks looks after each Pod that found no node, or whose binding failed.
	setbacks *loop.Queue[types.UID]
}

type placement struct {
	node *node
	footprint
}

// Run is the scheduler as a component.
func Run(env *loop.Env) {
	s := &scheduler{
		env:     env,
		fleet:   fleet{random: env.Rand, byName: map[string]*node{}},
		backlog: backlog{active: newLine(), classes: map[string]*class{}},
		pending: map[types.UID]*pending{},
		placed:  map[types.UID]*placement{},
	}
	s.batches, s.setbacks = loop.NewQueue(env, s.decideBatch), loop.NewQueue(env, s.decideSetback)
	s.patience = loop.NewQueue(env, s.decidePatience)
	loop.Watch(env, client.Scope{}, func(old, n *corev1.Node) {
		if s.fleet.setNode(loop.Latest(old, n).Name, n) {
			// Even a change that helps no Pod changes what each is told.
			s.backlog.wake(func(*needs) bool { return true })
			s.stir()
		}
	})
	loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
		s.podChanged(old, pod)
		s.stir()
	})
}

func (s *scheduler) stir() {
	if s.backlog.active.Len() > 0 {
		s.batches.Add(s.batch)
		s.patience.Add(struct{}{})
	}
}

func (s *scheduler) decidePatience(struct{}) loop.Plan {
	if s.sentAt.IsZero() || s.backlog.active.Len() == 0 {
		return loop.Plan{}
	}
	if due := s.sentAt.Add(slowBatch); s.env.Now().Before(due) {
		return loop.Plan{WakeAt: due}
	}
	s.batch, s.sentAt = s.batch+1, time.Time{}
	s.batches.Add(s.batch)
	return loop.Plan{}
}

func (s *scheduler) podChanged(old, pod *corev1.Pod) {
	if old != nil && (pod == nil || pod.UID != old.UID) {
		s.forget(old.UID)
		s.unplace(old.UID)
	}
	switch {
	case pod == nil:
	case pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed:
		s.forget(pod.UID)
		s.unplace(pod.UID)
	case pod.Spec.NodeName != "":
		s.forget(pod.UID)
		s.account(pod)
	case pod.Spec.SchedulerName != corev1.DefaultSchedulerName || len(pod.Spec.SchedulingGates) > 0 || pod.DeletionTimestamp != nil:
		s.forget(pod.UID)
	default:
		// A binding in flight stands, even if the spec has changed since.
		if p := s.pending[pod.UID]; p != nil && (p.pod.Generation == pod.Generation || s.placed[pod.UID] != nil) {
			p.pod = pod
			return
		}
		s.forget(pod.UID)
		s.pending[pod.UID] = s.backlog.add(pod)
	}
}

func (s *scheduler) forget(uid types.UID) {
	if p := s.pending[uid]; p != nil {
		delete(s.pending, uid)
		s.backlog.remove(p)
	}
}

// account makes the sums agree with a bound Pod, whoever bound it and however it was resized.
func (s *scheduler) account(pod *corev1.Pod) {
	f := footprintOf(pod)
	if known := s.placed[pod.UID]; known != nil && known.node.name == pod.Spec.NodeName && reflect.DeepEqual(&known.footprint, &f) {
		return
	}
	s.unplace(pod.UID)
	s.place(pod.UID, s.fleet.node(pod.Spec.NodeName), f)
}

func (s *scheduler) place(uid types.UID, n *node, f footprint) {
	s.placed[uid] = &placement{n, f}
	s.fleet.take(n, &f)
}

func (s *scheduler) unplace(uid types.UID) {
	known := s.placed[uid]
	if known == nil {
		return
	}
	delete(s.placed, uid)
	s.fleet.release(known.node, &known.footprint)
	if known.node.object != nil {
		s.backlog.wake(func(pod *needs) bool { return judge(pod, known.node).fits() })
	}
}

func (s *scheduler) decideBatch(batch int) loop.Plan {
	if batch != s.batch {
		return loop.Plan{}
	}
	var bindings []loop.Step
	for range podsPerBatch {
		p, found := s.backlog.active.DeleteMin()
		if !found {
			break
		}
		if best, diagnosis := s.fleet.choose(p.class.needs); best != nil {
			s.place(p.pod.UID, best, p.class.needs.footprint)
			s.backlog.promote(p.class)
			bindings = append(bindings, s.bind(p, best.name))
		} else {
			s.park(p, diagnosis)
		}
	}
	if s.sentAt = (time.Time{}); len(bindings) > 0 {
		s.sentAt = s.env.Now()
	}
	s.stir()
	return loop.Do(bindings...)
}

// bind is optional, so that one Pod whose binding is refused does not hold up the others.
func (s *scheduler) bind(p *pending, node string) loop.Step {
	pod := p.pod
	return loop.Write(client.Bind(pod, node)).Optional().Done(func(result client.Result) {
		if result.Err == nil {
			s.env.Record(loop.Normal(pod, "Scheduled", "Successfully assigned %s/%s to %s", pod.Namespace, pod.Name, node))
			return
		}
		if s.pending[pod.UID] != p {
			// It is bound after all, or gone, or on its way out: only the last needs undoing.
			if now := client.Get[*corev1.Pod](s.env, object.KeyOf(pod)); now != nil && now.UID == pod.UID && now.Spec.NodeName == "" {
				s.unplace(pod.UID)
				s.stir()
			}
			return
		}
		s.env.Record(loop.Warning(pod, "FailedScheduling", "Binding rejected: %v", result.Err))
		p.retryAt = s.env.Now().Add(min(firstRest<<min(p.refusals, 8), longestRest))
		p.refusals++
		s.setbacks.Add(pod.UID)
		s.unplace(pod.UID)
		s.stir()
	})
}

func (s *scheduler) park(p *pending, diagnosis string) {
	s.backlog.park(p)
	s.setbacks.Add(p.pod.UID)
	if c := p.class; c.diagnosis != diagnosis {
		c.diagnosis = diagnosis
		c.waiting.Ascend(func(other *pending) bool {
			s.setbacks.Add(other.pod.UID)
			return true
		})
	}
}

func (s *scheduler) decideSetback(uid types.UID) loop.Plan {
	p := s.pending[uid]
	switch {
	case p == nil:
	case p.class.waiting.Has(p):
		return loop.Do(tellUnschedulable(p.pod, p.class.diagnosis, s.env.Now())...)
	case s.env.Now().Before(p.retryAt):
		return loop.Plan{WakeAt: p.retryAt}
	case !p.retryAt.IsZero():
		// Its spec may have changed while its binding was in flight.
		s.forget(uid)
		s.pending[uid] = s.backlog.add(p.pod)
		s.pending[uid].refusals = p.refusals
		s.stir()
	}
	return loop.Plan{}
}

// tellUnschedulable returns the condition and the event that say why a Pod waits, if that is news.
func tellUnschedulable(pod *corev1.Pod, diagnosis string, now time.Time) []loop.Step {
	condition := corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: diagnosis,
		ObservedGeneration: pod.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	updated := object.Shallow(pod)
	conditions := slices.Clone(pod.Status.Conditions)
	if i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }); i < 0 {
		conditions = append(conditions, condition)
	} else {
		if conditions[i].Status == condition.Status {
			condition.LastTransitionTime = conditions[i].LastTransitionTime
		}
		if conditions[i] == condition {
			return nil
		}
		conditions[i] = condition
	}
	updated.Status.Conditions = conditions
	return []loop.Step{loop.Write(client.UpdateStatus(updated)), loop.Record(loop.Warning(pod, "FailedScheduling", "%s", diagnosis))}
}
