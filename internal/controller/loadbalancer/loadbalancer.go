// Package loadbalancer gives Services of type LoadBalancer their addresses. Each node's
// proxy makes them work.
package loadbalancer

import (
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Config says where addresses come from.
type Config struct {
	// Pool has at most one range of each family. Without it, Services share the nodes' addresses.
	Pool []netip.Prefix
	// Host, if set, stands for all the nodes.
	Host netip.Addr
	// Reserved holds the TCP ports that the cluster itself needs at the nodes' addresses.
	Reserved []int32
	// Reachable reports whether an address is one of a real node.
	Reachable func(netip.Addr) bool
}

// source finds a Service its addresses, or says why there are none.
type source interface {
	addresses(*corev1.Service) ([]netip.Addr, error)
}

// served reports whether a Service is this provider's. One with a class is another's.
func served(s *corev1.Service) bool {
	return s != nil && s.Spec.Type == corev1.ServiceTypeLoadBalancer && s.Spec.LoadBalancerClass == nil
}

const waiting, balanced = "waiting", "balanced"

var byState = &object.Index{Values: func(obj object.Object) []string {
	switch service := obj.(*corev1.Service); {
	case !served(service):
		return nil
	case len(service.Status.LoadBalancer.Ingress) == 0:
		return []string{waiting}
	}
	return []string{balanced}
}}

type provider struct {
	env    *loop.Env
	source source
	// due holds the Services to look at. They take turns, so that no two are offered one address.
	due   []object.Key
	isDue map[object.Key]bool
	queue *loop.Queue[struct{}]
}

// Component returns the provider.
func Component(config Config) loop.Component {
	return func(env *loop.Env) {
		env.SetEventSource(corev1.EventSource{Component: "service-controller"})
		p := &provider{env: env, source: &pool{reader: env, ranges: config.Pool}, isDue: map[object.Key]bool{}}
		p.queue = loop.NewQueue(env, p.decide)
		if len(config.Pool) == 0 {
			p.source = shareNodes(env, config, func() { p.wakeAll(waiting); p.wakeAll(balanced) })
		}
		loop.Watch(env, client.Scope{}, func(old, service *corev1.Service) {
			changed := old == nil || service == nil || !object.Equal(old.Spec, service.Spec)
			// A status that another provider writes is left until the next change, or the two would never rest.
			if served(service) && (changed || len(service.Status.LoadBalancer.Ingress) == 0 && len(old.Status.LoadBalancer.Ingress) > 0) {
				p.wake(object.KeyOf(service))
			}
			if served(old) && changed {
				p.wakeAll(waiting)
			}
		})
	}
}

func (p *provider) wake(key object.Key) {
	if !p.isDue[key] {
		p.isDue[key], p.due = true, append(p.due, key)
	}
	p.queue.Add(struct{}{})
}

func (p *provider) wakeAll(state string) {
	for _, service := range client.List[*corev1.Service](p.env, object.Query{Index: byState, Value: state}) {
		p.wake(object.KeyOf(service))
	}
}

func (p *provider) decide(struct{}) loop.Plan {
	for len(p.due) > 0 {
		key := p.due[0]
		p.due = p.due[1:]
		delete(p.isDue, key)
		service := client.Get[*corev1.Service](p.env, key)
		if !served(service) || service.DeletionTimestamp != nil {
			continue
		}
		addresses, err := p.source.addresses(service)
		if err != nil {
			p.env.Record(loop.Warning(service, "SyncLoadBalancerFailed", "Error syncing load balancer: %v", err))
		}
		if !slices.Equal(addresses, held(service)) {
			return p.publish(service, addresses)
		}
	}
	return loop.Plan{}
}

func (p *provider) publish(service *corev1.Service, addresses []netip.Addr) loop.Plan {
	given := object.Shallow(service)
	given.Status.LoadBalancer.Ingress = nil
	for _, address := range addresses {
		given.Status.LoadBalancer.Ingress = append(given.Status.LoadBalancer.Ingress, corev1.LoadBalancerIngress{IP: address.String()})
	}
	return loop.Do(loop.Write(client.UpdateStatus(given)).Done(func(result client.Result) {
		if key := object.KeyOf(service); result.Err != nil {
			// It goes to the back, and the loop comes again after its back-off.
			p.isDue[key], p.due = true, append(p.due, key)
			return
		}
		if len(addresses) > 0 {
			p.env.Record(loop.Normal(service, "EnsuredLoadBalancer", "Ensured load balancer"))
		}
		if len(held(service)) > 0 {
			p.wakeAll(waiting)
		}
		p.queue.Add(struct{}{})
	}))
}

// held returns the addresses in a Service's status.
func held(service *corev1.Service) (addresses []netip.Addr) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		if address, err := netip.ParseAddr(ingress.IP); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func familyOf(address netip.Addr) corev1.IPFamily {
	if address.Is4() {
		return corev1.IPv4Protocol
	}
	return corev1.IPv6Protocol
}
