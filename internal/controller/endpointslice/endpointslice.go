// Package endpointslice publishes what stands behind each Service: the Pods that it selects, as
// EndpointSlices and as Endpoints, and the Endpoints that users write, as EndpointSlices.
package endpointslice

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const manager = "endpointslice-controller.k8s.io"

var slicesByService = managedBy(manager)

// managedBy indexes a manager's slices by their Service.
func managedBy(name string) *object.Index {
	return &object.Index{Values: func(obj object.Object) []string {
		if set := obj.GetLabels(); set[discoveryv1.LabelManagedBy] == name && set[discoveryv1.LabelServiceName] != "" {
			return []string{set[discoveryv1.LabelServiceName]}
		}
		return nil
	}}
}

// watchSlices wakes the Services of the slices in an index.
func watchSlices(env *loop.Env, queue *loop.Queue[object.Key], index *object.Index) {
	loop.Watch(env, client.Scope{}, func(old, slice *discoveryv1.EndpointSlice) {
		for _, version := range [...]*discoveryv1.EndpointSlice{old, slice} {
			if version == nil {
				continue
			}
			for _, service := range index.Values(version) {
				queue.Add(object.Key{Namespace: version.Namespace, Name: service})
			}
		}
	})
}

type controller struct {
	env   *loop.Env
	queue *loop.Queue[object.Key]
	// only, if set, holds the Services that are looked after.
	only []object.Key
}

// Run is the controller as a component.
func Run(env *loop.Env) { run(env, nil) }

// For returns a controller of some Services alone.
func For(services []object.Key) loop.Component { return func(env *loop.Env) { run(env, services) } }

func run(env *loop.Env, only []object.Key) {
	env.SetEventSource(corev1.EventSource{Component: "endpoint-slice-controller"})
	c := &controller{env: env, only: only}
	c.queue = loop.NewQueue(env, c.decide)
	loop.Watch(env, client.Scope{}, func(old, service *corev1.Service) { c.queue.Add(object.KeyOf(loop.Latest(old, service))) })
	watchSlices(env, c.queue, slicesByService)
	watchPods(env, c.queue)
	loop.Watch(env, client.Scope{}, func(old, node *corev1.Node) {
		if old == nil || node == nil || old.Labels[corev1.LabelTopologyZone] != node.Labels[corev1.LabelTopologyZone] {
			for _, pod := range client.List[*corev1.Pod](env, object.Query{Index: object.ByNode, Value: loop.Latest(old, node).Name}) {
				wakeServices(env, c.queue, pod)
			}
		}
	})
}

// decide leaves the slices of a deleted Service to the garbage collector, and those of one
// that has lost its selector as they are.
func (c *controller) decide(key object.Key) loop.Plan {
	service := client.Get[*corev1.Service](c.env, key)
	if service == nil || !selects(service) || c.only != nil && !slices.Contains(c.only, key) {
		return loop.Plan{}
	}
	var groups groups
	for _, pod := range selectedPods(c.env, service) {
		node := client.Get[*corev1.Node](c.env, object.Key{Name: pod.Spec.NodeName})
		if node != nil || service.Spec.PublishNotReadyAddresses {
			groups.add(service, pod, node)
		}
	}
	existing := client.List[*discoveryv1.EndpointSlice](c.env, object.Query{Namespace: key.Namespace, Index: slicesByService, Value: key.Name})
	changes := reconcile(service, groups, existing)

	var writes, deletes []loop.Step
	for _, slice := range changes.put {
		slice.Annotations = maps.Clone(slice.Annotations)
		metav1.SetMetaDataAnnotation(&slice.ObjectMeta, corev1.EndpointsLastChangeTriggerTime, c.env.Now().UTC().Format(time.RFC3339))
		if slice.Name != "" {
			writes = append(writes, c.step(service, client.Update(slice)))
		} else if service.DeletionTimestamp == nil {
			writes = append(writes, c.step(service, client.Create(slice)))
		}
	}
	for _, slice := range changes.remove {
		deletes = append(deletes, c.step(service, client.Delete(slice)))
	}
	return loop.Do(writes...).Then(deletes...)
}

func (c *controller) step(service *corev1.Service, write client.Write) loop.Step {
	return loop.Write(write).Done(func(result client.Result) {
		if apierrors.ReasonForError(result.Err) != metav1.StatusReasonUnknown && !apierrors.HasStatusCause(result.Err, corev1.NamespaceTerminatingCause) {
			c.env.Record(loop.Warning(service, "FailedToUpdateEndpointSlices",
				"Error updating Endpoint Slices for Service %s: %v", object.KeyOf(service), result.Err))
		}
	})
}
