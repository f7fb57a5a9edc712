package endpointslice

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

//nolint:staticcheck // deprecated, but still served
type (
	endpoints      = corev1.Endpoints
	endpointSubset = corev1.EndpointSubset
)

const (
	legacyManagerLabel = "endpoints.kubernetes.io/managed-by"
	legacyManager      = "endpoint-controller"
	// maxLegacyAddresses is as many as an Endpoints object holds, and as are mirrored of one subset.
	maxLegacyAddresses = 1000
)

type legacy struct {
	env *loop.Env
	// orphaned holds the Endpoints that were there when their Service went. Others without a
	// Service stay, since a manifest may make them first.
	orphaned map[object.Key]types.UID
}

// RunLegacy keeps the Endpoints object of each Service that selects Pods.
func RunLegacy(env *loop.Env) {
	env.SetEventSource(corev1.EventSource{Component: legacyManager})
	c := &legacy{env: env, orphaned: map[object.Key]types.UID{}}
	queue := loop.NewQueue(env, c.decide)
	loop.Watch(env, client.Scope{}, func(old, service *corev1.Service) {
		key := object.KeyOf(loop.Latest(old, service))
		if found := client.Get[*endpoints](env, key); service == nil && found != nil {
			c.orphaned[key] = found.UID
		}
		queue.Add(key)
	})
	loop.Watch(env, client.Scope{}, func(old, e *endpoints) { queue.Add(object.KeyOf(loop.Latest(old, e))) })
	watchPods(env, queue)
}

func (c *legacy) decide(key object.Key) loop.Plan {
	service, found := client.Get[*corev1.Service](c.env, key), client.Get[*endpoints](c.env, key)
	if service == nil && found != nil && found.DeletionTimestamp == nil &&
		(found.UID == c.orphaned[key] || found.Labels[legacyManagerLabel] == legacyManager) {
		return loop.Do(loop.Write(client.Delete(found)))
	}
	if delete(c.orphaned, key); service == nil || !selects(service) {
		return loop.Plan{}
	}
	want, write, reason := &endpoints{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}, client.Create, "FailedToCreateEndpoint"
	if found != nil {
		want, write, reason = object.Shallow(found), client.Update, "FailedToUpdateEndpoint"
	}
	var truncated bool
	want.Subsets, truncated = subsetsOf(service, selectedPods(c.env, service))
	want.Labels = inheritedLabels(service, map[string]string{legacyManagerLabel: legacyManager})
	want.Annotations = maps.Clone(want.Annotations)
	if delete(want.Annotations, corev1.EndpointsOverCapacity); truncated {
		metav1.SetMetaDataAnnotation(&want.ObjectMeta, corev1.EndpointsOverCapacity, "truncated")
	}
	if found != nil && reflect.DeepEqual(want.Subsets, found.Subsets) && maps.Equal(want.Labels, found.Labels) && maps.Equal(want.Annotations, found.Annotations) {
		return loop.Plan{}
	}
	metav1.SetMetaDataAnnotation(&want.ObjectMeta, corev1.EndpointsLastChangeTriggerTime, c.env.Now().UTC().Format(time.RFC3339))
	return loop.Do(loop.Write(write(want)).Done(func(result client.Result) {
		if (apierrors.IsInvalid(result.Err) || apierrors.IsForbidden(result.Err)) && !apierrors.HasStatusCause(result.Err, corev1.NamespaceTerminatingCause) {
			c.env.Record(loop.Warning(service, reason, "Failed to write the Endpoints of Service %s: %v", key, result.Err))
		}
	}))
}

// subsetsOf groups the Pods' addresses of the primary family by their ports. Past the limit it
// keeps the ready ones first.
func subsetsOf(service *corev1.Service, pods []*corev1.Pod) (subsets []endpointSubset, truncated bool) {
	type member struct {
		discoveryv1.Endpoint
		ports []discoveryv1.EndpointPort
	}
	var ready, unready []member
	for _, pod := range pods {
		address, ports := addressOf(pod, familiesOf(service)[0]), portsOf(service, pod)
		switch e := endpointOf(service, pod, nil, address); {
		case address == "", len(ports) == 0 && len(service.Spec.Ports) > 0:
		case *e.Conditions.Ready:
			ready = append(ready, member{e, ports})
		case !*e.Conditions.Terminating:
			unready = append(unready, member{e, ports})
		}
	}
	members := slices.Concat(ready, unready)
	var byPorts groups
	for _, m := range members[:min(len(members), maxLegacyAddresses)] {
		byPorts.put("", m.ports, m.Endpoint)
	}
	for _, g := range byPorts {
		subsets = append(subsets, subsetOf(g))
	}
	return subsets, len(members) > maxLegacyAddresses
}

func subsetOf(g *group) (subset endpointSubset) {
	for _, port := range g.ports {
		subset.Ports = append(subset.Ports, corev1.EndpointPort{Name: *port.Name, Port: *port.Port, Protocol: *port.Protocol, AppProtocol: port.AppProtocol})
	}
	slices.SortStableFunc(g.endpoints, func(a, b discoveryv1.Endpoint) int { return cmp.Compare(a.Addresses[0], b.Addresses[0]) })
	for _, e := range g.endpoints {
		address := corev1.EndpointAddress{IP: e.Addresses[0], Hostname: ptr.Deref(e.Hostname, ""), NodeName: e.NodeName, TargetRef: e.TargetRef}
		if *e.Conditions.Ready {
			subset.Addresses = append(subset.Addresses, address)
		} else {
			subset.NotReadyAddresses = append(subset.NotReadyAddresses, address)
		}
	}
	return subset
}
