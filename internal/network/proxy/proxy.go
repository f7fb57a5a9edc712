// Package proxy keeps a node's kernel in step with the cluster's Services and its Pods' host ports.
package proxy

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network"
	"github.com/proa-project/proa/internal/object"
)

// Kernel carries connections to Services. A *network.Host is one.
type Kernel interface {
	ReplaceServices(all network.Services) error
	UpdateServices(changed network.Services) error
}

// Config describes a proxy.
type Config struct {
	Place
	Kernel Kernel
	Health *Health
	// Services and HostPorts say which it serves.
	Services, HostPorts bool
}

// owner is a Service or a Pod.
type owner struct {
	pod bool
	key object.Key
}

type claim struct {
	owner
	target *network.Target
}

type proxy struct {
	Config
	env   *loop.Env
	queue *loop.Queue[task]

	// inStep is false until the kernel has taken a full replacement, and after any failure.
	inStep    bool
	dirty     map[owner]bool
	frontends map[owner][]network.Frontend
	// claims may have several for a frontend: external addresses are anyone's to name, and a cluster
	// address can pass to another Service before the proxy hears that the first has gone.
	claims   map[network.Frontend][]claim
	reports  map[object.Key]report
	podPorts map[object.Key]network.Services
}

// With one key for the kernel, all that changes during a transaction goes into the next.
type task int

const (
	programming task = iota
	reporting
)

// Component returns a proxy.
func Component(config Config) loop.Component {
	return func(env *loop.Env) {
		p := &proxy{
			Config: config, env: env, dirty: map[owner]bool{}, podPorts: map[object.Key]network.Services{},
			frontends: map[owner][]network.Frontend{}, claims: map[network.Frontend][]claim{}, reports: map[object.Key]report{},
		}
		p.queue = loop.NewQueue(env, p.decide)
		p.queue.MaxBackOff = 10 * time.Second
		p.queue.Add(programming)
		if p.Services {
			p.watchServices()
		}
		if p.HostPorts {
			loop.Watch(env, client.Scope{Node: p.Node}, func(old, pod *corev1.Pod) {
				key, ports := object.KeyOf(loop.Latest(old, pod)), p.hostPorts(pod)
				if len(ports)+len(p.podPorts[key]) == 0 {
					return
				}
				if p.podPorts[key] = ports; len(ports) == 0 {
					delete(p.podPorts, key)
				}
				p.touch(owner{pod: true, key: key})
			})
		}
	}
}

func (p *proxy) touch(o owner) {
	p.dirty[o] = true
	p.queue.Add(programming)
}

func (p *proxy) watchServices() {
	loop.Watch(p.env, client.Scope{}, func(old, service *corev1.Service) { p.touch(owner{key: object.KeyOf(loop.Latest(old, service))}) })
	loop.Watch(p.env, client.Scope{}, func(old, slice *discoveryv1.EndpointSlice) {
		for _, s := range []*discoveryv1.EndpointSlice{old, slice} {
			if s != nil && s.Labels[discoveryv1.LabelServiceName] != "" {
				p.touch(owner{key: object.Key{Namespace: s.Namespace, Name: s.Labels[discoveryv1.LabelServiceName]}})
			}
		}
	})
	if p.Node == "" {
		return
	}
	loop.Watch(p.env, client.Scope{Name: p.Node}, func(_, node *corev1.Node) {
		if node != nil && node.Labels[corev1.LabelTopologyZone] != p.zone {
			p.zone = node.Labels[corev1.LabelTopologyZone]
			for o := range p.frontends {
				p.touch(o)
			}
		}
	})
}

func (p *proxy) decide(t task) loop.Plan {
	if t == reporting {
		return p.decideHealth()
	}
	changed := network.Services{}
	for o := range p.dirty {
		p.reclaim(o, changed)
	}
	// A cleared map would keep its size, and each later pass would pay for it.
	p.dirty = map[owner]bool{}
	apply := p.Kernel.UpdateServices
	if !p.inStep {
		apply = p.Kernel.ReplaceServices
		for frontend := range p.claims {
			changed[frontend] = nil
		}
	} else if len(changed) == 0 {
		return loop.Plan{}
	}
	for frontend := range changed {
		if claims := p.claims[frontend]; len(claims) > 0 {
			changed[frontend] = slices.MinFunc(claims, precedence).target
		}
	}
	return loop.Do(loop.Effect(func(context.Context) error { return apply(changed) }).
		Done(func(result client.Result) { p.inStep = result.Err == nil }))
}

// precedence keeps a cluster address from being taken by naming it as an external one.
func precedence(a, b claim) int {
	return cmp.Or(cmp.Compare(a.target.Reach, b.target.Reach), cmp.Compare(a.key.Namespace, b.key.Namespace), cmp.Compare(a.key.Name, b.key.Name))
}

// reclaim replaces an owner's claims, and lists their frontends in changed.
func (p *proxy) reclaim(o owner, changed network.Services) {
	for _, frontend := range p.frontends[o] {
		changed[frontend] = nil
		if p.claims[frontend] = slices.DeleteFunc(p.claims[frontend], func(c claim) bool { return c.owner == o }); len(p.claims[frontend]) == 0 {
			delete(p.claims, frontend)
		}
	}
	delete(p.frontends, o)
	for frontend, target := range p.wanted(o) {
		changed[frontend] = nil
		p.claims[frontend], p.frontends[o] = append(p.claims[frontend], claim{o, target}), append(p.frontends[o], frontend)
	}
}

func (p *proxy) wanted(o owner) (wanted network.Services) {
	if o.pod {
		return p.podPorts[o.key]
	}
	before := p.reports[o.key]
	delete(p.reports, o.key)
	if service := client.Get[*corev1.Service](p.env, o.key); service != nil {
		found := client.List[*discoveryv1.EndpointSlice](p.env, client.Labelled(o.key.Namespace, discoveryv1.LabelServiceName, o.key.Name))
		if wanted = p.resolve(service, found); len(wanted) > 0 && service.Spec.HealthCheckNodePort != 0 && p.Node != "" {
			p.reports[o.key] = p.report(service, found)
		}
	}
	if p.reports[o.key] != before {
		p.queue.Add(reporting)
	}
	return wanted
}

func (p *proxy) decideHealth() loop.Plan {
	reports := map[netip.AddrPort]report{}
	for _, r := range p.reports {
		for _, gateway := range p.Gateways {
			reports[netip.AddrPortFrom(gateway, r.port)] = r
		}
	}
	return loop.Do(loop.Effect(func(context.Context) error { return p.Health.set(reports) }))
}
