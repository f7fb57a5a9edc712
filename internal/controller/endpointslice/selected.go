package endpointslice

import (
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/controller/selection"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

var servicesByAnchor = &object.Index{Values: func(obj object.Object) []string {
	if service := obj.(*corev1.Service); selects(service) {
		return []string{selection.Anchor(service.Spec.Selector)}
	}
	return nil
}}

func selects(service *corev1.Service) bool {
	return len(service.Spec.Selector) > 0 && service.Spec.Type != corev1.ServiceTypeExternalName
}

func matches(service *corev1.Service, pod *corev1.Pod) bool {
	return labels.ValidatedSetSelector(service.Spec.Selector).Matches(labels.Set(pod.Labels))
}

// selectedPods returns those that have an address and have not finished.
func selectedPods(r client.Reader, service *corev1.Service) (pods []*corev1.Pod) {
	query := object.Query{Namespace: service.Namespace, Index: object.ByLabel, Value: selection.Anchor(service.Spec.Selector)}
	for _, pod := range client.List[*corev1.Pod](r, query) {
		if matches(service, pod) && !podstate.Finished(pod) && len(pod.Status.PodIPs) > 0 {
			pods = append(pods, pod)
		}
	}
	return pods
}

// watchPods wakes the Services that a change of a Pod matters to.
func watchPods(env *loop.Env, queue *loop.Queue[object.Key]) {
	loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
		if old == nil || pod == nil || !publishedTheSame(old, pod) {
			wakeServices(env, queue, old)
			wakeServices(env, queue, pod)
		}
	})
}

func publishedTheSame(a, b *corev1.Pod) bool {
	return podstate.Ready(a) == podstate.Ready(b) && podstate.Active(a) == podstate.Active(b) && podstate.Finished(a) == podstate.Finished(b) &&
		a.Spec.NodeName == b.Spec.NodeName && reflect.DeepEqual(a.Status.PodIPs, b.Status.PodIPs) && maps.Equal(a.Labels, b.Labels)
}

func wakeServices(r client.Reader, queue *loop.Queue[object.Key], pod *corev1.Pod) {
	if pod == nil || len(pod.Status.PodIPs) == 0 {
		return
	}
	for _, anchor := range selection.Anchors(pod.Labels) {
		for _, service := range client.List[*corev1.Service](r, object.Query{Namespace: pod.Namespace, Index: servicesByAnchor, Value: anchor}) {
			if matches(service, pod) {
				queue.Add(object.KeyOf(service))
			}
		}
	}
}
