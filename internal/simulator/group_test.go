package simulator

import (
	"fmt"
	"strings"
	"testing"
)

func TestGroupsBecomeNodes(t *testing.T) {
	var groups []Group
	for _, text := range []string{"1", "3, name=gpu,cpu=16,example.com/gpu=2,zone=a,zone=b,label=tier=fast,taint=gpu:NoSchedule", "1,pods=10"} {
		group, err := ParseGroup(text)
		if err != nil {
			t.Fatal(err)
		}
		groups = append(groups, group)
	}
	nodes, err := Nodes(groups)
	var got []string
	for _, node := range nodes {
		capacity := node.Status.Capacity
		got = append(got, fmt.Sprint(node.Name, " ", capacity.Cpu(), " ", capacity.Pods(), " ", node.Labels["topology.kubernetes.io/zone"], node.Labels["tier"], len(node.Spec.Taints)))
	}
	if want := "sim-1 8 110 0|gpu-1 16 110 afast1|gpu-2 16 110 bfast1|gpu-3 16 110 afast1|sim-2 8 10 0"; err != nil || strings.Join(got, "|") != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestBadGroupsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"many": `"many" is not a number`, "-1": "cannot run -1", "20000": "cannot run 20000", "1,cpus=2": `"cpus=2": choose from`,
		"1,cpu=lots": `"cpu=lots": quantities`, "1,zone": "NAME=VALUE", "1,taint=k": "KEY=VALUE:EFFECT", "1,name=A_": "bad name", "1,pods=300": "at most 253",
		"1,cpu=1,cpu=2": "set twice", "1,name=a,name=b": "set twice", "1,label=a=b,label=a=c": "set twice",
		"1,label=sim.proa/node=no": `must be "true"`, "1,zone=a,label=topology.kubernetes.io/zone=b": "not both",
	} {
		group, err := ParseGroup(text)
		if err == nil {
			_, err = Nodes([]Group{group})
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
