// Package downward answers what a Pod asks about itself, in variables and in files.
package downward

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Field returns the value at a fieldRef's path.
func Field(pod *corev1.Pod, path string) (string, error) {
	for name, entries := range map[string]map[string]string{"metadata.labels": pod.Labels, "metadata.annotations": pod.Annotations} {
		if path == name {
			return format(entries), nil
		}
		if key, one := strings.CutPrefix(path, name+"['"); one {
			return entries[strings.TrimSuffix(key, "']")], nil
		}
	}
	switch path {
	case "metadata.name":
		return pod.Name, nil
	case "metadata.namespace":
		return pod.Namespace, nil
	case "metadata.uid":
		return string(pod.UID), nil
	case "spec.nodeName", "spec.host":
		return pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return cmp.Or(pod.Spec.ServiceAccountName, "default"), nil
	case "status.hostIP":
		return pod.Status.HostIP, nil
	case "status.podIP":
		return pod.Status.PodIP, nil
	case "status.hostIPs":
		return joinAddresses(pod.Status.HostIPs), nil
	case "status.podIPs":
		return joinAddresses(pod.Status.PodIPs), nil
	}
	return "", fmt.Errorf("unsupported fieldPath: %s", path)
}

func joinAddresses[T corev1.PodIP | corev1.HostIP](addresses []T) string {
	var texts []string
	for _, address := range addresses {
		texts = append(texts, corev1.PodIP(address).IP)
	}
	return strings.Join(texts, ",")
}

func format(entries map[string]string) string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		lines = append(lines, key+"="+strconv.Quote(entries[key]))
	}
	return strings.Join(lines, "\n")
}

// Resource returns a request or limit of a container, in units of the divisor and rounded
// up. A container with no limit may use all that its Pod may or, but for huge pages, all that
// the node has to give.
func Resource(pod *corev1.Pod, asking string, ref *corev1.ResourceFieldSelector, node corev1.ResourceList) (string, error) {
	name := cmp.Or(ref.ContainerName, asking)
	own, found := resourcesOf(pod, name)
	if !found {
		return "", fmt.Errorf("container %s not found", name)
	}
	side, named, _ := strings.Cut(ref.Resource, ".")
	resource := corev1.ResourceName(named)
	amount := own.Requests[resource]
	if side == "limits" {
		amount = own.Limits[resource]
		if !strings.HasPrefix(named, corev1.ResourceHugePagesPrefix) {
			if amount.IsZero() && pod.Spec.Resources != nil {
				amount = pod.Spec.Resources.Limits[resource]
			}
			if amount.IsZero() {
				amount = node[resource]
			}
		}
	}
	divisor := ref.Divisor
	value, unit := amount.Value(), max(divisor.Value(), 1)
	if resource == corev1.ResourceCPU {
		value, unit = amount.MilliValue(), cmp.Or(divisor.MilliValue(), 1000)
	}
	return strconv.FormatInt(value/unit+min(value%unit, 1), 10), nil
}

func resourcesOf(pod *corev1.Pod, name string) (_ corev1.ResourceRequirements, found bool) {
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if c.Name == name {
			return c.Resources, true
		}
	}
	return corev1.ResourceRequirements{}, slices.ContainsFunc(pod.Spec.EphemeralContainers, func(c corev1.EphemeralContainer) bool { return c.Name == name })
}
