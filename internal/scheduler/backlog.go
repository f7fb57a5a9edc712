package scheduler

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/btree"
	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/scheduler/placement"
)

// pending is a Pod that is ours to schedule, until its binding is seen. It is active, or
// waits in a class, or is busy, or rests.
type pending struct {
	pod     *corev1.Pod
	arrival int
	// class is where it waits, or waited until it was woken.
	class *class
	// nominated is the node on which room is kept for it.
	nominated string

	// binding says that it is counted on a node, and is being prepared for or bound.
	binding bool
	// eviction is set from a decision to preempt until the victims have been told to go.
	eviction *placement.Decision
	// preemptor has chosen it as a victim while it was being bound.
	preemptor *pending
	// told is the diagnosis of that decision, until the try that follows it.
	told string
	// retreat gives up devices that are in its way.
	retreat []client.Write
	// retreating is set while that is being written, and woken if its turn came meanwhile.
	retreating, woken bool

	// failures counts failed bindings and evictions. After one, the Pod rests until retryAt.
	failures int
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

// class is the waiting Pods of which none fits if one does not. A change is tried on the
// first, and on the next only if the first then leaves the class.
type class struct {
	key       string
	members   int
	waiting   *btree.BTreeG[*pending]
	wait      *placement.Wait
	diagnosis string
	// blocked says that it is listed in backlog.blocked, under node.
	blocked bool
	node    string
}

// backlog orders the pending Pods: those to try, and those that wait for a change.
type backlog struct {
	active  *btree.BTreeG[*pending]
	classes map[string]*class
	// blocked lists the classes that found no node and have not been woken since, under the
	// only node that could help them, or else under "".
	blocked map[string][]*class
}

func newBacklog() backlog {
	return backlog{active: newLine(), classes: map[string]*class{}, blocked: map[string][]*class{}}
}

// activate has a Pod tried afresh.
func (b *backlog) activate(p *pending) {
	b.remove(p)
	b.active.ReplaceOrInsert(p)
}

// remove takes a Pod out of whichever line it is in.
func (b *backlog) remove(p *pending) {
	b.active.Delete(p)
	c := p.class
	if c == nil {
		return
	}
	if _, waited := c.waiting.Delete(p); !waited {
		b.promote(c) // p was the one woken for its class
	}
	p.class = nil
	if c.members--; c.members == 0 {
		delete(b.classes, c.key)
		b.unblock(c)
	}
}

// promote gives the first Pod that waits in a class another try.
func (b *backlog) promote(c *class) {
	if p, found := c.waiting.DeleteMin(); found {
		b.active.ReplaceOrInsert(p)
	}
}

// park has a Pod that was just tried wait.
func (b *backlog) park(p *pending, wait *placement.Wait) *class {
	key := wait.Key()
	if p.nominated != "" {
		key += string(p.pod.UID) // the room that is kept for it sets it apart
	}
	if p.class == nil || p.class.key != key {
		b.remove(p)
		if b.classes[key] == nil {
			b.classes[key] = &class{key: key, waiting: newLine()}
		}
		p.class = b.classes[key]
		p.class.members++
	}
	c := p.class
	c.waiting.ReplaceOrInsert(p)
	if c.wait = wait; !c.blocked || c.node != wait.Node() {
		b.unblock(c)
		c.blocked, c.node = true, wait.Node()
		b.blocked[c.node] = append(b.blocked[c.node], c)
	}
	return c
}

func (b *backlog) unblock(c *class) {
	if c.blocked {
		b.sift(c.node, func(other *class) bool { return other == c })
	}
}

// sift unblocks some of the classes that are listed under a node.
func (b *backlog) sift(node string, goes func(*class) bool) {
	left := slices.DeleteFunc(b.blocked[node], func(c *class) bool {
		c.blocked = !goes(c)
		return !c.blocked
	})
	if len(left) == 0 {
		delete(b.blocked, node)
	} else {
		b.blocked[node] = left
	}
}

// wake retries the blocked classes that a change on a node, or with "" on none, may have helped.
func (b *backlog) wake(node string, helped func(*class) bool) {
	for _, under := range slices.Compact([]string{"", node}) {
		b.sift(under, func(c *class) bool {
			if !helped(c) {
				return false
			}
			b.promote(c)
			return true
		})
	}
}
