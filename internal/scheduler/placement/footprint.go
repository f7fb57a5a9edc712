package placement

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"
)

// largestAmount is beyond any machine, and leaves room for sums and percentages.
const largestAmount = 1 << 55

func scaled(q resource.Quantity, scale resource.Scale) int64 {
	if q.AsApproximateFloat64() > largestAmount*math.Pow10(int(scale)) {
		return largestAmount
	}
	return q.ScaledValue(scale)
}

// compute is millicores and bytes.
type compute struct{ cpu, memory int64 }

func computeOf(list corev1.ResourceList) compute {
	return compute{scaled(list[corev1.ResourceCPU], resource.Milli), scaled(list[corev1.ResourceMemory], 0)}
}

func (c *compute) add(other compute, sign int64) {
	c.cpu += other.cpu * sign
	c.memory += other.memory * sign
}

// amount is a quantity of any resource but CPU and memory.
type amount struct {
	name  corev1.ResourceName
	value int64
}

type hostPort struct {
	address  string
	protocol corev1.Protocol
	port     int32
}

const anyAddress = "0.0.0.0"

func (p hostPort) collides(other hostPort) bool {
	return p.port == other.port && p.protocol == other.protocol &&
		(p.address == other.address || p.address == anyAddress || other.address == anyAddress)
}

// Footprint is what a Pod takes up on its node.
type Footprint struct {
	requested compute
	// nominal has stand-ins for missing requests, so that scores spread Pods without any.
	nominal compute
	others  []amount
	ports   []hostPort
}

// FootprintOf adds up a Pod's containers, sidecars and overhead. During a resize it counts the
// larger of the old and the new.
func FootprintOf(pod *corev1.Pod) Footprint {
	options := podresource.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true}
	requests := podresource.PodRequests(pod, options)
	f := Footprint{requested: computeOf(requests)}

	standIns := corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(100, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(200<<20, resource.BinarySI),
	}
	for name, quantity := range requests {
		if podresource.IsPodLevelRequestsSet(pod) {
			delete(standIns, name)
		}
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory && !quantity.IsZero() {
			f.others = append(f.others, amount{name, scaled(quantity, 0)})
		}
	}
	slices.SortFunc(f.others, func(a, b amount) int { return cmp.Compare(a.name, b.name) })
	if f.nominal = f.requested; reportsResources(pod) || slices.ContainsFunc(pod.Spec.Containers, lacksRequest) || slices.ContainsFunc(pod.Spec.InitContainers, lacksRequest) {
		options.NonMissingContainerRequests = standIns
		f.nominal = computeOf(podresource.PodRequests(pod, options))
	}

	for i := range pod.Spec.InitContainers {
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			f.addPorts(c)
		}
	}
	for i := range pod.Spec.Containers {
		f.addPorts(&pod.Spec.Containers[i])
	}
	return f
}

func lacksRequest(c corev1.Container) bool {
	_, cpu := c.Resources.Requests[corev1.ResourceCPU]
	_, memory := c.Resources.Requests[corev1.ResourceMemory]
	return !cpu || !memory
}

func (f *Footprint) addPorts(c *corev1.Container) {
	for _, p := range c.Ports {
		if p.HostPort > 0 {
			f.ports = append(f.ports, hostPort{cmp.Or(p.HostIP, anyAddress), cmp.Or(p.Protocol, corev1.ProtocolTCP), p.HostPort})
		}
	}
}

func (f *Footprint) equal(other *Footprint) bool {
	return f.requested == other.requested && f.nominal == other.nominal && slices.Equal(f.others, other.others) && slices.Equal(f.ports, other.ports)
}

func (f *Footprint) key() key {
	k := key{}.number(f.requested.cpu).number(f.requested.memory).number(f.nominal.cpu).number(f.nominal.memory)
	k = k.number(int64(len(f.others))).number(int64(len(f.ports)))
	for _, other := range f.others {
		k = k.text(string(other.name)).number(other.value)
	}
	for _, p := range f.ports {
		k = k.text(p.address).text(string(p.protocol)).number(int64(p.port))
	}
	return k
}

// SameNeeds reports, cheaply, that one version of a Pod surely asks for what another did.
func SameNeeds(a, b *corev1.Pod) bool {
	return a == b || a.Generation == b.Generation && maps.Equal(a.Labels, b.Labels) && !reportsResources(a) && !reportsResources(b)
}

// reportsResources reports whether the status may claim other resources than the spec asks for.
func reportsResources(pod *corev1.Pod) bool {
	return pod.Status.Resources != nil ||
		reportOthers(pod.Status.ContainerStatuses, pod.Spec.Containers) || reportOthers(pod.Status.InitContainerStatuses, pod.Spec.InitContainers)
}

func reportOthers(statuses []corev1.ContainerStatus, containers []corev1.Container) bool {
	for i := range statuses {
		status := &statuses[i]
		if status.Resources == nil {
			continue
		}
		at := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == status.Name })
		if at < 0 {
			return true
		}
		asked := containers[at].Resources.Requests
		if !maps.EqualFunc(asked, status.Resources.Requests, resource.Quantity.Equal) || !maps.EqualFunc(asked, status.AllocatedResources, resource.Quantity.Equal) {
			return true
		}
	}
	return false
}

// key spells a series of values so that no other series of the same types reads the same.
type key []byte

func (k key) number(n int64) key { return append(strconv.AppendInt(k, n, 36), ',') }

func (k key) text(s string) key { return append(k.number(int64(len(s))), s...) }

func (k key) flag(set bool) key { return strconv.AppendBool(k, set) }
