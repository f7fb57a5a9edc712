package simulation

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/object"
)

// placed returns the Pod that a commit binds to a node, or nil.
func placed(c change) *corev1.Pod {
	if old, pod := sides[*corev1.Pod](c); old != nil && pod != nil && old.Spec.NodeName == "" && pod.Spec.NodeName != "" {
		return pod
	}
	return nil
}

func milliCPU(pods ...*corev1.Pod) (sum int64) {
	for _, pod := range pods {
		sum += pod.Spec.Containers[0].Resources.Requests.Cpu().MilliValue()
	}
	return sum
}

// holds takes the size that all nodes have, since one may have gone while a binding was under way.
func (r *run) holds(pods []*corev1.Pod) bool {
	size := r.nodes[0].Status.Capacity
	return milliCPU(pods...) <= size.Cpu().MilliValue() && int64(len(pods)) <= size.Pods().Value()
}

// nodeCapacity counts a Pod until it has finished or left the API, so a victim of preemption too.
func nodeCapacity(v verdict, c change) {
	if pod := placed(c); pod != nil {
		pods := v.occupants(pod.Spec.NodeName)
		v.require(v.holds(pods), "with %s, %s has %d Pods that ask for %dm CPU", pod, pod.Spec.NodeName, len(pods), milliCPU(pods...))
	}
	// The node must agree with the scheduler.
	if _, pod := sides[*corev1.Pod](c); pod != nil && (strings.HasPrefix(pod.Status.Reason, "OutOf") || pod.Status.Reason == "NodePorts") {
		v.require(false, "%s was refused by its node: %s", pod, pod.Status.Message)
	}
}

// usesHostPort has no number to tell, since all that use one use the same.
func usesHostPort(pod *corev1.Pod) bool { return len(pod.Spec.Containers[0].Ports) > 0 }

func hostPort(v verdict, c change) {
	if pod := placed(c); pod != nil && usesHostPort(pod) {
		v.require(len(where(v.occupants(pod.Spec.NodeName), usesHostPort)) <= 1, "%s got a port of %s that is taken", pod, pod.Spec.NodeName)
	}
}

// podPhase keeps a Pod on its node, and a finished one finished.
func podPhase(v verdict, c change) {
	old, pod := sides[*corev1.Pod](c)
	if old == nil || pod == nil || old.Spec.NodeName == "" {
		return
	}
	v.require(pod.Spec.NodeName == old.Spec.NodeName, "%s left %s", pod, old.Spec.NodeName)
	v.require(unfinished(old) || pod.Status.Phase == old.Status.Phase, "%s went from %s to %s", pod, old.Status.Phase, pod.Status.Phase)
}

// preemption takes a Pod only from a node to which one of higher priority has been nominated.
func preemption() func(verdict, change) {
	highest := map[string]int32{}
	preempted := func(pod *corev1.Pod) bool {
		return conditionOf(pod, corev1.DisruptionTarget).Reason == corev1.PodReasonPreemptionByScheduler
	}
	return func(v verdict, c change) {
		old, pod := sides[*corev1.Pod](c)
		if old == nil || pod == nil {
			return
		}
		if node := pod.Status.NominatedNodeName; node != "" {
			// A victim whose own binding is under way has no node yet.
			highest[node], highest[""] = max(highest[node], *pod.Spec.Priority), max(highest[""], *pod.Spec.Priority)
		}
		if preempted(pod) && !preempted(old) {
			v.saw("preemption")
			v.require(*pod.Spec.Priority < highest[pod.Spec.NodeName], "%s was preempted for no Pod of higher priority", pod)
		}
	}
}

// unique has no two objects of a type hold the same thing.
func unique[T object.Object](held func(T) []string) func(verdict, change) {
	return func(v verdict, c change) {
		obj, is := c.obj.(T)
		if !is {
			return
		}
		for _, thing := range held(obj) {
			holders := where(all[T](v.run), func(other T) bool { return slices.Contains(held(other), thing) })
			v.require(len(holders) == 1, "%s and %s both have %s", nameOf(holders[0]), nameOf(holders[len(holders)-1]), thing)
		}
	}
}

func clusterIPs(service *corev1.Service) []string { return service.Spec.ClusterIPs }

func nodePorts(service *corev1.Service) (ports []string) {
	for _, port := range service.Spec.Ports {
		if port.NodePort != 0 {
			ports = append(ports, strconv.Itoa(int(port.NodePort)))
		}
	}
	return ports
}

func balancerAddresses(service *corev1.Service) (addresses []string) {
	for _, ingress := range service.Status.LoadBalancer.Ingress {
		addresses = append(addresses, ingress.IP)
	}
	return addresses
}

func podRanges(node *corev1.Node) []string { return node.Spec.PodCIDRs }

func claimedVolumes(claim *corev1.PersistentVolumeClaim) []string {
	return strings.Fields(claim.Spec.VolumeName)
}

// attachedVolumes relies on all volumes being for one node at a time.
func attachedVolumes(attachment *storagev1.VolumeAttachment) []string {
	return []string{*attachment.Spec.Source.PersistentVolumeName}
}

func allocatedDevices(claim *resourcev1.ResourceClaim) (devices []string) {
	if allocation := claim.Status.Allocation; allocation != nil {
		for _, result := range allocation.Devices.Results {
			devices = append(devices, result.Pool+"/"+result.Device)
		}
	}
	return devices
}

// claimName returns that of the one volume that a Pod may have here.
func claimName(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.Ephemeral != nil {
			return pod.Name + "-" + volume.Name
		} else if volume.PersistentVolumeClaim != nil {
			return volume.PersistentVolumeClaim.ClaimName
		}
	}
	return ""
}

func (r *run) claimOf(pod *corev1.Pod) *corev1.PersistentVolumeClaim {
	return get[*corev1.PersistentVolumeClaim](r, pod.Namespace, claimName(pod))
}

// usersOf returns the Pods on nodes that have a claim.
func (r *run) usersOf(claim *corev1.PersistentVolumeClaim) []*corev1.Pod {
	return where(within[*corev1.Pod](r, claim.Namespace), func(pod *corev1.Pod) bool {
		return unfinished(pod) && pod.Spec.NodeName != "" && claimName(pod) == claim.Name
	})
}

func forOnePod(claim *corev1.PersistentVolumeClaim) bool {
	return claim != nil && claim.Spec.AccessModes[0] == corev1.ReadWriteOncePod
}

func singlePod(v verdict, c change) {
	if pod := placed(c); pod != nil && forOnePod(v.claimOf(pod)) {
		v.require(len(v.usersOf(v.claimOf(pod))) <= 1, "%s got a claim that another Pod uses", pod)
	}
}

// volumeKept has a volume stay, and stay with its claim, for as long as that exists and names it.
func volumeKept(v verdict, c change) {
	old, volume := sides[*corev1.PersistentVolume](c)
	if old == nil || old.Spec.ClaimRef == nil {
		return
	}
	if claim, _ := v.state.byUID[old.Spec.ClaimRef.UID].(*corev1.PersistentVolumeClaim); claim != nil && claim.Spec.VolumeName == old.Name {
		kept := volume != nil && volume.DeletionTimestamp == nil && volume.Spec.ClaimRef != nil && volume.Spec.ClaimRef.UID == claim.UID
		v.require(kept && volume.Status.Phase != corev1.VolumeReleased, "%s was taken from %s", old, claim)
	}
}

func (r *run) deviceClaimOf(pod *corev1.Pod) *resourcev1.ResourceClaim {
	for _, status := range pod.Status.ResourceClaimStatuses {
		return get[*resourcev1.ResourceClaim](r, pod.Namespace, *status.ResourceClaimName)
	}
	if len(pod.Spec.ResourceClaims) > 0 && pod.Spec.ResourceClaims[0].ResourceClaimName != nil {
		return get[*resourcev1.ResourceClaim](r, pod.Namespace, *pod.Spec.ResourceClaims[0].ResourceClaimName)
	}
	return nil
}

func reservedFor(claim *resourcev1.ResourceClaim, pod types.UID) bool {
	return claim != nil && slices.ContainsFunc(claim.Status.ReservedFor, func(ref resourcev1.ResourceClaimConsumerReference) bool { return ref.UID == pod })
}

// nodeOfDevice returns where a claim's device is, or "" if it has none.
func nodeOfDevice(claim *resourcev1.ResourceClaim) string {
	if claim == nil || claim.Status.Allocation == nil {
		return ""
	}
	return claim.Status.Allocation.Devices.Results[0].Pool
}

// deviceReserved has a Pod's device be on its node and its own, from its binding to its end.
func deviceReserved(v verdict, c change) {
	if pod := placed(c); pod != nil && len(pod.Spec.ResourceClaims) > 0 {
		claim := v.deviceClaimOf(pod)
		v.require(reservedFor(claim, pod.UID) && nodeOfDevice(claim) == pod.Spec.NodeName, "%s was bound without a device on %s", pod, pod.Spec.NodeName)
	}
	old, claim := sides[*resourcev1.ResourceClaim](c)
	if old == nil {
		return
	}
	for _, ref := range old.Status.ReservedFor {
		if pod, _ := v.state.byUID[ref.UID].(*corev1.Pod); unfinished(pod) && pod.Spec.NodeName != "" {
			v.require(reservedFor(claim, pod.UID) && nodeOfDevice(claim) == nodeOfDevice(old), "%s lost its device", pod)
		}
	}
}
