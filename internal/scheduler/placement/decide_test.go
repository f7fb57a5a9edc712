package placement

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"
)

// from lays some texts over each other.
func from[T any](t testing.TB, texts ...string) *T {
	t.Helper()
	value := new(T)
	for _, text := range texts {
		if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
			t.Fatal(err)
		}
	}
	return value
}

func podOf(t testing.TB, name, spec string, more ...string) *corev1.Pod {
	t.Helper()
	pod := from[corev1.Pod](t, append(more, "spec: {"+spec+"}")...)
	pod.Namespace, pod.Name, pod.UID = "default", name, types.UID(name)
	return pod
}

func nodeOf(t testing.TB, name, change string) *corev1.Node {
	t.Helper()
	n := from[corev1.Node](t, `status: {allocatable: {cpu: 4, memory: 4Gi, ephemeral-storage: 1Gi, pods: 10}}`,
		"metadata: {name: "+name+", labels: {"+host+": "+name+"}}", change)
	return n
}

// clusterOf makes nodes named a, b and so on, each a plain one with a change.
func clusterOf(t *testing.T, seed uint64, changes ...string) *Cluster {
	t.Helper()
	c := NewCluster(rand.New(rand.NewPCG(seed, 0)))
	for i, change := range changes {
		name := string(rune('a' + i))
		c.SetNode(name, nodeOf(t, name, change))
	}
	return c
}

func asking(requests string) string {
	return "containers: [{resources: {requests: {" + requests + "}}}]"
}

func pinnedTo(names ...string) string {
	fields := "{key: metadata.name, operator: In, values: [" + strings.Join(names, "]}, {key: metadata.name, operator: In, values: [") + "]}"
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchFields: [" + fields + "]}]}}}"
}

func TestFiltersSayWhatIsShort(t *testing.T) {
	port := func(fields string) string { return "containers: [{ports: [{hostPort: 80, " + fields + "}]}]" }
	const sidecar = "initContainers: [{restartPolicy: Always, resources: {requests: {cpu: 3}}}], "
	for _, c := range []struct{ node, resident, status, pod, want string }{
		{pod: asking("cpu: 4")},
		{node: "spec: {unschedulable: true}", pod: "nodeSelector: {a: b}, " + asking("cpu: 9"), want: "NodeUnschedulable! NodeAffinity! cpu 9000+0>4000!"},
		{node: "spec: {unschedulable: true}", pod: "tolerations: [{operator: Exists}]"},
		{node: "spec: {taints: [{key: k, value: v, effect: NoExecute}]}", want: "k!"},
		{node: "spec: {taints: [{key: k, effect: PreferNoSchedule}]}"},
		{resident: port("hostIP: 192.0.2.1"), pod: port(""), want: "TCP 80+0>0"},
		{resident: port("hostIP: 192.0.2.1"), pod: port("hostIP: 192.0.2.2")},
		{resident: port("protocol: TCP"), pod: port("protocol: UDP")},
		{resident: asking("cpu: 3, memory: 4Gi"), pod: asking("cpu: 2, memory: 1"), want: "cpu 2000+3000>4000 memory 1+4294967296>4294967296"},
		{resident: asking("cpu: 5"), pod: asking("memory: 1Gi")},
		{pod: "initContainers: [{resources: {requests: {cpu: 3}}}], " + asking("cpu: 2")},
		{pod: sidecar + asking("cpu: 2"), want: "cpu 5000+0>4000!"},
		{pod: "resources: {requests: {cpu: 4}}, overhead: {cpu: 100m}, " + asking("cpu: 1"), want: "cpu 4100+0>4000!"},
		{resident: asking("cpu: 1"), status: "status: {containerStatuses: [{resources: {requests: {cpu: 4}}}]}", pod: asking("cpu: 1"), want: "cpu 1000+4000>4000"},
		{resident: asking("ephemeral-storage: 1Gi"), pod: asking("ephemeral-storage: 1"), want: "ephemeral-storage 1+1073741824>1073741824"},
		{pod: asking("example.com/gpu: 1, hugepages-2Mi: 2Mi"), want: "example.com/gpu 1+0>0! hugepages-2Mi 2097152+0>0!"},
		{pod: asking("cpu: 9E"), want: "cpu 36028797018963968+0>4000!"},
		{node: "status: {allocatable: {pods: 1}}", want: "pods 1+1>1"},
	} {
		cluster := clusterOf(t, 1, c.node)
		cluster.Place(podOf(t, "resident", c.resident, c.status), "a")
		var said []string
		for _, r := range cluster.Explain(podOf(t, "new", c.pod), nil)[0].Rejections {
			text := cmp.Or(r.Subject, string(r.Filter))
			if r.Wanted > 0 {
				text += fmt.Sprintf(" %d+%d>%d", r.Wanted, r.Used, r.Limit)
			}
			if r.Hopeless {
				text += "!"
			}
			said = append(said, text)
		}
		if got := strings.Join(said, " "); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestChoices(t *testing.T) {
	const prefersSSD = `affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {matchExpressions: [{key: ssd, operator: Exists}]}}]}}`
	const owned = "metadata: {labels: {app: web}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web, controller: true}]}"
	const huge = "status: {allocatable: {cpu: 64, memory: 64Gi}}"
	for _, c := range []struct{ name, b, pod, metadata, want string }{
		{"the emptier node", huge, asking("cpu: 1, memory: 1Gi"), "", "bbb"},
		{"the node without a sibling", huge, asking("cpu: 1, memory: 1Gi"), owned, "ba"},
		{"the balanced node", "status: {allocatable: {cpu: 3, memory: 6Gi}}", asking("cpu: 2, memory: 2Gi"), "", "a"},
		{"a preferred node until it is full", "{metadata: {labels: {ssd: x}}, status: {allocatable: {pods: 2}}}", prefersSSD, "", "bba"},
		{"a discouraged node last", "spec: {taints: [{key: k, effect: PreferNoSchedule}]}", asking("cpu: 2"), "", "aabb"},
		{"a preference can lose", "{metadata: {labels: {ssd: x}}, spec: {taints: [{key: k, effect: PreferNoSchedule}]}}", prefersSSD, "", "a"},
		{"the node with the image", "status: {images: [{names: ['host:5000/app:latest'], sizeBytes: 900000000}]}", "containers: [{image: 'host:5000/app'}]", "", "bbb"},
		{"the node that is named", huge, pinnedTo("a"), "", "aa"},
	} {
		cluster, got := clusterOf(t, 1, "", c.b), ""
		cluster.SetController(from[appsv1.ReplicaSet](t, "{metadata: {namespace: default, name: web}, spec: {selector: {matchLabels: {app: web}}}}"), true)
		for i := range c.want {
			pod := podOf(t, fmt.Sprint(i), c.pod, c.metadata)
			node := cluster.Decide(pod, nil).Node
			cluster.Place(pod, node)
			got += node
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", c.name, got, c.want)
		}
	}
}

func TestTiesAreBrokenEvenly(t *testing.T) {
	const inOne, inOther = "metadata: {labels: {zone: one}}", "metadata: {labels: {zone: other}}"
	cluster, chosen := clusterOf(t, 1, inOne, inOne, inOne, inOther), map[string]int{}
	pod := podOf(t, "new", "topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule}]")
	for range 1000 {
		chosen[cluster.Decide(pod, nil).Node]++
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		if chosen[name] < 200 || chosen[name] > 300 {
			t.Fatalf("got %v", chosen)
		}
	}
}

func TestDiagnosesOfNamedNodes(t *testing.T) {
	const unhelpful = " preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling."
	for spec, want := range map[string]string{
		pinnedTo("a") + ", " + asking("cpu: 9"): "1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]." + unhelpful,
		pinnedTo("absent"):                      "3 node(s) didn't satisfy plugin(s) [NodeAffinity]." + unhelpful,
		pinnedTo("a", "b"):                      "pod affinity terms conflict.",
	} {
		if got := clusterOf(t, 1, "", "", "").Decide(podOf(t, "new", spec), nil).Diagnosis; got != "0/3 nodes are available: "+want {
			t.Errorf("%s: got %s", spec, got)
		}
	}
}

func TestVictims(t *testing.T) {
	// A resident is its node, name, priority, CPUs and the year it started. Those named p have a budget.
	for _, c := range []struct {
		name, residents string
		cpu, allowed    int
		want            string
	}{
		{"only as many as needed, lowest first", "a w 1 1 2020, a x 2 1 2020, a y 3 2 2020, b z 9 4 2020", 2, 0, "x w"},
		{"a small one is spared if a large one must go", "a w 1 1 2020, a x 2 3 2020, b z 9 4 2020", 3, 0, "x"},
		{"the younger of equals", "a w 1 2 2021, a x 1 2 2020, b z 9 4 2020", 2, 0, "w"},
		{"the node with the lowest top victim", "a w 1 2 2020, a x 1 2 2020, b z 2 4 2020", 4, 0, "w x"},
		{"then with the lowest sum", "a w 2 2 2020, a x 2 2 2020, b y 2 2 2020, b z 1 2 2020", 4, 0, "y z"},
		{"in which negative priorities count too", "a w -5 2 2020, a x -5 2 2020, b z -5 4 2020", 4, 0, "z"},
		{"then with the latest start", "a w 1 4 2020, b z 1 4 2021", 4, 0, "z"},
		{"a higher one for a budget's sake", "a p 1 2 2020, a x 2 2 2020, b z 9 4 2020", 2, 0, "x"},
		{"another node for a budget's sake", "a p 1 4 2020, b z 2 4 2020", 4, 0, "z"},
		{"not if the budget has room", "a p 1 4 2020, b z 2 4 2020", 4, 1, "p"},
		{"which it has only once", "a p 1 2 2020, a p2 1 2 2020, b z 2 4 2020", 4, 1, "z"},
		{"against a budget as a last resort", "a p 1 4 2020, b z 9 4 2020", 4, 0, "p"},
		{"none if all would not be enough", "a w 1 1 2020, a x 5 3 2020, b z 9 4 2020", 2, 0, ""},
	} {
		cluster := clusterOf(t, 1, "", "")
		cluster.SetBudget(nil, from[policyv1.PodDisruptionBudget](t,
			fmt.Sprintf("{metadata: {namespace: default}, spec: {selector: {matchLabels: {app: p}}}, status: {disruptionsAllowed: %d}}", c.allowed)))
		for resident := range strings.SplitSeq(c.residents, ", ") {
			f := strings.Fields(resident)
			cluster.Place(podOf(t, f[1], "priority: "+f[2]+", "+asking("cpu: "+f[3]),
				"metadata: {labels: {app: '"+f[1][:1]+"'}}", "status: {startTime: '"+f[4]+"-01-01T00:00:00Z'}"), f[0])
		}
		var got []string
		for _, victim := range cluster.Decide(podOf(t, "new", "priority: 5, "+asking(fmt.Sprint("cpu: ", c.cpu))), nil).Victims {
			got = append(got, victim.Name)
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", c.name, got, c.want)
		}
	}
}

func TestOnlyWhatCanHelpWakes(t *testing.T) {
	cluster := clusterOf(t, 1, "", "spec: {unschedulable: true}")
	cluster.Place(podOf(t, "large", asking("cpu: 3")), "a")
	cluster.Place(podOf(t, "small", asking("cpu: 1")), "a")
	wait := cluster.Decide(podOf(t, "new", asking("cpu: 2")), nil).Wait
	helped := func(changes []Change) bool { return slices.ContainsFunc(changes, wait.HelpedBy) }
	if helped(cluster.Place(podOf(t, "aside", asking("cpu: 1")), "b")) || helped(cluster.Remove("aside")) || helped(cluster.Remove("small")) {
		t.Error("woken in vain")
	}
	if cluster.SetNode("a", nodeOf(t, "a", "status: {conditions: [{type: Ready, lastHeartbeatTime: '2030-01-01T00:00:00Z'}]}")) {
		t.Error("woken by a heartbeat")
	}
	if !helped(cluster.Remove("large")) {
		t.Error("not woken by room")
	}
}

func TestAdmit(t *testing.T) {
	for _, c := range []struct{ node, pod, want string }{
		{node: "spec: {unschedulable: true, taints: [{key: k, effect: NoSchedule}]}", pod: asking("cpu: 1")},
		{node: "spec: {taints: [{key: k, effect: NoExecute}]}", want: "TaintToleration"},
		{node: "spec: {taints: [{key: k, effect: NoExecute}]}", pod: "tolerations: [{key: k, operator: Exists}]"},
		{node: "status: {allocatable: {pods: 1}}", want: "OutOfpods"},
		{pod: "nodeSelector: {a: b}, " + asking("cpu: 2"), want: "OutOfcpu"},
		{pod: pinnedTo("b"), want: "NodeAffinity"},
		{pod: asking("example.com/gpu: 1")},
		{node: "status: {allocatable: {example.com/gpu: 0}}", pod: asking("example.com/gpu: 1"), want: "OutOfexample.com/gpu"},
	} {
		others := []*Footprint{new(FootprintOf(podOf(t, "resident", asking("cpu: 3"))))}
		if got := cmp.Or(Admit(podOf(t, "new", c.pod), nodeOf(t, "a", c.node), slices.Values(others)), &Refusal{}); got.Reason != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
