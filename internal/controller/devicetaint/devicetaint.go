// Package devicetaint evicts the Pods that use a device which its driver has tainted NoExecute.
package devicetaint

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/dra"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

var claimsByPool = &object.Index{Values: func(obj object.Object) (pools []string) {
	if allocation := obj.(*resourcev1.ResourceClaim).Status.Allocation; allocation != nil {
		for _, result := range allocation.Devices.Results {
			pools = append(pools, dra.PoolKey(result.Driver, result.Pool))
		}
	}
	slices.Sort(pools)
	return slices.Compact(pools)
}}

// Run is the controller as a component.
func Run(env *loop.Env) {
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan { return decide(env, client.Get[*resourcev1.ResourceClaim](env, key)) })
	loop.Watch(env, client.Scope{}, func(old, claim *resourcev1.ResourceClaim) { queue.Add(object.KeyOf(loop.Latest(old, claim))) })
	loop.Watch(env, client.Scope{}, func(old, slice *resourcev1.ResourceSlice) {
		spec := &loop.Latest(old, slice).Spec
		for _, claim := range client.List[*resourcev1.ResourceClaim](env, object.Where(claimsByPool, dra.PoolKey(spec.Driver, spec.Pool.Name))) {
			queue.Add(object.KeyOf(claim))
		}
	})
	loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
		if old != nil && pod != nil && old.Spec.NodeName != pod.Spec.NodeName {
			for _, name := range dra.ClaimNames(pod) {
				queue.Add(object.Key{Namespace: pod.Namespace, Name: name})
			}
		}
	})
}

func decide(env *loop.Env, claim *resourcev1.ResourceClaim) loop.Plan {
	if claim == nil || claim.Status.Allocation == nil {
		return loop.Plan{}
	}
	var due loop.Plan
	for _, result := range claim.Status.Allocation.Devices.Results {
		for _, taint := range taintsOf(env, result) {
			due = due.WakeBy(evictionTime(taint, result.Tolerations))
		}
	}
	if due.WakeAt.IsZero() || env.Now().Before(due.WakeAt) {
		return due
	}
	var marks, deletions []loop.Step
	for _, pod := range client.List[*corev1.Pod](env, dra.Users(claim)) {
		if dra.ReservedFor(claim, pod) && pod.Spec.NodeName != "" && podstate.Active(pod) {
			marks = append(marks, loop.Write(client.MarkDisrupted(pod, "DeletionByDeviceTaintManager", "Device Taint manager: deleting due to NoExecute taint", env.Now())))
			deletions = append(deletions, env.Announce(loop.Write(client.Delete(pod)), loop.Normal(pod, "DeviceTaintManagerEviction", "Marking for deletion")))
		}
	}
	return loop.Do(marks...).Then(deletions...)
}

// taintsOf reads the newest generation of the device's pool.
func taintsOf(r client.Reader, result resourcev1.DeviceRequestAllocationResult) (taints []resourcev1.DeviceTaint) {
	newest := int64(-1)
	for _, slice := range client.List[*resourcev1.ResourceSlice](r, dra.Pool(dra.PoolKey(result.Driver, result.Pool))) {
		if generation := slice.Spec.Pool.Generation; generation > newest {
			newest, taints = generation, nil
		}
		for _, device := range slice.Spec.Devices {
			if device.Name == result.Device && slice.Spec.Pool.Generation == newest {
				taints = device.Taints
			}
		}
	}
	return taints
}

// evictionTime is zero for a taint that never evicts.
func evictionTime(taint resourcev1.DeviceTaint, tolerations []resourcev1.DeviceToleration) time.Time {
	if taint.Effect != resourcev1.DeviceTaintEffectNoExecute {
		return time.Time{}
	}
	const longest = 100 * 365 * 24 * 60 * 60
	var waits []int64
	for _, toleration := range tolerations {
		if resourceclaim.ToleratesTaint(toleration, taint) {
			if toleration.TolerationSeconds == nil {
				return time.Time{}
			}
			waits = append(waits, min(max(*toleration.TolerationSeconds, 0), longest))
		}
	}
	if len(waits) == 0 {
		return taint.TimeAdded.Time
	}
	return taint.TimeAdded.Add(time.Duration(slices.Min(waits)) * time.Second)
}
