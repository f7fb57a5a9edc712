package endpointslice

import (
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/object"
)

const endpointsPerSlice = 100

// changes lists the slices to write, of which those without a name are new, and to delete.
type changes struct {
	put, remove []*discoveryv1.EndpointSlice
}

// reconcile makes the slices hold the wanted endpoints, rewriting as few as it can.
func reconcile(service *corev1.Service, wanted groups, existing []*discoveryv1.EndpointSlice) changes {
	// An empty slice tells "no endpoints" from "not looked at yet".
	for _, family := range familiesOf(service) {
		if !slices.ContainsFunc(wanted, func(g *group) bool { return g.family == family }) {
			wanted = append(wanted, &group{family: family})
		}
	}
	var c changes
	held := make([][]*discoveryv1.EndpointSlice, len(wanted))
	for _, slice := range existing {
		i := slices.IndexFunc(wanted, func(g *group) bool { return g.suits(slice.AddressType, slice.Ports) })
		switch {
		case slice.DeletionTimestamp != nil:
		case i >= 0 && metav1.IsControlledBy(slice, service):
			held[i] = append(held[i], slice)
		default:
			c.remove = append(c.remove, slice)
		}
	}
	for i, g := range wanted {
		c.pack(service, g, held[i])
	}
	c.recycle(service)
	return c
}

func (c *changes) pack(service *corev1.Service, g *group, existing []*discoveryv1.EndpointSlice) {
	unplaced := make(map[string]*discoveryv1.Endpoint, len(g.endpoints))
	for i := range g.endpoints {
		unplaced[g.endpoints[i].TargetRef.Name] = &g.endpoints[i]
	}
	labels := labelsFor(service)
	var touched, untouched []*discoveryv1.EndpointSlice
	for _, slice := range existing {
		draft := object.Shallow(slice)
		draft.Labels, draft.Endpoints = labels, nil
		for _, e := range slice.Endpoints {
			if e.TargetRef != nil && unplaced[e.TargetRef.Name] != nil {
				draft.Endpoints = append(draft.Endpoints, *unplaced[e.TargetRef.Name])
				delete(unplaced, e.TargetRef.Name)
			}
		}
		switch same := len(slice.Endpoints) == 0 || reflect.DeepEqual(draft.Endpoints, slice.Endpoints); {
		case len(draft.Endpoints) == 0 && (len(g.endpoints) > 0 || len(touched)+len(untouched) > 0):
			c.remove = append(c.remove, slice)
		case same && maps.Equal(labels, slice.Labels):
			untouched = append(untouched, draft)
		default:
			touched = append(touched, draft)
		}
	}

	rest := slices.DeleteFunc(slices.Clone(g.endpoints), func(e discoveryv1.Endpoint) bool { return unplaced[e.TargetRef.Name] == nil })
	fill := func(slice *discoveryv1.EndpointSlice) {
		n := min(len(rest), max(endpointsPerSlice-len(slice.Endpoints), 0))
		slice.Endpoints, rest = append(slice.Endpoints, rest[:n]...), rest[n:]
		c.put = append(c.put, slice)
	}
	for _, slice := range touched {
		fill(slice)
	}
	if len(g.endpoints)+len(existing) == 0 {
		fill(newSlice(service, g))
	}
	for len(rest) > 0 {
		// One new slice is cheaper to send than changes to several that have a little room.
		if i := slices.IndexFunc(untouched, func(s *discoveryv1.EndpointSlice) bool { return len(s.Endpoints)+len(rest) <= endpointsPerSlice }); i >= 0 {
			fill(untouched[i])
		} else {
			fill(newSlice(service, g))
		}
	}
}

// recycle turns a create and a delete into one update.
func (c *changes) recycle(service *corev1.Service) {
	for _, slice := range c.put {
		i := slices.IndexFunc(c.remove, func(spare *discoveryv1.EndpointSlice) bool {
			return spare.AddressType == slice.AddressType && metav1.IsControlledBy(spare, service)
		})
		if slice.Name == "" && i >= 0 {
			slice.ObjectMeta = c.remove[i].ObjectMeta
			slice.Labels = labelsFor(service)
			c.remove = slices.Delete(c.remove, i, i+1)
		}
	}
}

func newSlice(service *corev1.Service, g *group) *discoveryv1.EndpointSlice {
	return &discoveryv1.EndpointSlice{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: service.Namespace, GenerateName: service.Name + "-", Labels: labelsFor(service),
			OwnerReferences: []metav1.OwnerReference{adoption.Reference(service)},
		},
		AddressType: g.family, Ports: g.ports,
	}
}

func labelsFor(service *corev1.Service) map[string]string {
	return inheritedLabels(service, map[string]string{discoveryv1.LabelServiceName: service.Name, discoveryv1.LabelManagedBy: manager})
}

func inheritedLabels(service *corev1.Service, own map[string]string) map[string]string {
	labels := map[string]string{}
	maps.Copy(labels, service.Labels)
	maps.Copy(labels, own)
	delete(labels, corev1.IsHeadlessService)
	if service.Spec.ClusterIP == corev1.ClusterIPNone {
		labels[corev1.IsHeadlessService] = ""
	}
	return labels
}
