package scheduler

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/placement"
)

const (
	firstRest   = time.Second
	longestRest = 10 * time.Second
)

// setBack acts on a decision that found no node.
func (s *scheduler) setBack(p *pending, d placement.Decision) {
	if p.told != "" && d.Nominated == p.nominated && len(d.Victims) == 0 {
		d.Diagnosis = p.told // that its victims terminate is no news
	}
	p.told = ""
	s.nominate(p, d.Nominated)
	s.setbacks.Add(p.pod.UID)
	for _, pod := range d.Displaced {
		other := s.pending[pod.UID]
		if s.nominate(other, ""); other.class != nil {
			s.backlog.activate(other)
		}
	}
	if len(d.Victims) > 0 {
		// It is not tried again before its victims are seen to terminate, or it would choose more.
		s.backlog.remove(p)
		p.eviction, p.told = &d, d.Diagnosis
		for _, victim := range d.Victims {
			if unbound := s.pending[victim.UID]; unbound != nil {
				unbound.preemptor = p
			}
		}
		return
	}
	if c := s.backlog.park(p, d.Wait); c.diagnosis != d.Diagnosis {
		c.diagnosis = d.Diagnosis
		c.waiting.Ascend(func(other *pending) bool {
			s.setbacks.Add(other.pod.UID)
			return true
		})
	}
}

// rest has a Pod tried again after a while, because a write for it failed.
func (s *scheduler) rest(p *pending) {
	p.retryAt = s.env.Now().Add(min(firstRest<<min(p.failures, 8), longestRest))
	p.failures++
	s.setbacks.Add(p.pod.UID)
}

func (s *scheduler) decideSetback(uid types.UID) loop.Plan {
	p := s.pending[uid]
	switch {
	case p == nil:
	case p.eviction != nil:
		return s.evict(p)
	case p.class != nil && p.class.waiting.Has(p):
		return loop.Do(append(tellUnschedulable(p, p.class.diagnosis, s.env.Now()), s.retreat(p)...)...)
	case s.env.Now().Before(p.retryAt):
		return loop.Plan{WakeAt: p.retryAt}
	case !p.retryAt.IsZero() && s.doomed(p):
		s.rest(p)
	case !p.retryAt.IsZero():
		p.retryAt = time.Time{}
		s.backlog.activate(p)
		s.stir()
	}
	return loop.Plan{}
}

// doomed reports whether a Pod is about to be preempted. On another node it would be, for nothing.
func (s *scheduler) doomed(p *pending) bool {
	return p.preemptor != nil && p.preemptor.eviction != nil && s.pending[p.preemptor.pod.UID] == p.preemptor
}

// retreat keeps a Pod from being tried until it is over: it might be bound with the very device that it gives up.
func (s *scheduler) retreat(p *pending) (steps []loop.Step) {
	left := len(p.retreat)
	for _, write := range p.retreat {
		steps = append(steps, loop.Write(write).Done(func(client.Result) {
			if left--; left > 0 {
				return
			}
			if p.retreating = false; p.woken && s.pending[p.pod.UID] == p {
				p.woken = false
				s.backlog.activate(p)
				s.stir()
			}
		}))
	}
	p.retreating = left > 0
	return steps
}

// evict records the nomination, tells the victims why, and deletes them. The nomination comes
// first, so that a scheduler that starts in between chooses no others. After a failure the
// choice is made afresh.
func (s *scheduler) evict(p *pending) loop.Plan {
	d, now := p.eviction, s.env.Now()
	var marks, deletions []loop.Step
	done, failed := 0, false
	count := func(result client.Result) {
		failed = failed || result.Err != nil
		if done++; done == len(marks)+len(deletions) {
			s.evicted(p, failed)
		}
	}
	for _, chosen := range d.Victims {
		victim := client.Get[*corev1.Pod](s.env, object.KeyOf(chosen))
		if victim == nil || victim.UID != chosen.UID {
			continue
		}
		mark := client.MarkDisrupted(victim, corev1.PodReasonPreemptionByScheduler, corev1.DefaultSchedulerName+": preempting to accommodate a higher priority pod", now)
		if marks = append(marks, loop.Write(mark).Done(count)); victim.DeletionTimestamp != nil {
			continue
		}
		deletions = append(deletions, loop.Write(client.Delete(victim)).Done(func(result client.Result) {
			if result.Err == nil {
				s.env.Record(loop.Normal(victim, "Preempted", "Preempted by pod %s on node %s", p.pod.UID, d.Nominated))
			}
			count(result)
		}))
	}
	if displaced := p.nominated == ""; displaced || len(marks) == 0 {
		s.evicted(p, false)
		return loop.Plan{}
	}
	return loop.Do(tellUnschedulable(p, d.Diagnosis, now)...).Then(marks...).Then(deletions...)
}

func (s *scheduler) evicted(p *pending, failed bool) {
	switch p.eviction = nil; {
	case s.pending[p.pod.UID] != p:
	case failed:
		s.rest(p)
	default:
		s.backlog.activate(p)
		s.stir()
	}
}

// tellUnschedulable returns the status and the event that say why a Pod waits, if that is news.
func tellUnschedulable(p *pending, diagnosis string, now time.Time) []loop.Step {
	pod := p.pod
	if diagnosis == "" {
		return nil
	}
	condition := corev1.PodCondition{
		Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: diagnosis,
		ObservedGeneration: pod.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	conditions := slices.Clone(pod.Status.Conditions)
	if i := slices.IndexFunc(conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }); i < 0 {
		conditions = append(conditions, condition)
	} else {
		if conditions[i].Status == condition.Status {
			condition.LastTransitionTime = conditions[i].LastTransitionTime
		}
		if conditions[i] == condition && pod.Status.NominatedNodeName == p.nominated {
			return nil
		}
		conditions[i] = condition
	}
	updated := object.Shallow(pod)
	updated.Status.Conditions, updated.Status.NominatedNodeName = conditions, p.nominated
	return []loop.Step{loop.Write(client.UpdateStatus(updated)), loop.Record(loop.Warning(pod, "FailedScheduling", "%s", diagnosis))}
}
