// Package quota is the arithmetic of ResourceQuota: what an object uses, which quotas count
// it, and whether it fits. Admission charges by it, and the controller recounts by it.
package quota

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/proa-project/proa/internal/object"
)

const (
	countPrefix  = "count/"
	storageInfix = ".storageclass.storage.k8s.io/"
	deviceSuffix = ".deviceclass.resource.k8s.io/devices"
)

// Collection returns the collection whose objects use what a quota calls name, if any do.
func Collection(name corev1.ResourceName) (object.Resource, bool) {
	if counted, is := strings.CutPrefix(string(name), countPrefix); is {
		collection := schema.ParseGroupResource(counted)
		events := collection.Resource == "events" && (collection.Group == "" || collection.Group == "events.k8s.io")
		return collection, !events
	}
	_, ofClass, _ := strings.Cut(string(name), storageInfix)
	switch {
	case slices.Contains(plainCounts, name):
		return corev1.Resource(string(name)), true
	case name == corev1.ResourceServicesNodePorts || name == corev1.ResourceServicesLoadBalancers:
		return corev1.Resource("services"), true
	case name == corev1.ResourceRequestsStorage || ofClass == string(corev1.ResourceRequestsStorage) || ofClass == string(corev1.ResourcePersistentVolumeClaims):
		return corev1.Resource("persistentvolumeclaims"), true
	case strings.HasSuffix(string(name), deviceSuffix):
		return resourcev1.Resource("resourceclaims"), true
	default:
		return corev1.Resource("pods"), ofPods(string(name))
	}
}

// plainCounts are the collections that can be counted without the prefix.
var plainCounts = []corev1.ResourceName{
	corev1.ResourcePods, corev1.ResourceServices, corev1.ResourcePersistentVolumeClaims, corev1.ResourceConfigMaps,
	corev1.ResourceSecrets, corev1.ResourceQuotas, corev1.ResourceReplicationControllers,
}

// Names groups a quota's limits by the collection that uses them. Each group is sorted.
func Names(hard corev1.ResourceList) map[object.Resource][]corev1.ResourceName {
	names := map[object.Resource][]corev1.ResourceName{}
	for _, name := range slices.Sorted(maps.Keys(hard)) {
		if collection, used := Collection(name); used {
			names[collection] = append(names[collection], name)
		}
	}
	return names
}

// Usage returns what an object uses, under every name that a quota could give it. Time
// matters only for an object that is being deleted.
func Usage(collection object.Resource, obj object.Object, now time.Time) corev1.ResourceList {
	used := corev1.ResourceList{corev1.ResourceName(countPrefix + collection.String()): count(1)}
	if pod, is := obj.(*corev1.Pod); is && released(pod, now) {
		return used
	}
	if name := corev1.ResourceName(collection.String()); slices.Contains(plainCounts, name) {
		used[name] = count(1)
	}
	switch typed := obj.(type) {
	case *corev1.Pod:
		podUsage(used, typed)
	case *corev1.Service:
		serviceUsage(used, &typed.Spec)
	case *corev1.PersistentVolumeClaim:
		storageUsage(used, typed)
	case *resourcev1.ResourceClaim:
		deviceUsage(used, typed)
	}
	return used
}

func count(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.DecimalSI) }

// Add adds the named amounts to sum. It changes no Quantity in place, so sum may be a shallow copy.
func Add(sum, amounts corev1.ResourceList, names []corev1.ResourceName) {
	for _, name := range names {
		total := sum[name].DeepCopy()
		total.Add(amounts[name])
		sum[name] = total
	}
}

// Subtract is the reverse of Add.
func Subtract(sum, amounts corev1.ResourceList, names []corev1.ResourceName) {
	for _, name := range names {
		rest := sum[name].DeepCopy()
		rest.Sub(amounts[name])
		sum[name] = rest
	}
}

// Exceeds reports whether a is more than b.
func Exceeds(a, b resource.Quantity) bool { return a.Cmp(b) > 0 }
