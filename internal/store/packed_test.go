package store_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

func TestEncodedObjectsReadBackUnderEveryDictionary(t *testing.T) {
	h := open(t, store.Memory(), true)
	note := func(i int) string { return strings.Repeat(fmt.Sprint(i*i, " "), i%7*i%500) }
	commits := make([]store.Commit, 9000)
	for i := range commits {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: fmt.Sprint(i), Annotations: map[string]string{"note": note(i)}}}
		commits[i] = store.Commit{Resource: pods, Key: object.KeyOf(pod), Object: pod}
	}
	h.Commit(t.Context(), commits...)
	for i, commit := range commits {
		if got := h.table.Get(commit.Key).Object(); got.GetName() != commit.Key.Name || got.GetAnnotations()["note"] != note(i) {
			t.Fatalf("%v reads back as %v", commit.Key, got)
		}
	}
}

func TestAStatusSharesOnlyTheResourcesThatItRepeats(t *testing.T) {
	h := open(t, store.Memory(), false)
	asking := func(cpu string) corev1.ResourceRequirements {
		return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: "b"},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "same", Resources: asking("1")}, {Name: "resized", Resources: asking("2")}}},
		Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{
			{Name: "resized", Resources: new(asking("1")), AllocatedResources: asking("2").Requests},
			{Name: "same", Resources: new(asking("1")), AllocatedResources: asking("1").Requests},
		}},
	}
	stored := h.Commit(t.Context(), store.Commit{Resource: pods, Key: object.KeyOf(pod), Object: pod})[0].Object.(*corev1.Pod)
	resized, same := stored.Status.ContainerStatuses[0], stored.Status.ContainerStatuses[1]
	if same.Resources != &stored.Spec.Containers[0].Resources {
		t.Error("a status keeps its own copy of its container's resources")
	}
	if got := resized.Resources.Requests.Cpu().String(); got != "1" {
		t.Errorf("a container in mid-resize reports %s, not the 1 that it has", got)
	}
}
