package policy

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Kernel filters a node's packets. A *Table is one. Apply and Remove are called one at a time.
type Kernel interface {
	// Apply makes all of a change or none. From a whole one on it calls damaged, from any
	// goroutine, whenever someone else alters the rules.
	Apply(change *Change, damaged func()) error
	// Remove deletes the rules, if there are any.
	Remove() error
	// Forget drops the tracked connections of some addresses. It may be called at any time.
	Forget(addresses []netip.Addr) error
}

// Config describes the node that an Enforcer serves.
type Config struct {
	Node   string
	Kernel Kernel
	// DNS is set if the built-in server answers behind the Service kube-dns.
	DNS bool
	// OwnDNS is where the node's proxy leads that Service, if not to its endpoint.
	OwnDNS netip.AddrPort
	// CatchUp, for a client that may lag, returns once that knows a namespace's policies.
	CatchUp func(ctx context.Context, namespace string) error
}

// Enforcer keeps a node's kernel in step with the policies, once its Component runs. It learns
// the addresses of the node's own Pods from the runtime that it guards, long before the API does.
type Enforcer struct {
	config Config

	mu sync.Mutex // guards the rest
	// adopted is false until sandboxes is complete. The kernel keeps its old rules until then.
	adopted   bool
	sandboxes map[netip.Addr]*sandbox
	// waiting holds the requests that no change has answered yet, oldest first.
	waiting  []request
	requests int
	// inForce is true once the kernel has taken a change.
	inForce bool
	// tell passes news to the component, in order with that from the API.
	tell func(changed []netip.Addr, request int)
}

// sandbox is a running Pod of this node.
type sandbox struct {
	uid types.UID
	// pod is the last that was seen of it. If labelsKnown is false it has only a name.
	pod         *corev1.Pod
	labelsKnown bool
}

type request struct {
	number int
	answer chan<- outcome
}

type outcome struct {
	// filtering is false if there are no policies.
	filtering bool
	err       error
}

// NewEnforcer returns one that does nothing yet.
func NewEnforcer(config Config) *Enforcer {
	return &Enforcer{config: config, sandboxes: map[netip.Addr]*sandbox{}, tell: func([]netip.Addr, int) {}}
}

func unknownSandbox(uid types.UID, namespace, name string) *sandbox {
	return &sandbox{uid: uid, pod: &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}}
}

// adopt takes the sandboxes that an earlier process left running.
func (e *Enforcer) adopt(found map[netip.Addr]*sandbox) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.adopted {
		maps.Copy(e.sandboxes, found)
		e.adopted = true
		e.tell(nil, e.requests)
	}
}

// admit returns once a Pod's policies apply to its new addresses.
func (e *Enforcer) admit(ctx context.Context, pod *corev1.Pod, at []netip.Addr) error {
	e.mu.Lock()
	former := e.vacate(pod.UID) // by a sandbox that died
	for _, address := range at {
		e.sandboxes[address] = &sandbox{uid: pod.UID, pod: pod, labelsKnown: true}
	}
	e.mu.Unlock()
	filtering, err := e.settle(ctx, append(former, at...))
	if err != nil || !filtering {
		return err
	}
	// The connections of the addresses' last holder would still count as allowed.
	return e.config.Kernel.Forget(at)
}

// dismiss follows the end of a sandbox, whose addresses another may have by now.
func (e *Enforcer) dismiss(uid types.UID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if former := e.vacate(uid); former != nil {
		e.tell(former, e.requests)
	}
}

// vacate is called with mu held.
func (e *Enforcer) vacate(uid types.UID) (former []netip.Addr) {
	for address, s := range e.sandboxes {
		if s.uid == uid {
			delete(e.sandboxes, address)
			former = append(former, address)
		}
	}
	return former
}

// settle waits until the kernel reflects all that the component has been told.
func (e *Enforcer) settle(ctx context.Context, changed []netip.Addr) (filtering bool, err error) {
	answer := make(chan outcome, 1)
	e.mu.Lock()
	e.requests++
	e.waiting = append(e.waiting, request{e.requests, answer})
	e.tell(changed, e.requests)
	e.mu.Unlock()
	select {
	case got := <-answer:
		return got.filtering, got.err
	case <-ctx.Done():
		return false, fmt.Errorf("waiting for the policies: %w", ctx.Err())
	}
}

// answer ends the wait of the requests up to a number.
func (e *Enforcer) answer(upTo int, with outcome) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.inForce = e.inForce || with.err == nil
	e.waiting = slices.DeleteFunc(e.waiting, func(r request) bool {
		if r.number <= upTo {
			r.answer <- with
		}
		return r.number <= upTo
	})
}

func (e *Enforcer) state() (adopted, inForce bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.adopted, e.inForce
}

// sandboxAt returns nil if there is none. Only the component may change the result.
func (e *Enforcer) sandboxAt(address netip.Addr) *sandbox {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.sandboxes[address]
}

// addressesWhere returns those of the chosen sandboxes.
func (e *Enforcer) addressesWhere(chosen func(*sandbox) bool) (found []netip.Addr) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for address, s := range e.sandboxes {
		if chosen(s) {
			found = append(found, address)
		}
	}
	return found
}
