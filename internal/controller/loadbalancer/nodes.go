package loadbalancer

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const sshPort, firstNodePort, lastNodePort = 22, 30000, 32767

func portName(port corev1.ServicePort) string { return fmt.Sprint(port.Port, "/", port.Protocol) }

// byPort holds the Services that have been given addresses.
var byPort = &object.Index{Values: func(obj object.Object) (values []string) {
	if service := obj.(*corev1.Service); served(service) && len(service.Status.LoadBalancer.Ingress) > 0 {
		for _, port := range service.Spec.Ports {
			values = append(values, portName(port))
		}
	}
	return values
}}

// sharedNodes gives every Service the addresses of all the nodes, so a port can serve only one.
type sharedNodes struct {
	Config
	reader client.Reader
}

func shareNodes(env *loop.Env, config Config, changed func()) *sharedNodes {
	s := &sharedNodes{config, env}
	loop.Watch(env, client.Scope{}, func(old, node *corev1.Node) {
		if !slices.Equal(s.addressesOf(old), s.addressesOf(node)) {
			changed()
		}
	})
	return s
}

// addressesOf returns the internal addresses of a node that can take traffic. Those are the ones that its proxy sees.
func (s *sharedNodes) addressesOf(node *corev1.Node) (addresses []netip.Addr) {
	if node == nil || !podstate.NodeReady(node) {
		return nil
	}
	if _, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]; excluded {
		return nil
	}
	for _, listed := range node.Status.Addresses {
		if address, err := netip.ParseAddr(listed.Address); err == nil && listed.Type == corev1.NodeInternalIP && s.Reachable(address) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

func (s *sharedNodes) addresses(service *corev1.Service) ([]netip.Addr, error) {
	const cure = "load balancers share the nodes' addresses unless --load-balancer-range gives them their own"
	for _, port := range service.Spec.Ports {
		if port.Protocol == corev1.ProtocolTCP && slices.Contains(s.Reserved, port.Port) {
			return nil, fmt.Errorf("the cluster itself needs port %s: %s", portName(port), cure)
		}
		if port.Port == sshPort && port.Protocol == corev1.ProtocolTCP || port.Port >= firstNodePort && port.Port <= lastNodePort {
			return nil, fmt.Errorf("port %s is kept for the machines' SSH and for node ports: %s", portName(port), cure)
		}
		for _, holder := range client.List[*corev1.Service](s.reader, object.Query{Index: byPort, Value: portName(port)}) {
			if holder.UID != service.UID {
				return nil, fmt.Errorf("the Service %s has port %s: %s", object.KeyOf(holder), portName(port), cure)
			}
		}
	}
	addresses := []netip.Addr{s.Host}
	if !s.Host.IsValid() {
		addresses = nil
		for _, node := range client.List[*corev1.Node](s.reader, object.Query{}) {
			addresses = append(addresses, s.addressesOf(node)...)
		}
	}
	addresses = slices.DeleteFunc(addresses, func(a netip.Addr) bool {
		return !slices.Contains(service.Spec.IPFamilies, familyOf(a)) || service.Spec.LoadBalancerIP != "" && a.String() != service.Spec.LoadBalancerIP
	})
	if len(addresses) == 0 {
		return nil, errors.New("no Ready node has an address that suits the Service's families and loadBalancerIP: " + cure)
	}
	return addresses, nil
}
