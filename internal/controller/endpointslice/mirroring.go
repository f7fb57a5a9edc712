package endpointslice

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const (
	mirrorManager = "endpointslicemirroring-controller.k8s.io"
	// leaderAnnotation marks Endpoints that serve as a lock.
	leaderAnnotation = "control-plane.alpha.kubernetes.io/leader"
)

var mirrorsByService = managedBy(mirrorManager)

// RunMirroring keeps EndpointSlices that say what the Endpoints of a Service without a selector say.
func RunMirroring(env *loop.Env) {
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
		return replaceMirrors(
			client.List[*discoveryv1.EndpointSlice](env, object.Query{Namespace: key.Namespace, Index: mirrorsByService, Value: key.Name}),
			mirrorsOf(client.Get[*corev1.Service](env, key), client.Get[*endpoints](env, key)))
	})
	loop.Watch(env, client.Scope{}, func(old, service *corev1.Service) { queue.Add(object.KeyOf(loop.Latest(old, service))) })
	loop.Watch(env, client.Scope{}, func(old, e *endpoints) { queue.Add(object.KeyOf(loop.Latest(old, e))) })
	watchSlices(env, queue, mirrorsByService)
}

func mirrorsOf(service *corev1.Service, source *endpoints) (mirrors []*discoveryv1.EndpointSlice) {
	if service == nil || len(service.Spec.Selector) > 0 || source == nil || source.DeletionTimestamp != nil ||
		source.Labels[discoveryv1.LabelSkipMirror] == "true" || metav1.HasAnnotation(source.ObjectMeta, leaderAnnotation) {
		return nil
	}
	meta := metav1.ObjectMeta{
		Namespace: source.Namespace, GenerateName: source.Name + "-", Labels: map[string]string{}, Annotations: maps.Clone(source.Annotations),
		OwnerReferences: []metav1.OwnerReference{adoption.Reference(source)},
	}
	maps.Copy(meta.Labels, source.Labels)
	meta.Labels[discoveryv1.LabelServiceName], meta.Labels[discoveryv1.LabelManagedBy] = source.Name, mirrorManager
	delete(meta.Annotations, corev1.EndpointsLastChangeTriggerTime)
	delete(meta.Annotations, corev1.LastAppliedConfigAnnotation)
	for _, g := range groupsOf(source) {
		for part := range slices.Chunk(g.endpoints, maxLegacyAddresses) {
			mirrors = append(mirrors, &discoveryv1.EndpointSlice{ObjectMeta: meta, AddressType: g.family, Ports: g.ports, Endpoints: part})
		}
	}
	return mirrors
}

func groupsOf(source *endpoints) (gs groups) {
	for _, subset := range source.Subsets {
		var ports []discoveryv1.EndpointPort
		for _, port := range subset.Ports {
			ports = append(ports, discoveryv1.EndpointPort{Name: &port.Name, Protocol: &port.Protocol, Port: &port.Port, AppProtocol: port.AppProtocol})
		}
		addresses := slices.Concat(subset.Addresses, subset.NotReadyAddresses)
		for i, address := range addresses[:min(len(addresses), maxLegacyAddresses)] {
			e := discoveryv1.Endpoint{
				Addresses: []string{address.IP}, Conditions: discoveryv1.EndpointConditions{Ready: new(i < len(subset.Addresses))},
				NodeName: address.NodeName, TargetRef: address.TargetRef,
			}
			if address.Hostname != "" {
				e.Hostname = &address.Hostname
			}
			gs.put(familyOf(address.IP), ports, e)
		}
	}
	return gs
}

// replaceMirrors keeps the slices that are right, rewrites others where it can, and deletes last.
func replaceMirrors(existing, wanted []*discoveryv1.EndpointSlice) loop.Plan {
	spare := slices.DeleteFunc(slices.Clone(existing), func(s *discoveryv1.EndpointSlice) bool { return s.DeletionTimestamp != nil })
	take := func(suits func(*discoveryv1.EndpointSlice) bool) (found *discoveryv1.EndpointSlice) {
		if i := slices.IndexFunc(spare, suits); i >= 0 {
			found = spare[i]
			spare = slices.Delete(spare, i, i+1)
		}
		return found
	}
	wanted = slices.DeleteFunc(wanted, func(want *discoveryv1.EndpointSlice) bool {
		return take(func(s *discoveryv1.EndpointSlice) bool { return object.Equal(s, rewritten(s, want)) }) != nil
	})
	var writes, deletes []loop.Step
	for _, want := range wanted {
		if found := take(func(s *discoveryv1.EndpointSlice) bool { return s.AddressType == want.AddressType }); found != nil {
			writes = append(writes, loop.Write(client.Update(rewritten(found, want))))
		} else {
			writes = append(writes, loop.Write(client.Create(want)))
		}
	}
	for _, slice := range spare {
		deletes = append(deletes, loop.Write(client.Delete(slice)))
	}
	return loop.Do(writes...).Then(deletes...)
}

func rewritten(found, want *discoveryv1.EndpointSlice) *discoveryv1.EndpointSlice {
	draft := object.Shallow(found)
	draft.Labels, draft.Annotations, draft.OwnerReferences = want.Labels, want.Annotations, want.OwnerReferences
	draft.AddressType, draft.Ports, draft.Endpoints = want.AddressType, want.Ports, want.Endpoints
	return draft
}
