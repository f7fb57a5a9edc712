package scheduler

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podresource "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// nominalRequests stand in for missing requests when nodes are scored, so that Pods without
// any still spread out.
var nominalRequests = corev1.ResourceList{
	corev1.ResourceCPU:    *resource.NewMilliQuantity(100, resource.DecimalSI),
	corev1.ResourceMemory: *resource.NewQuantity(200<<20, resource.BinarySI),
}

// compute is millicores and bytes.
type compute struct{ cpu, memory int64 }

func computeOf(list corev1.ResourceList) compute {
	return compute{list.Cpu().MilliValue(), list.Memory().Value()}
}

func (c *compute) add(other compute, times int64) {
	c.cpu += other.cpu * times
	c.memory += other.memory * times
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

// footprint is what a Pod takes up on its node.
type footprint struct {
	requested, nominal compute
	others             []amount
	ports              []hostPort
}

func footprintOf(pod *corev1.Pod) footprint {
	options := podresource.PodResourcesOptions{UseStatusResources: true}
	requests := podresource.PodRequests(pod, options)
	options.NonMissingContainerRequests = nominalRequests
	f := footprint{requested: computeOf(requests), nominal: computeOf(podresource.PodRequests(pod, options))}
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		if quantity := requests[name]; name != corev1.ResourceCPU && name != corev1.ResourceMemory && !quantity.IsZero() {
			f.others = append(f.others, amount{name, quantity.Value()})
		}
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

func (f *footprint) addPorts(c *corev1.Container) {
	for _, p := range c.Ports {
		if p.HostPort > 0 {
			f.ports = append(f.ports, hostPort{cmp.Or(p.HostIP, anyAddress), p.Protocol, p.HostPort})
		}
	}
}

// needs is all that filters and scores know of a Pod. Pods with equal fingerprints have
// equal needs, so whatever is added here must be added there.
type needs struct {
	footprint
	nodeName     string
	tolerations  []corev1.Toleration
	required     nodeaffinity.RequiredNodeAffinity
	preferred    *nodeaffinity.PreferredSchedulingTerms
	neverPreempt bool
}

func fingerprint(pod *corev1.Pod, f footprint) string {
	s := &pod.Spec
	rules := corev1.PodSpec{
		NodeName: s.NodeName, Tolerations: s.Tolerations, NodeSelector: s.NodeSelector, Affinity: s.Affinity, PreemptionPolicy: s.PreemptionPolicy,
	}
	encoded, _ := rules.Marshal() // it was stored in this encoding
	return string(fmt.Append(encoded, f))
}

func needsOf(pod *corev1.Pod, f footprint) *needs {
	s := &pod.Spec
	n := &needs{
		footprint: f, nodeName: s.NodeName, tolerations: s.Tolerations, required: nodeaffinity.GetRequiredNodeAffinity(pod),
		neverPreempt: s.PreemptionPolicy != nil && *s.PreemptionPolicy == corev1.PreemptNever,
	}
	if s.Affinity != nil && s.Affinity.NodeAffinity != nil {
		// Terms that do not parse prefer nothing.
		n.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(s.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	return n
}
