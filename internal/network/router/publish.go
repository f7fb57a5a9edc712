package router

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/router/table"
	"github.com/proa-project/proa/internal/object"
)

const (
	nameLabel = "app.kubernetes.io/name"
	// These list the keys that were copied from a Gateway, so that they can be told from others'.
	copiedLabels      = "proa.dev/copied-labels"
	copiedAnnotations = "proa.dev/copied-annotations"
	portPrefix        = "port-"
)

// front is a set of ports at one address: those of a Gateway, or of all Ingresses. It is
// published as a Service and an EndpointSlice with the same key.
type front struct {
	key   object.Key
	ports []*table.Port
	// The rest is for a Gateway.
	owner               *metav1.OwnerReference
	address             string
	labels, annotations map[string]string
}

// made reports whether the router made an object for this front, or for an earlier one of its name.
func (f front) made(obj metav1.Object) bool {
	if f.owner == nil {
		return obj.GetLabels()[nameLabel] == Name
	}
	owner := metav1.GetControllerOfNoCopy(obj)
	return owner != nil && owner.Kind == f.owner.Kind && owner.Name == f.owner.Name
}

func (f front) obstacle(service *corev1.Service, slice *discoveryv1.EndpointSlice) error {
	if service != nil && !f.made(service) || slice != nil && !f.made(slice) {
		return fmt.Errorf("the router needs the name %s for a Service and an EndpointSlice, and someone else has taken it", f.key)
	}
	return nil
}

func (f front) remove(service *corev1.Service, slice *discoveryv1.EndpointSlice) (steps []loop.Step) {
	if service != nil && f.made(service) && service.DeletionTimestamp == nil {
		steps = append(steps, loop.Write(client.Delete(service)))
	}
	if slice != nil && f.made(slice) && slice.DeletionTimestamp == nil {
		steps = append(steps, loop.Write(client.Delete(slice)))
	}
	return steps
}

// publish returns the writes that lead each port to its socket. What does not bear on that is left to others.
func (f front) publish(found *corev1.Service, foundSlice *discoveryv1.EndpointSlice, address netip.Addr, sockets map[int32]int32) (writes []client.Write) {
	service := new(ptr.Deref(found, corev1.Service{Spec: corev1.ServiceSpec{
		AllocateLoadBalancerNodePorts: new(false), IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol},
	}}))
	slice := new(ptr.Deref(foundSlice, discoveryv1.EndpointSlice{AddressType: discoveryv1.AddressTypeIPv4}))
	f.describe(&service.ObjectMeta, f.labels, f.annotations)
	f.describe(&slice.ObjectMeta, nil, nil)
	slice.Labels[discoveryv1.LabelServiceName], slice.Labels[discoveryv1.LabelManagedBy] = f.key.Name, Name
	slice.Endpoints = []discoveryv1.Endpoint{{Addresses: []string{address.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}}

	spec, before := &service.Spec, service.Spec.Ports
	spec.Type, spec.Selector, spec.Ports, slice.Ports = corev1.ServiceTypeLoadBalancer, nil, nil, nil
	if f.owner != nil {
		spec.LoadBalancerIP = f.address
	}
	for _, number := range slices.Sorted(maps.Keys(sockets)) {
		port := corev1.ServicePort{Name: fmt.Sprint(portPrefix, number), Protocol: corev1.ProtocolTCP, Port: number, TargetPort: intstr.FromInt32(sockets[number])}
		if i := slices.IndexFunc(before, func(old corev1.ServicePort) bool { return old.Port == number }); i >= 0 {
			port.NodePort = before[i].NodePort
		}
		spec.Ports = append(spec.Ports, port)
		slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: new(sockets[number])})
	}
	return slices.Concat(mend(slice, foundSlice), mend(service, found))
}

// mend returns the write that makes found into want, if one is needed.
func mend[T interface {
	comparable
	object.Object
}](want, found T) []client.Write {
	var none T
	switch {
	case found == none:
		return []client.Write{client.Create(want)}
	case object.Equal(want, found):
		return nil
	}
	return []client.Write{client.Update(want)}
}

func (f front) describe(meta *metav1.ObjectMeta, labels, annotations map[string]string) {
	meta.Namespace, meta.Name = f.key.Namespace, f.key.Name
	if f.owner != nil {
		meta.OwnerReferences = []metav1.OwnerReference{*f.owner}
	}
	replace := func(found map[string]string, record string, copied map[string]string) map[string]string {
		merged := map[string]string{}
		maps.Copy(merged, found)
		for key := range strings.SplitSeq(meta.Annotations[record], ",") {
			delete(merged, key)
		}
		maps.Copy(merged, copied)
		return merged
	}
	meta.Labels, meta.Annotations = replace(meta.Labels, copiedLabels, labels), replace(meta.Annotations, copiedAnnotations, annotations)
	meta.Labels[nameLabel] = Name
	for record, copied := range map[string]map[string]string{copiedLabels: labels, copiedAnnotations: annotations} {
		if delete(meta.Annotations, record); len(copied) > 0 {
			meta.Annotations[record] = strings.Join(slices.Sorted(maps.Keys(copied)), ",")
		}
	}
}

// socketsOf returns the socket that a slice gives for each port.
func socketsOf(slice *discoveryv1.EndpointSlice) map[int32]int32 {
	sockets := map[int32]int32{}
	for _, port := range ptr.Deref(slice, discoveryv1.EndpointSlice{}).Ports {
		if number, err := strconv.ParseUint(strings.TrimPrefix(ptr.Deref(port.Name, ""), portPrefix), 10, 16); err == nil && port.Port != nil {
			sockets[int32(number)] = *port.Port
		}
	}
	return sockets
}
