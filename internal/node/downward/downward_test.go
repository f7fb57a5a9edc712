package downward

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"
)

func TestResource(t *testing.T) {
	var pod corev1.Pod
	if err := yaml.Unmarshal([]byte(`spec: {resources: {limits: {memory: 100Mi}}, ephemeralContainers: [{name: debug}], containers: [{name: bare},
  {name: set, resources: {requests: {cpu: 1001m, ephemeral-storage: "9007199254740993"}, limits: {memory: "1048577", hugepages-2Mi: 4Mi}}}]}`), &pod); err != nil {
		t.Fatal(err)
	}
	node := corev1.ResourceList{}
	for _, name := range []corev1.ResourceName{"cpu", "memory", "ephemeral-storage", "hugepages-2Mi"} {
		node[name] = resource.MustParse("8")
	}
	for question, want := range map[string]string{
		"set requests.cpu 0": "2", "set requests.cpu 1m": "1001", "set limits.memory 1Mi": "2", "set limits.hugepages-2Mi 1Mi": "4",
		"set requests.ephemeral-storage 1": "9007199254740993", "bare requests.memory 1": "0", "bare limits.memory 1Mi": "100",
		"bare limits.cpu 1m": "8000", "bare limits.ephemeral-storage 1": "8", "bare limits.hugepages-2Mi 1": "0", "debug limits.cpu 1": "8",
	} {
		words := strings.Fields(question)
		got, err := Resource(&pod, words[0], &corev1.ResourceFieldSelector{Resource: words[1], Divisor: resource.MustParse(words[2])}, node)
		if got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", question, got, err, want)
		}
	}
}
