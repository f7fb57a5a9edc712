package volume

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"
)

func TestEmptyDirSizes(t *testing.T) {
	node := corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1000")}
	const limited, huge = "{resources: {limits: {memory: 100}}}", "{resources: {requests: {hugepages-2Mi: 2Mi}}}"
	const huger = "{resources: {requests: {hugepages-1Gi: 1Gi}}}"
	for _, c := range []struct{ source, pod, want string }{
		{"medium: Memory", "containers: [" + limited + ", " + limited + "]", "200 0 <nil>"},
		{"medium: Memory", "containers: [" + limited + ", {}]", "1000 0 <nil>"},
		{"medium: Memory", "resources: {limits: {memory: 300}}, containers: [{}]", "300 0 <nil>"},
		{"medium: Memory, sizeLimit: 50", "containers: [" + limited + "]", "50 0 <nil>"},
		{"medium: HugePages", "containers: [" + huge + "]", "0 2097152 <nil>"},
		{"medium: HugePages-1Gi", "containers: [" + huge + ", " + huger + "]", "0 1073741824 <nil>"},
		{"medium: HugePages", "containers: [" + huge + ", " + huger + "]", "multiple huge page sizes"},
		{"medium: HugePages-1Gi", "containers: [" + huge + "]", "no resource request for huge pages"},
		{"medium: Tape", "containers: [{}]", `unknown storage medium "Tape"`},
	} {
		var pod corev1.Pod
		if err := yaml.Unmarshal([]byte("spec: {volumes: [{emptyDir: {"+c.source+"}}], "+c.pod+"}"), &pod); err != nil {
			t.Fatal(err)
		}
		spec, err := Resolve(&pod.Spec.Volumes[0], &pod, nil, node, nil)
		if got := fmt.Sprint(spec.MemoryBytes, spec.HugePageBytes, err); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s with %s: got %s", c.source, c.pod, got)
		}
	}
}

func TestTheGroupMayReadManagedFiles(t *testing.T) {
	var pod corev1.Pod
	if err := yaml.Unmarshal([]byte(`spec: {securityContext: {fsGroup: 2000, runAsUser: 1000}, containers: [{}], volumes: [{projected: {defaultMode: 0400, sources: [
  {serviceAccountToken: {path: token}}, {downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}]}}]}`), &pod); err != nil {
		t.Fatal(err)
	}
	spec, err := Resolve(&pod.Spec.Volumes[0], &pod, nil, nil, func(*corev1.ServiceAccountTokenProjection) (string, error) { return "", nil })
	if got := fmt.Sprint(*spec.Group, spec.Files, err); got != "2000 map[name:{[] -r--r----- 0} token:{[] -rw-r----- 1000}] <nil>" {
		t.Errorf("got %s", got)
	}
}
