package endpointslice

import (
	"slices"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestPacking(t *testing.T) {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web", UID: "web"},
		Spec:       corev1.ServiceSpec{IPFamilies: []corev1.IPFamily{corev1.IPv4Protocol}},
	}
	var stored []*discoveryv1.EndpointSlice
	created := 0
	// Each step starts from the slices that the one before left, and wants Pods from to to.
	for _, step := range []struct {
		name             string
		from, to, writes int
		sizes            []int
	}{
		{"placeholder", 0, 0, 1, []int{0}},
		{"placeholder stays", 0, 0, 0, []int{0}},
		{"placeholder is reused", 0, 250, 3, []int{100, 100, 50}},
		{"nothing new", 0, 250, 0, []int{100, 100, 50}},
		{"one more", 0, 251, 1, []int{100, 100, 51}},
		{"one replaced", 1, 252, 1, []int{100, 100, 51}},
		{"some go", 11, 252, 1, []int{90, 100, 51}},
		{"too many for any gap", 11, 307, 1, []int{90, 100, 51, 55}},
		{"all go", 0, 0, 4, []int{0}},
	} {
		var wanted groups
		for i := step.from; i < step.to; i++ {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: strconv.Itoa(i)}, Status: corev1.PodStatus{PodIPs: []corev1.PodIP{{IP: "192.0.2.1"}}}}
			wanted.add(service, pod, nil)
		}
		c := reconcile(service, wanted, stored)
		stored = slices.DeleteFunc(stored, func(s *discoveryv1.EndpointSlice) bool { return slices.Contains(c.remove, s) })
		for _, slice := range c.put {
			if i := slices.IndexFunc(stored, func(s *discoveryv1.EndpointSlice) bool { return s.Name == slice.Name }); i >= 0 {
				stored[i] = slice
				continue
			}
			created++
			slice.Name, stored = strconv.Itoa(created), append(stored, slice)
		}
		var sizes []int
		for _, slice := range stored {
			sizes = append(sizes, len(slice.Endpoints))
		}
		if writes := len(c.put) + len(c.remove); writes != step.writes || !slices.Equal(sizes, step.sizes) {
			t.Fatalf("%s: got %v in %d writes, want %v in %d", step.name, sizes, writes, step.sizes, step.writes)
		}
	}
}
