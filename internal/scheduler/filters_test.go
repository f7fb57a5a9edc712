package scheduler

import (
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, texts ...string) *T {
	t.Helper()
	value := new(T)
	for _, text := range texts {
		if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
			t.Fatal(err)
		}
	}
	return value
}

func parseNeeds(t *testing.T, spec string) *needs {
	t.Helper()
	pod := &corev1.Pod{Spec: *parse[corev1.PodSpec](t, spec)}
	return needsOf(pod, footprintOf(pod))
}

// fleetOf makes nodes named a, b and so on, each a healthy one with a change.
func fleetOf(t *testing.T, seed uint64, changes ...string) *fleet {
	t.Helper()
	const healthy = `status: {allocatable: {cpu: 4, memory: 4Gi, ephemeral-storage: 1Gi, pods: 10}, conditions: [{type: Ready, status: "True"}]}`
	f := &fleet{random: rand.New(rand.NewPCG(seed, 0)), byName: map[string]*node{}}
	for i, change := range changes {
		f.setNode(string(rune('a'+i)), parse[corev1.Node](t, healthy, change))
	}
	return f
}

func asking(requests string) string {
	return "containers: [{resources: {requests: {" + requests + "}}}]"
}

func TestFilters(t *testing.T) {
	port := func(fields string) string { return "containers: [{ports: [{hostPort: 80, " + fields + "}]}]" }
	for _, c := range []struct {
		node, resident, pod, want string
		hopeless                  bool
	}{
		{pod: asking("cpu: 4")},
		{node: "spec: {unschedulable: true}", pod: asking("cpu: 9"), want: "node(s) were unschedulable", hopeless: true},
		{node: "spec: {unschedulable: true}", pod: "tolerations: [{operator: Exists}]"},
		{node: "spec: {taints: [{key: k, value: v, effect: NoExecute}]}", want: "node(s) had untolerated taint {k: v}", hopeless: true},
		{node: "spec: {taints: [{key: k, effect: PreferNoSchedule}]}"},
		{node: `status: {conditions: [{type: Ready, status: "False"}]}`, want: "node(s) had untolerated taint {node.kubernetes.io/not-ready: }", hopeless: true},
		{node: "status: {conditions: [{type: Ready, status: Unknown}]}", want: "node(s) had untolerated taint {node.kubernetes.io/unreachable: }", hopeless: true},
		{pod: "nodeName: other", want: "node(s) didn't match the requested node name", hopeless: true},
		{pod: "nodeSelector: {disk: ssd}", want: "node(s) didn't match Pod's node affinity/selector", hopeless: true},
		{resident: port("hostIP: 192.0.2.1"), pod: port(""), want: "node(s) didn't have free ports for the requested pod ports"},
		{resident: port("hostIP: 192.0.2.1"), pod: port("hostIP: 192.0.2.2")},
		{resident: port("protocol: TCP"), pod: port("protocol: UDP")},
		{resident: asking("cpu: 3, memory: 3Gi"), pod: asking("cpu: 2, memory: 2Gi"), want: "Insufficient cpu, Insufficient memory"},
		{resident: asking("cpu: 5"), pod: asking("memory: 1Gi")},
		{pod: "initContainers: [{resources: {requests: {cpu: 5}}}]", want: "Insufficient cpu", hopeless: true},
		{resident: asking("ephemeral-storage: 1Gi"), pod: asking("ephemeral-storage: 1"), want: "Insufficient ephemeral-storage"},
		{pod: asking("example.com/gpu: 1"), want: "Insufficient example.com/gpu", hopeless: true},
		{node: "status: {allocatable: {pods: 1}}", want: "Too many pods"},
	} {
		f := fleetOf(t, 1, c.node)
		f.take(f.node("a"), &parseNeeds(t, c.resident).footprint)
		if v := judge(parseNeeds(t, c.pod), f.node("a")); strings.Join(v.reasons, ", ") != c.want || v.hopeless != c.hopeless {
			t.Errorf("%+v: got %+v", c, v)
		}
	}
}

func TestScores(t *testing.T) {
	const prefersSSD = `affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution:
  [{weight: 1, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}]}}`
	for _, c := range []struct{ name, b, pod, want string }{
		{"the emptier node", "status: {allocatable: {cpu: 8, memory: 8Gi}}", asking("cpu: 1, memory: 1Gi"), "b"},
		{"the balanced node", "status: {allocatable: {cpu: 3, memory: 6Gi}}", asking("cpu: 2, memory: 2Gi"), "a"},
		{"a preferred node until it is full", "{metadata: {labels: {ssd: x}}, status: {allocatable: {pods: 2}}}", prefersSSD, "bba"},
		{"a discouraged node last", "spec: {taints: [{key: k, effect: PreferNoSchedule}]}", asking("cpu: 2"), "aabb"},
	} {
		f, pod, got := fleetOf(t, 1, "", c.b), parseNeeds(t, c.pod), ""
		for range c.want {
			best, _ := f.choose(pod)
			f.take(best, &pod.footprint)
			got += best.name
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestTiesAreBrokenByChance(t *testing.T) {
	chosen := map[string]bool{}
	for seed := range uint64(30) {
		best, _ := fleetOf(t, seed, "", "", "").choose(parseNeeds(t, ""))
		chosen[best.name] = true
	}
	if len(chosen) != 3 {
		t.Errorf("of three equal nodes, only %v were chosen", chosen)
	}
}

func TestBacklogGoesByPriorityThenAge(t *testing.T) {
	b := backlog{active: newLine(), classes: map[string]*class{}}
	b.add(parse[corev1.Pod](t, `metadata: {name: c, creationTimestamp: "2030-01-02T00:00:00Z"}`))
	b.add(parse[corev1.Pod](t, `metadata: {name: b, creationTimestamp: "2030-01-01T00:00:00Z"}`))
	b.add(parse[corev1.Pod](t, `{metadata: {name: a, creationTimestamp: "2030-01-03T00:00:00Z"}, spec: {priority: 1}}`))
	got := ""
	b.active.Ascend(func(p *pending) bool {
		got += p.pod.Name
		return true
	})
	if got != "abc" {
		t.Errorf("got %s", got)
	}
}
