package rehearse

import (
	"cmp"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/scenario"
	"github.com/proa-project/proa/internal/simulator"
)

const (
	// evictionRetry is kubectl's.
	evictionRetry = 5 * time.Second
	// heldUp is how long a drain may be refused before that is news.
	heldUp = time.Minute
)

// drain is `kubectl drain --ignore-daemonsets --delete-emptydir-data --force` on one node.
type drain struct {
	*run
	span *span
	// staying holds the Pods that have yet to be evicted, and leaving those that have yet to go.
	staying, leaving []*corev1.Pod
	retryAt, movedAt time.Time
	told             bool
}

func (r *run) cordon(node string, on bool) error {
	return r.patchNode(node, tree{"spec": tree{"unschedulable": on}})
}

// queue opens a span for each node that is to be drained, so that one whose turn never comes is known.
func (r *run) queue(nodes []string) (waiting []*span) {
	for _, name := range nodes {
		waiting = append(waiting, r.drains.open(&span{of: r.node(name), waits: true}))
	}
	return waiting
}

func (r *run) newDrain(s *span) *drain {
	s.since, s.waits = r.clock.Now(), false
	d := &drain{run: r, span: s, movedAt: s.since}
	for _, pod := range r.podsOn(s.of.GetName()) {
		switch owner := metav1.GetControllerOfNoCopy(pod); {
		case owner != nil && (owner.Kind == kinds.Node.Kind || owner.Kind == kinds.DaemonSet.Kind && !podstate.Finished(pod)):
			continue
		case owner == nil && !podstate.Finished(pod):
			r.notes.Insert("Nothing replaces " + scenario.RefTo(pod).String() + ", so kubectl would evict it only with --force.")
		}
		d.staying = append(d.staying, pod)
	}
	return d
}

func (d *drain) gone(pod *corev1.Pod) bool {
	found := client.Get[*corev1.Pod](d.admin, object.KeyOf(pod))
	return found == nil || found.UID != pod.UID
}

// advance reports whether the node is empty.
func (d *drain) advance() bool {
	if now := d.clock.Now(); len(d.staying) > 0 && d.reached(d.retryAt) {
		d.random.Shuffle(len(d.staying), func(i, j int) { d.staying[i], d.staying[j] = d.staying[j], d.staying[i] })
		d.staying, d.retryAt = slices.DeleteFunc(d.staying, d.evict), now.Add(evictionRetry)
		d.reached(d.retryAt)
	}
	if d.leaving = slices.DeleteFunc(d.leaving, d.gone); len(d.staying)+len(d.leaving) > 0 {
		return false
	}
	d.span.until = d.clock.Now()
	d.journal.say("%v is drained after %v", scenario.RefTo(d.span.of), scenario.Duration(d.span.length(d.span.until)))
	d.extend(d.span.until)
	return true
}

func (d *drain) evict(pod *corev1.Pod) (evicted bool) {
	if d.gone(pod) {
		return true
	}
	err, now := d.write(client.Evict(pod)), d.clock.Now()
	if err == nil {
		d.leaving, d.movedAt = append(d.leaving, pod), now
		d.extend(now)
	} else if !d.told && now.Sub(d.movedAt) >= heldUp {
		d.told = true
		d.journal.say("The drain of %v is held up at %v. %s", scenario.RefTo(d.span.of), scenario.RefTo(pod), causeOf(err))
	}
	return err == nil
}

func causeOf(err error) string {
	if refusal, is := errors.AsType[*apierrors.StatusError](err); is && refusal.ErrStatus.Details != nil && len(refusal.ErrStatus.Details.Causes) > 0 {
		return refusal.ErrStatus.Details.Causes[0].Message
	}
	return err.Error()
}

// drainInTurn cordons them all first, as kubectl does.
func (r *run) drainInTurn(nodes []string) task {
	waiting := r.queue(nodes)
	var current *drain
	return func() (done bool, err error) {
		if len(nodes) > 0 {
			for _, name := range nodes {
				err = cmp.Or(err, r.cordon(name, true))
			}
			nodes = nil
			if current = r.newDrain(waiting[0]); err != nil {
				return false, err
			}
		}
		for current.advance() {
			if waiting = waiting[1:]; len(waiting) == 0 {
				return true, nil
			}
			current = r.newDrain(waiting[0])
		}
		return false, nil
	}
}

// upgrade keeps up to batch nodes out at once.
func (r *run) upgrade(nodes []string, batch int) task {
	waiting := r.queue(nodes)
	var out []task
	return func() (done bool, err error) {
		for i := 0; i < len(out) || len(out) < batch && len(waiting) > 0; i++ {
			if i == len(out) {
				out, waiting = append(out, r.upgradeOne(waiting[0])), waiting[1:]
			}
			if done, err := out[i](); err != nil {
				return false, err
			} else if done {
				out, i = slices.Delete(out, i, i+1), i-1
			}
		}
		if len(out) == 0 {
			r.journal.say("The upgrade has finished")
		}
		return len(out) == 0, nil
	}
}

// upgradeOne drains a node, reboots it, and leaves it cordoned only if it was.
func (r *run) upgradeOne(s *span) task {
	name := s.of.GetName()
	wasCordoned := r.node(name) != nil && r.node(name).Spec.Unschedulable
	var emptying *drain
	var upAt time.Time
	return sequence(
		func() (bool, error) {
			emptying = r.newDrain(s)
			return true, r.cordon(name, true)
		},
		func() (bool, error) { return emptying.advance(), nil },
		func() (bool, error) {
			upAt = r.clock.Now().Add(time.Duration(r.Timing.NodeBoot))
			r.extend(upAt)
			return true, r.cutPower(name, true)
		},
		func() (bool, error) { return r.reached(upAt), nil },
		func() (bool, error) { return true, r.cutPower(name, false) },
		func() (bool, error) {
			node := r.node(name)
			return node == nil || simulator.Powered(node) && podstate.NodeReady(node), nil
		},
		func() (bool, error) { return true, r.cordon(name, wasCordoned) },
	)
}

func sequence(stages ...task) task {
	return func() (done bool, err error) {
		for ; len(stages) > 0; stages = stages[1:] {
			if done, err = stages[0](); !done || err != nil {
				return false, err
			}
		}
		return true, nil
	}
}
