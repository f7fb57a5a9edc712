// Package scheduler assigns Pods to nodes. Package placement decides; this one follows the
// API, chooses which Pod to ask about next, and writes the outcome.
package scheduler

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/claims"
	"github.com/proa-project/proa/internal/scheduler/placement"
)

const (
	podsPerBatch = 256
	slowBatch    = 250 * time.Millisecond
)

type scheduler struct {
	env      *loop.Env
	cluster  *placement.Cluster
	backlog  backlog
	pending  map[types.UID]*pending
	arrivals int

	// batches numbers its keys. One batch is in flight while the next gathers, unless it
	// takes so long, as behind a slow webhook, that the next goes ahead without it.
	batches  *loop.Queue[int]
	batch    int
	patience *loop.Queue[struct{}]
	// sentAt is when the current key last sent a batch.
	sentAt time.Time
	// setbacks looks after each Pod that found no node, or whose binding failed.
	setbacks *loop.Queue[types.UID]

	ledger       *claims.Ledger
	reservations map[types.UID]*claims.Reservation
	// preparations looks after each Pod that has one.
	preparations *loop.Queue[types.UID]
	shortages    loop.News[object.Key]
}

// Run is the scheduler as a component.
func Run(env *loop.Env) {
	s := &scheduler{env: env, cluster: placement.NewCluster(env.Rand), backlog: newBacklog(), pending: map[types.UID]*pending{}}
	s.batches, s.setbacks = loop.NewQueue(env, s.decideBatch), loop.NewQueue(env, s.decideSetback)
	s.patience, s.preparations = loop.NewQueue(env, s.decidePatience), loop.NewQueue(env, s.decidePreparation)
	s.ledger, s.reservations, s.shortages = claims.NewLedger(env, env.Rand), map[types.UID]*claims.Reservation{}, loop.News[object.Key]{}
	s.preparations.MaxBackOff = longestRest
	s.watchClaims()

	everywhere := client.Scope{}
	loop.Watch(env, everywhere, func(old, n *corev1.Node) {
		if name := loop.Latest(old, n).Name; s.cluster.SetNode(name, n) {
			// Any such change moves the domains that Pods are counted in, or what a Pod is told.
			s.backlog.wake(name, func(*class) bool { return true })
			s.stir()
		}
		if n == nil {
			s.recheckReservations()
		}
	})
	loop.Watch(env, everywhere, func(old, namespace *corev1.Namespace) {
		if s.cluster.SetNamespace(loop.Latest(old, namespace).Name, namespace) {
			s.backlog.wake("", func(c *class) bool { return c.wait.Relational() })
			s.stir()
		}
	})
	loop.Watch(env, everywhere, s.cluster.SetBudget)
	loop.Watch(env, everywhere, s.cluster.SetService)
	watchControllers[*appsv1.ReplicaSet](s)
	watchControllers[*appsv1.StatefulSet](s)
	watchControllers[*corev1.ReplicationController](s)
	loop.Watch(env, everywhere, func(old, pod *corev1.Pod) {
		s.podChanged(old, pod)
		s.stir()
	})
}

func watchControllers[T interface {
	comparable
	object.Object
}](s *scheduler) {
	loop.Watch(s.env, client.Scope{}, func(old, obj T) {
		var none T
		if old == none || obj == none || old.GetGeneration() != obj.GetGeneration() || old.GetUID() != obj.GetUID() {
			s.cluster.SetController(loop.Latest(old, obj), obj != none)
		}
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
		s.follow(s.cluster.Remove(old.UID))
	}
	if pod == nil {
		return
	}
	switch p := s.pending[pod.UID]; {
	case podstate.Finished(pod):
		s.forget(pod.UID)
		s.follow(s.cluster.Remove(pod.UID))
	case pod.Spec.NodeName != "":
		s.forget(pod.UID)
		s.follow(s.cluster.Place(pod, pod.Spec.NodeName))
	case pod.Spec.SchedulerName != corev1.DefaultSchedulerName || len(pod.Spec.SchedulingGates) > 0 || pod.DeletionTimestamp != nil:
		// No binding of such a Pod succeeds from now on.
		s.forget(pod.UID)
		s.follow(s.cluster.Remove(pod.UID))
	case p == nil:
		s.arrivals++
		p = &pending{pod: pod, arrival: s.arrivals}
		s.pending[pod.UID] = p
		s.nominate(p, pod.Status.NominatedNodeName)
		s.backlog.activate(p)
	default:
		// What is in flight stands, even if the Pod has changed since.
		changed := !placement.SameNeeds(p.pod, pod) || len(p.pod.Status.ResourceClaimStatuses) != len(pod.Status.ResourceClaimStatuses)
		if p.pod = pod; changed && !p.binding && p.eviction == nil && p.retryAt.IsZero() {
			s.nominate(p, p.nominated)
			s.backlog.activate(p)
		}
	}
}

func (s *scheduler) forget(uid types.UID) {
	if p := s.pending[uid]; p != nil {
		delete(s.pending, uid)
		s.backlog.remove(p)
	}
	if s.reservations[uid] != nil {
		s.preparations.Add(uid)
	}
}

// follow wakes the Pods that changes to the cluster may have helped.
func (s *scheduler) follow(changes []placement.Change) {
	if len(s.backlog.blocked) == 0 {
		return
	}
	for _, change := range changes {
		s.backlog.wake(change.Node(), func(c *class) bool {
			// A nominee's own room is not free in the cluster's eyes.
			if first, waits := c.waiting.Min(); waits && first.nominated == change.Node() && change.Frees() {
				return true
			}
			return c.wait.HelpedBy(change)
		})
	}
}

// nominate keeps room for a Pod on a node, or with "" on none.
func (s *scheduler) nominate(p *pending, node string) {
	if p.nominated = node; node == "" {
		s.follow(s.cluster.Remove(p.pod.UID))
	} else {
		s.follow(s.cluster.Nominate(p.pod, node))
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
		if p.woken = p.retreating; p.woken {
			s.backlog.remove(p)
		} else if d := s.decide(p); d.Node != "" {
			s.backlog.remove(p)
			p.binding = true
			if s.follow(s.cluster.Place(p.pod, d.Node)); s.reservations[p.pod.UID] == nil {
				bindings = append(bindings, s.bind(p, d.Node))
			}
		} else {
			s.setBack(p, d)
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
		switch {
		case result.Err == nil:
			s.env.Record(loop.Normal(pod, "Scheduled", "Successfully assigned %s/%s to %s", pod.Namespace, pod.Name, node))
		case s.pending[pod.UID] == p: // and so it is neither bound after all, nor gone
			s.env.Record(loop.Warning(pod, "FailedScheduling", "Binding rejected: %v", result.Err))
			p.binding = false
			s.rest(p)
			s.nominate(p, p.nominated)
			s.stir()
		}
	})
}
