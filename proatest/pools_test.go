//go:build unix

package proatest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/proatest"
)

func TestACommandProvidesNodesAndIsBackedOffWhenItFails(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	write("hook", "#!/bin/sh\ncd \"$(dirname \"$0\")\"\necho $* $PROA_POOL $PROA_ZONE $(grep -c NoSchedule) >>calls\nif grep -q $1 broken; then echo out of stock; exit 3; fi\n")
	write("broken", "add")
	c := proatest.New(t, proatest.Frozen(time.Unix(2e9, 0)), proatest.NodePools(proa.NodePool{Max: 2, Command: filepath.Join(dir, "hook"), NodeGroup: proa.NodeGroup{
		Name: "cloud", Zones: []string{"a"}, Taints: []corev1.Taint{{Key: "rented", Effect: corev1.TaintEffectNoSchedule}},
		Capacity: corev1.ResourceList{"cpu": resource.MustParse("2"), "memory": resource.MustParse("4Gi")},
	}}))
	api := kubernetes.NewForConfigOrDie(c.RESTConfig()).CoreV1()
	after := func(d time.Duration, verbs ...string) {
		t.Helper()
		write("calls", "")
		c.Advance(d)
		want := ""
		for _, verb := range verbs {
			want += verb + " cloud-1 cloud a 1\n"
		}
		if got, _ := os.ReadFile(filepath.Join(dir, "calls")); string(got) != want {
			t.Fatalf("the calls were %q, want %q", got, want)
		}
	}
	told := func(text string) {
		t.Helper()
		if events, err := api.Events("").List(t.Context(), metav1.ListOptions{}); !strings.Contains(fmt.Sprint(events), text) {
			t.Errorf("no event says %q: %v", text, err)
		}
	}
	c.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: job}, spec: {tolerations: [{key: rented, operator: Exists}], containers: [{name: c, image: app}]}}`)

	// What a failed order may have left is removed, and each wait is twice the last.
	after(time.Minute, "add", "remove")
	told("cloud: in backoff after failed scale-up: " + filepath.Join(dir, "hook") + " add cloud-1: exit status 3: out of stock")
	after(4 * time.Minute)
	after(time.Minute, "add", "remove")
	write("broken", "")
	after(9 * time.Minute)
	after(time.Minute, "add")

	// A machine that never joins is given up.
	after(14 * time.Minute)
	after(time.Minute, "remove")
	told("node cloud-1 was not Ready after 15m0s")
	after(20*time.Minute, "add")
	c.Apply(`{apiVersion: v1, kind: Node, metadata: {name: cloud-1, labels: {sim.proa/node: "true"}},
		spec: {taints: [{key: startup-taint.cluster-autoscaler.kubernetes.io/cni, effect: NoSchedule}]}}`)
	after(5 * time.Minute)
	c.Apply(`{apiVersion: v1, kind: Node, metadata: {name: cloud-1, labels: {sim.proa/node: "true"}}, spec: {taints: [{key: rented, effect: NoSchedule}]}}`)
	after(time.Hour)
	if node, err := api.Nodes().Get(t.Context(), "cloud-1", metav1.GetOptions{}); err != nil || len(node.Spec.Taints) != 1 || node.Labels[corev1.LabelTopologyZone] != "a" {
		t.Fatalf("got %v, %v", node, err)
	}

	// The Node stays for as long as its machine does.
	write("broken", "remove")
	if err := api.Pods("default").Delete(t.Context(), "job", metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	after(11*time.Minute, "remove")
	told("failed to delete node cloud-1")
	write("broken", "")
	after(5*time.Minute, "remove")
	if nodes, err := api.Nodes().List(t.Context(), metav1.ListOptions{}); err != nil || len(nodes.Items) > 0 {
		t.Errorf("got %v, %v", nodes, err)
	}
}
