package simulation

import (
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/object"
)

func nodesAtRest(v verdict, _ change) {
	for _, node := range all[*corev1.Node](v.run) {
		ready := slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
		})
		v.require(ready && len(node.Spec.Taints) == 0, "%s is not ready, or has the taints %v", node, node.Spec.Taints)
		v.require(len(list[*resourcev1.ResourceSlice](v.run, object.Where(object.ByNode, node.Name))) == 1, "%s does not publish its device", node)
	}
}

// podsAtRest has every Pod ready at an address of its own, or finished, unless it cannot be.
func podsAtRest(v verdict, _ change) {
	addresses := sets.New[string]()
	for _, pod := range all[*corev1.Pod](v.run) {
		switch {
		case !unfinished(pod):
			v.require(!v.runs(pod) && len(pod.Finalizers) == 0, "%s has finished, but runs or has the finalizers %v", pod, pod.Finalizers)
		case pod.Spec.NodeName == "":
			v.saw("Pod left waiting")
			node := v.nodeFor(pod)
			v.require(node == "", "%s waits, though %s would take it", pod, node)
		case !v.lacksClaim(pod):
			v.require(serving(pod) && v.runs(pod), "%s does not run on %s, or is not ready", pod, pod.Spec.NodeName)
			v.require(!addresses.Has(pod.Status.PodIP), "%s shares the address %s", pod, pod.Status.PodIP)
			addresses.Insert(pod.Status.PodIP)
		}
	}
}

// waits reports whether any of some Pods is not ready. podsAtRest sees that it has a reason.
func waits(pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return active(pod) && !serving(pod) })
}

func outdated(pods []*corev1.Pod, template *corev1.PodTemplateSpec) []*corev1.Pod {
	return where(pods, func(pod *corev1.Pod) bool {
		return active(pod) && pod.Annotations[versionAnnotation] != template.Annotations[versionAnnotation]
	})
}

// replicasAtRest has each ReplicaSet at its size and each rollout done, unless a quota or a Pod that
// cannot run holds it up.
func replicasAtRest(v verdict, _ change) {
	for _, rs := range all[*appsv1.ReplicaSet](v.run) {
		pods := where(owned[*corev1.Pod](v.run, rs), active)
		missing := int(*rs.Spec.Replicas) - len(pods)
		v.require(missing == 0 || missing > 0 && v.overQuota(rs.Namespace, &rs.Spec.Template), "%s has %d Pods of %d", rs, len(pods), *rs.Spec.Replicas)
		v.require(rs.Status.ObservedGeneration == rs.Generation && int(rs.Status.Replicas) == len(pods) && int(rs.Status.AvailableReplicas) == len(where(pods, serving)),
			"%s has the wrong status", rs)
	}
	for _, d := range all[*appsv1.Deployment](v.run) {
		pods := where(v.podsOf(d), active)
		done := len(pods) == int(*d.Spec.Replicas) && len(outdated(pods, &d.Spec.Template)) == 0
		v.require(done || waits(pods) || v.overQuota(d.Namespace, &d.Spec.Template), "%s has not rolled out", d)
		v.require(d.Status.ObservedGeneration == d.Generation && int(d.Status.Replicas) == len(pods) && int(d.Status.AvailableReplicas) == len(where(pods, serving)),
			"%s has the wrong status", d)
	}
}

func wantedBy(set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	return must(strconv.Atoi(pod.Labels[appsv1.PodIndexLabel])) < int(*set.Spec.Replicas)
}

func statefulAtRest(v verdict, _ change) {
	for _, set := range all[*appsv1.StatefulSet](v.run) {
		if set.DeletionTimestamp != nil { // noOrphans sees that it has a reason
			continue
		}
		pods := owned[*corev1.Pod](v.run, set)
		wanted := where(pods, func(pod *corev1.Pod) bool { return active(pod) && wantedBy(set, pod) })
		done := len(pods) == len(wanted) && len(pods) == int(*set.Spec.Replicas) && len(outdated(pods, &set.Spec.Template)) == 0
		noClaim := len(set.Spec.VolumeClaimTemplates) > 0 && v.exceeds(set.Namespace, &corev1.PersistentVolumeClaim{})
		v.require(done || waits(pods) || noClaim || v.overQuota(set.Namespace, &set.Spec.Template), "%s has not rolled out", set)
		v.require(set.Status.ObservedGeneration == set.Generation && int(set.Status.ReadyReplicas) == len(where(pods, serving)), "%s has the wrong status", set)
	}
}

func daemonsAtRest(v verdict, _ change) {
	nodes := all[*corev1.Node](v.run)
	for _, set := range all[*appsv1.DaemonSet](v.run) {
		pods, covered := owned[*corev1.Pod](v.run, set), sets.New[string]()
		for _, pod := range where(pods, active) {
			covered.Insert(nodeOfDaemon(pod))
		}
		limited := v.overQuota(set.Namespace, &set.Spec.Template)
		v.require(len(covered) == len(nodes) || limited, "%s is on %d nodes of %d", set, len(covered), len(nodes))
		v.require(len(pods) == len(nodes) && len(outdated(pods, &set.Spec.Template)) == 0 || waits(pods) || limited, "%s has not rolled out", set)
		v.require(set.Status.ObservedGeneration == set.Generation && int(set.Status.DesiredNumberScheduled) == len(nodes), "%s has the wrong status", set)
	}
}

func jobsAtRest(v verdict, _ change) {
	for _, job := range all[*batchv1.Job](v.run) {
		pods := where(owned[*corev1.Pod](v.run, job), unfinished)
		if ending(job) == "" {
			stuck := len(pods) > 0 && !slices.ContainsFunc(pods, serving) || len(pods) == 0 && v.overQuota(job.Namespace, &job.Spec.Template)
			v.require(stuck, "%s has not finished", job)
			continue
		}
		v.require(len(pods) == 0 && job.Spec.TTLSecondsAfterFinished == nil, "%s has finished, but has Pods or has outlived its time", job)
		v.require(ending(job) == batchv1.JobFailed || job.Status.Succeeded >= *job.Spec.Completions, "%s is complete after %d successes", job, job.Status.Succeeded)
	}
}

// servicesAtRest has each Service lead to its ready Pods, and load balancers use all addresses there are.
func servicesAtRest(v verdict, _ change) {
	balancers, given := 0, 0
	for _, service := range all[*corev1.Service](v.run) {
		if given += len(balancerAddresses(service)); service.Spec.Type == corev1.ServiceTypeLoadBalancer {
			balancers++
		}
		var want, have []string
		for _, pod := range within[*corev1.Pod](v.run, service.Namespace) {
			if serving(pod) && pod.Labels["app"] == service.Spec.Selector["app"] {
				want = append(want, pod.Status.PodIP)
			}
		}
		for _, slice := range owned[*discoveryv1.EndpointSlice](v.run, service) {
			for _, endpoint := range where(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return *e.Conditions.Ready }) {
				have = append(have, endpoint.Addresses...)
			}
		}
		slices.Sort(want)
		slices.Sort(have)
		v.require(slices.Equal(have, want), "%s leads to %v, and not %v", service, have, want)
		v.require(get[*networkingv1.IPAddress](v.run, "", service.Spec.ClusterIP) != nil, "the address of %s is not claimed", service)
	}
	v.require(given == min(balancers, 1<<(32-balancerRange.Bits())), "%d load balancers have %d addresses", balancers, given)
}

func limitsAtRest(v verdict, _ change) {
	for _, q := range all[*corev1.ResourceQuota](v.run) {
		used := v.usage(q.Namespace, nil)
		for _, name := range slices.Sorted(maps.Keys(q.Spec.Hard)) {
			v.require(milli(q.Status.Used, name) == used[name] && milli(q.Status.Hard, name) == milli(q.Spec.Hard, name), "%s is wrong about %s", q, name)
		}
	}
	for _, b := range all[*policyv1.PodDisruptionBudget](v.run) {
		desired := v.desired(b)
		v.require(int(b.Status.DesiredHealthy) == desired, "%s desires %d healthy Pods, and not %d", b, b.Status.DesiredHealthy, desired)
		v.require(int(b.Status.DisruptionsAllowed) <= max(0, v.healthy(b)-desired), "%s allows too much", b)
		v.require(int(b.Status.CurrentHealthy) == v.healthy(b) && len(b.Status.DisruptedPods) == 0, "%s has the wrong status", b)
	}
}

// desired goes by the sizes of the controllers of a budget's Pods, if it limits how many may be missing.
func (r *run) desired(b *policyv1.PodDisruptionBudget) int {
	if b.Spec.MinAvailable != nil {
		return b.Spec.MinAvailable.IntValue()
	}
	sizes := map[types.UID]int32{}
	for _, pod := range where(within[*corev1.Pod](r, b.Namespace), func(pod *corev1.Pod) bool { return pod.Labels["app"] == b.Name }) {
		if d := r.deploymentOf(change{obj: pod}); d != nil {
			sizes[d.UID] = *d.Spec.Replicas
		} else if rs := controllerOf[*appsv1.ReplicaSet](r, pod); rs != nil {
			sizes[rs.UID] = *rs.Spec.Replicas
		} else if set := controllerOf[*appsv1.StatefulSet](r, pod); set != nil {
			sizes[set.UID] = *set.Spec.Replicas
		}
	}
	total := 0
	for _, size := range sizes {
		total += int(size)
	}
	return max(0, total-b.Spec.MaxUnavailable.IntValue())
}

// volumesAtRest has claims and volumes name each other, and leaves no disk whose claim has gone.
func volumesAtRest(v verdict, _ change) {
	for _, claim := range all[*corev1.PersistentVolumeClaim](v.run) {
		if claim.Spec.VolumeName == "" {
			v.require(*claim.Spec.StorageClassName != promptClass || !v.offers(promptClass), "%s waits, though a volume is free", claim)
			continue
		}
		volume := get[*corev1.PersistentVolume](v.run, "", claim.Spec.VolumeName)
		v.require(claim.Status.Phase == corev1.ClaimBound && volume != nil && volume.Spec.ClaimRef.UID == claim.UID, "%s is not bound to its volume", claim)
	}
	for _, volume := range all[*corev1.PersistentVolume](v.run) {
		want := corev1.VolumeAvailable
		if ref := volume.Spec.ClaimRef; ref != nil && v.state.byUID[ref.UID] != nil {
			want = corev1.VolumeBound
		} else if ref != nil {
			want = corev1.VolumeReleased
		}
		v.require(volume.Status.Phase == want && (volume.Spec.NFS != nil || want == corev1.VolumeBound), "%s is left %s", volume, volume.Status.Phase)
	}
}
