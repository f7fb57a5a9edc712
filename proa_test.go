package proa_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/proa-project/proa"
)

func ExampleStart() {
	ctx := context.Background()
	cluster, err := proa.Start(ctx, proa.Options{SimNodes: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = cluster.Close() }()

	nodes, err := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		log.Print(err)
		return
	}
	for _, node := range nodes.Items {
		fmt.Println(node.Name)
	}
	// Output:
	// sim-1
	// sim-2
}

func TestEventTTLIsAnOption(t *testing.T) {
	cluster, err := proa.Start(t.Context(), proa.Options{EventTTL: time.Millisecond})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = cluster.Close() }()
	events := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).CoreV1().Events("default")
	changes, err := events.Watch(t.Context(), metav1.ListOptions{TimeoutSeconds: new(int64(60))})
	if err == nil {
		_, err = events.Create(t.Context(), &corev1.Event{ObjectMeta: metav1.ObjectMeta{Name: "brief"}}, metav1.CreateOptions{})
	}
	if err != nil {
		t.Fatal(err)
	}
	if made, expired := <-changes.ResultChan(), <-changes.ResultChan(); made.Type != watch.Added || expired.Type != watch.Deleted {
		t.Errorf("saw %s and %s", made.Type, expired.Type)
	}
}

func TestSimulatedNodesFollowTheOptionsAtEachStart(t *testing.T) {
	dir, uids := t.TempDir(), map[types.UID]int{}
	start := func(want string, groups ...proa.NodeGroup) {
		t.Helper()
		cluster, err := proa.Start(t.Context(), proa.Options{DataDir: dir, SimNodeGroups: groups, Controllers: []string{"*", "-job"}})
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = cluster.Close() }()
		client := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).CoreV1().Nodes()
		// A user's own Node stays, whatever the options. It is there already after the first start.
		_, _ = client.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "own", Labels: map[string]string{"sim.proa/node": "true"}}}, metav1.CreateOptions{})
		nodes, err := client.List(t.Context(), metav1.ListOptions{})
		got := ""
		for _, node := range nodes.Items {
			uids[node.UID]++
			got += fmt.Sprintf("%s×%d ", node.Name, uids[node.UID])
		}
		if err != nil || got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	start("own×1 sim-1×1 sim-2×1 ", proa.NodeGroup{Count: 2})
	start("own×2 sim-1×2 ", proa.NodeGroup{Count: 1})
	if _, err := proa.Start(t.Context(), proa.Options{DataDir: dir, SimNodeGroups: []proa.NodeGroup{{Count: 1, Zones: []string{"a b"}}}}); err == nil {
		t.Fatal("a bad zone was accepted")
	}
	start("own×3 sim-1×3 ", proa.NodeGroup{Count: 1}) // the mistake cost nothing
	start("own×4 sim-1×1 ", proa.NodeGroup{Count: 1, Zones: []string{"a"}})
	start("own×5 ")
}

func TestKubeletSettingsThatSimulatedNodesPassOverAreWarnedOf(t *testing.T) {
	file := filepath.Join(t.TempDir(), "kubelet.yaml")
	must(0, os.WriteFile(file, []byte("{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, maxPods: 7}"), 0o600))
	var said strings.Builder
	must(0, must(proa.Start(t.Context(), proa.Options{SimNodes: 1, KubeletConfig: file, Log: slog.New(slog.NewTextHandler(&said, nil))})).Close())
	if !strings.Contains(said.String(), "fields=maxPods") {
		t.Errorf("the log says %q", &said)
	}
}
