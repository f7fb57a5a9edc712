package policy

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
)

type component struct {
	directory
	kernel Kernel
	queue  *loop.Queue[string]

	policies int
	// watches run only while there are policies.
	watches []*loop.Subscription
	// heard is the number of the last request that has come in.
	heard int

	// ledger is nil while the kernel holds nothing, or nobody knows what. bare tells which.
	ledger *ledger
	bare   bool
	dns    netip.AddrPort
	dirty  map[netip.Addr]bool
}

// Component does the Enforcer's work.
func (e *Enforcer) Component(env *loop.Env) {
	c := &component{directory: directory{env, e}, kernel: e.config.Kernel, dirty: map[netip.Addr]bool{}}
	c.queue = loop.NewQueue(env, c.decide)
	c.queue.MaxBackOff = 10 * time.Second
	c.touch()
	loop.Watch(env, client.Scope{}, c.policyChanged)

	e.mu.Lock()
	defer e.mu.Unlock()
	c.heard = e.requests
	e.tell = func(changed []netip.Addr, request int) {
		env.Post(func() {
			c.heard = request
			c.touch(changed...)
		})
	}
}

// touch uses one key, so that all that changes during a transaction goes into the next.
func (c *component) touch(changed ...netip.Addr) {
	if c.ledger != nil {
		for _, address := range changed {
			c.dirty[address] = true
		}
	}
	c.queue.Add("policies")
}

// touchSubjects touches the Pods of this node whose rules depend on a namespace.
func (c *component) touchSubjects(namespace string) {
	c.touch(c.enforcer.addressesWhere(func(s *sandbox) bool {
		return s.pod.Namespace == namespace || namespace == network.DNSService.Namespace
	})...)
}

func (c *component) policyChanged(old, policy *networkingv1.NetworkPolicy) {
	switch {
	case old == nil:
		c.policies++
	case policy == nil:
		c.policies--
	case old.UID == policy.UID && old.Generation == policy.Generation:
		return
	}
	c.touchSubjects(loop.Latest(old, policy).Namespace)
}

func (c *component) podChanged(old, pod *corev1.Pod) {
	before, now := claims(old), claims(pod)
	if c.ledger == nil || old != nil && pod != nil && old.UID == pod.UID && maps.Equal(old.Labels, pod.Labels) && slices.Equal(before, now) {
		return
	}
	if latest := loop.Latest(old, pod); latest.Spec.NodeName == c.enforcer.config.Node {
		uid := runtime.PodID(latest)
		c.touch(c.enforcer.addressesWhere(func(s *sandbox) bool { return s.uid == uid })...)
	}
	if changed := slices.Concat(before, now); len(changed) > 0 {
		c.touch(changed...)
	}
}

func (c *component) namespaceChanged(old, namespace *corev1.Namespace) {
	if c.ledger == nil || old != nil && namespace != nil && maps.Equal(old.Labels, namespace.Labels) {
		return
	}
	name := loop.Latest(old, namespace).Name
	c.touchSubjects(name)
	for _, pod := range client.List[*corev1.Pod](c.env, object.Query{Namespace: name}) {
		c.touch(claims(pod)...)
	}
}

// watch follows what selectors read, and reports whether all of that has been heard.
func (c *component) watch() bool {
	if c.watches == nil {
		c.watches = []*loop.Subscription{loop.Watch(c.env, client.Scope{}, c.podChanged), loop.Watch(c.env, client.Scope{}, c.namespaceChanged)}
		if config := c.enforcer.config; config.DNS && !config.OwnDNS.IsValid() {
			scope := client.Scope{Namespace: network.DNSService.Namespace, Name: network.DNSService.Name}
			c.watches = append(c.watches, loop.Watch(c.env, scope, func(_, _ *discoveryv1.EndpointSlice) { c.touch() }))
		}
		for _, watch := range c.watches {
			watch.OnSynced(func() { c.touch() })
		}
	}
	return !slices.ContainsFunc(c.watches, func(watch *loop.Subscription) bool { return !watch.Synced() })
}

func (c *component) decide(string) loop.Plan {
	if adopted, _ := c.enforcer.state(); !adopted {
		return loop.Plan{}
	}
	if c.policies == 0 {
		for _, watch := range c.watches {
			watch.Cancel()
		}
		c.watches, c.ledger = nil, nil
		return c.perform(!c.bare, c.kernel.Remove)
	}
	if !c.watch() {
		return loop.Plan{}
	}
	change := c.nextChange()
	return c.perform(!change.empty(), func() error { return c.kernel.Apply(change, c.damaged) })
}

func (c *component) damaged() {
	c.env.Post(func() {
		if c.ledger != nil {
			c.env.Log.Warn("another program has changed the rules of NetworkPolicy; putting them back")
			c.ledger = nil
			c.touch()
		}
	})
}

// perform answers the requests heard so far, after doing some work if that is needed.
func (c *component) perform(needed bool, work func() error) loop.Plan {
	heard, filtering := c.heard, c.policies > 0
	finish := func(result client.Result) {
		if c.bare = !filtering && result.Err == nil; result.Err != nil {
			c.ledger = nil
		}
		c.enforcer.answer(heard, outcome{filtering, result.Err})
	}
	if !needed {
		finish(client.Result{})
		return loop.Plan{}
	}
	return loop.Do(loop.Effect(func(context.Context) error { return work() }).Done(finish))
}

func (c *component) nextChange() *Change {
	changed := slices.Collect(maps.Keys(c.dirty))
	// A cleared map would keep its size, and each later pass would pay for it.
	c.dirty = map[netip.Addr]bool{}
	// While the slice is being mended, the server is still where it was.
	if dns := c.dnsAddress(); dns.IsValid() && dns != c.dns {
		c.dns, c.ledger = dns, nil
	}
	if c.ledger == nil {
		c.ledger = newLedger(c.dns, c.candidates)
		changed = c.enforcer.addressesWhere(func(*sandbox) bool { return true })
	}
	for _, address := range changed {
		c.ledger.place(c.peerAt(address))
	}
	for _, address := range changed {
		c.ledger.protect(address, c.protectionOf(address))
	}
	return c.ledger.finish()
}

func (c *component) protectionOf(address netip.Addr) protection {
	s := c.ownAt(address)
	if s == nil {
		return protection{}
	}
	subject, policies := c.endpoint(address, s.pod), c.policiesIn(s.pod.Namespace)
	p := protect(subject, s.labelsKnown, policies)
	if !c.dns.IsValid() || familyOf(c.dns.Addr()) != familyOf(address) {
		return p
	}
	// The server is no Pod on any node, so the asker's node judges both halves.
	policies, server := append(policies, c.policiesIn(network.DNSService.Namespace)...), c.endpoint(c.dns.Addr(), DNSPod())
	for _, protocol := range dnsProtocols {
		if !Decide(policies, Connection{From: subject, To: server, Protocol: protocol, Port: dnsPort}).Allowed() {
			p.elements = append(p.elements, element{set: noDNS[protocol].in(familyOf(address)), address: address})
		}
	}
	return p
}
