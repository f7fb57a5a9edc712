// Package proxy keeps a node's kernel in step with the cluster's Services.
package proxy

import (
	"context"
	"maps"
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

type proxy struct {
	env    *loop.Env
	kernel Kernel
	node   string

	// inStep is false until the kernel has taken a full replacement, and after any failure.
	inStep    bool
	dirty     map[object.Key]bool
	frontends map[object.Key][]network.Frontend
	// owners tells whose a frontend is, since an address can pass to another Service before
	// the proxy hears that the first has gone.
	owners map[network.Frontend]object.Key
}

// Component returns the proxy of the named node.
func Component(kernel Kernel, node string) loop.Component {
	return func(env *loop.Env) {
		p := &proxy{
			env: env, kernel: kernel, node: node, dirty: map[object.Key]bool{},
			frontends: map[object.Key][]network.Frontend{}, owners: map[network.Frontend]object.Key{},
		}
		// With one key, all that changes during a transaction goes into the next.
		queue := loop.NewQueue(env, p.decide)
		queue.MaxBackOff = 10 * time.Second
		const key = "services"
		queue.Add(key)
		touch := func(service object.Key) {
			p.dirty[service] = true
			queue.Add(key)
		}
		loop.Watch(env, client.Scope{}, func(old, service *corev1.Service) { touch(object.KeyOf(loop.Latest(old, service))) })
		loop.Watch(env, client.Scope{}, func(old, slice *discoveryv1.EndpointSlice) {
			for _, s := range []*discoveryv1.EndpointSlice{old, slice} {
				if s != nil && s.Labels[discoveryv1.LabelServiceName] != "" {
					touch(object.Key{Namespace: s.Namespace, Name: s.Labels[discoveryv1.LabelServiceName]})
				}
			}
		})
	}
}

func (p *proxy) decide(string) loop.Plan {
	apply := p.kernel.UpdateServices
	if !p.inStep {
		apply = p.kernel.ReplaceServices
		for key := range p.frontends {
			p.dirty[key] = true
		}
	}
	changed := network.Services{}
	for key := range p.dirty {
		p.release(key, changed)
	}
	for key := range p.dirty {
		p.claim(key, changed)
	}
	// A cleared map would keep its size, and each later pass would pay for it.
	p.dirty = map[object.Key]bool{}
	if p.inStep && len(changed) == 0 {
		return loop.Plan{}
	}
	return loop.Do(loop.Effect(func(context.Context) error { return apply(changed) }).
		Done(func(result client.Result) { p.inStep = result.Err == nil }))
}

func (p *proxy) release(key object.Key, changed network.Services) {
	for _, frontend := range p.frontends[key] {
		if p.owners[frontend] == key {
			changed[frontend] = nil
			delete(p.owners, frontend)
		}
	}
	delete(p.frontends, key)
}

func (p *proxy) claim(key object.Key, changed network.Services) {
	service := client.Get[*corev1.Service](p.env, key)
	if service == nil {
		return
	}
	slices := client.List[*discoveryv1.EndpointSlice](p.env, client.Labelled(key.Namespace, discoveryv1.LabelServiceName, key.Name))
	wanted := resolve(service, slices, p.node)
	maps.Copy(changed, wanted)
	for frontend := range wanted {
		p.owners[frontend] = key
		p.frontends[key] = append(p.frontends[key], frontend)
	}
}
