package ownership

import (
	"bytes"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
)

// A Pod's address is a key in its field sets, so no two Pods would share a cached result. Its
// status is therefore tracked under one address for all, and its own is put back afterwards.
var anyAddress = []corev1.PodIP{{IP: "any"}}

const addressKeyStart = `"k:{\"ip\":`

func addressKey(ip corev1.PodIP) []byte { return []byte(addressKeyStart + `\"` + ip.IP + `\"}"`) }

// updateUnderAnyAddress is Update for a Pod's status. It reports false, and does nothing, unless
// one address is the only such key before and after.
func updateUnderAnyAddress(pod, old *corev1.Pod, w Writer) bool {
	ips := pod.Status.PodIPs
	if len(ips) != 1 || len(old.Status.PodIPs) > 0 && !slices.Equal(old.Status.PodIPs, ips) || len(pod.Spec.HostAliases)+len(old.Spec.HostAliases) > 0 {
		return false
	}
	if address, err := netip.ParseAddr(ips[0].IP); err != nil || address.Zone() != "" { // it might need escaping
		return false
	}
	own, common := addressKey(ips[0]), addressKey(anyAddress[0])
	for _, entry := range old.ManagedFields {
		if raw := entry.FieldsV1.GetRawBytes(); bytes.Count(raw, []byte(addressKeyStart)) != bytes.Count(raw, own) {
			return false
		}
	}
	before := object.Shallow(old)
	if before.ManagedFields = rekeyed(old.ManagedFields, own, common); len(old.Status.PodIPs) > 0 {
		before.Status.PodIPs = anyAddress
	}
	pod.Status.PodIPs = anyAddress
	track(pod, before, w)
	pod.Status.PodIPs, pod.ManagedFields = ips, rekeyed(pod.ManagedFields, common, own)
	return true
}

func rekeyed(entries []metav1.ManagedFieldsEntry, from, to []byte) []metav1.ManagedFieldsEntry {
	entries = slices.Clone(entries)
	for i := range entries {
		if raw := entries[i].FieldsV1.GetRawBytes(); bytes.Contains(raw, from) {
			entries[i].FieldsV1 = &metav1.FieldsV1{Raw: bytes.ReplaceAll(raw, from, to)} // the setters would copy it
		}
	}
	return entries
}
