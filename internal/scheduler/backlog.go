package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/btree"
	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"
)

// pending is a Pod that is ours to schedule, until its binding is seen.
type pending struct {
	pod     *corev1.Pod
	class   *class
	arrival int

	// refusals counts failed bindings. After one, the Pod rests until retryAt.
	refusals int
	retryAt  time.Time
}

func goesFirst(a, b *pending) bool {
	return cmp.Or(
		cmp.Compare(helpers.PodPriority(b.pod), helpers.PodPriority(a.pod)),
		a.pod.CreationTimestamp.Compare(b.pod.CreationTimestamp.Time),
		cmp.Compare(a.arrival, b.arrival),
	) < 0
}

func newLine() *btree.BTreeG[*pending] { return btree.NewG(16, goesFirst) }

// class is the pending Pods that have the same needs. If one fits nowhere, none does, so a
// change is tried on the first that waits, and on the next only if that one is placed.
type class struct {
	fingerprint string
	needs       *needs
	members     int

	waiting   *btree.BTreeG[*pending]
	diagnosis string
}

// backlog holds the pending Pods: those to try, and those that wait for a change.
type backlog struct {
	active   *btree.BTreeG[*pending]
	classes  map[string]*class
	arrivals int
	// blocked lists the classes that found no node, and have not been woken since.
	blocked []*class
}

func (b *backlog) add(pod *corev1.Pod) *pending {
	f := footprintOf(pod)
	key := fingerprint(pod, f)
	c := b.classes[key]
	if c == nil {
		c = &class{fingerprint: key, needs: needsOf(pod, f), waiting: newLine()}
		b.classes[key] = c
	}
	c.members++
	b.arrivals++
	p := &pending{pod: pod, class: c, arrival: b.arrivals}
	b.active.ReplaceOrInsert(p)
	return p
}

func (b *backlog) remove(p *pending) {
	c := p.class
	c.waiting.Delete(p)
	if _, wasActive := b.active.Delete(p); wasActive {
		b.promote(c) // p may have been the one woken for its class
	}
	if c.members--; c.members == 0 {
		delete(b.classes, c.fingerprint)
		b.blocked = slices.DeleteFunc(b.blocked, func(other *class) bool { return other == c })
	}
}

// promote gives the first Pod that waits in a class another try.
func (b *backlog) promote(c *class) {
	if p, found := c.waiting.DeleteMin(); found {
		b.active.ReplaceOrInsert(p)
	}
}

func (b *backlog) park(p *pending) {
	p.class.waiting.ReplaceOrInsert(p)
	if !slices.Contains(b.blocked, p.class) {
		b.blocked = append(b.blocked, p.class)
	}
}

// wake retries the blocked classes that a change may have helped.
func (b *backlog) wake(helped func(*needs) bool) {
	b.blocked = slices.DeleteFunc(b.blocked, func(c *class) bool {
		if !helped(c.needs) {
			return false
		}
		b.promote(c)
		return true
	})
}
