// Package dra holds the facts about ResourceClaims that their controllers, the scheduler and the
// node must agree on.
package dra

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/object"
)

// ClaimName names the claim that an entry of a Pod stands for. known is false until it has been
// made from its template. The name is empty if none was needed.
func ClaimName(pod *corev1.Pod, entry *corev1.PodResourceClaim) (name string, known bool) {
	if entry.ResourceClaimName != nil {
		return *entry.ResourceClaimName, true
	}
	for _, status := range pod.Status.ResourceClaimStatuses {
		if status.Name == entry.Name {
			return ptr.Deref(status.ResourceClaimName, ""), true
		}
	}
	return "", false
}

// ClaimNames names each claim that a Pod is known to use, once.
func ClaimNames(pod *corev1.Pod) (names []string) {
	for i := range pod.Spec.ResourceClaims {
		if name, _ := ClaimName(pod, &pod.Spec.ResourceClaims[i]); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

var podsByClaim = &object.Index{Values: func(obj object.Object) []string { return ClaimNames(obj.(*corev1.Pod)) }}

// Users selects the Pods that name a claim.
func Users(claim *resourcev1.ResourceClaim) object.Query {
	return object.Query{Namespace: claim.Namespace, Index: podsByClaim, Value: claim.Name}
}

// ReservedFor reports whether a Pod may use a claim's devices.
func ReservedFor(claim *resourcev1.ResourceClaim, pod *corev1.Pod) bool {
	return slices.ContainsFunc(claim.Status.ReservedFor, func(user resourcev1.ResourceClaimConsumerReference) bool { return user.UID == pod.UID })
}

// Full reports whether a claim can list no more users.
func Full(claim *resourcev1.ResourceClaim) bool {
	return len(claim.Status.ReservedFor) >= resourcev1.ResourceClaimReservedForMaxSize
}

// Reserve returns a copy of a claim that lists a Pod among its users.
func Reserve(claim *resourcev1.ResourceClaim, pod *corev1.Pod) *resourcev1.ResourceClaim {
	reserved := object.Shallow(claim)
	user := resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name, UID: pod.UID}
	reserved.Status.ReservedFor = append(slices.Clip(claim.Status.ReservedFor), user)
	return reserved
}

// IsPod reports whether a user of a claim is a Pod.
func IsPod(user resourcev1.ResourceClaimConsumerReference) bool {
	return user.APIGroup == "" && user.Resource == "pods"
}

// PoolKey names a pool among those of all drivers.
func PoolKey(driver, pool string) string { return driver + "/" + pool }

var slicesByPool = object.IndexBy(func(slice *resourcev1.ResourceSlice) string { return PoolKey(slice.Spec.Driver, slice.Spec.Pool.Name) })

// Pool selects the ResourceSlices of a PoolKey.
func Pool(key string) object.Query { return object.Where(slicesByPool, key) }

// Foreign refuses a claim that a Pod takes to be made from its template, and that is another's.
func Foreign(claim *resourcev1.ResourceClaim, pod *corev1.Pod) error {
	if slices.ContainsFunc(pod.Spec.ResourceClaims, func(entry corev1.PodResourceClaim) bool { return ptr.Deref(entry.ResourceClaimName, "") == claim.Name }) {
		return nil
	}
	return resourceclaim.IsForPod(pod, claim, false)
}
