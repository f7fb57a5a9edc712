package proatest_test

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/proatest"
)

// exampleT stands in for the *testing.T that a test has and an example lacks.
type exampleT struct{ cleanups []func() }

func (*exampleT) Helper()                           {}
func (*exampleT) Failed() bool                      { return false }
func (*exampleT) Logf(string, ...any)               {}
func (*exampleT) Fatalf(format string, args ...any) { log.Panicf(format, args...) }
func (t *exampleT) Cleanup(fn func())               { t.cleanups = append(t.cleanups, fn) }

func (t *exampleT) end() {
	for _, fn := range slices.Backward(t.cleanups) {
		fn()
	}
}

const web = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: nginx}]}
`

func readyReplicas(cluster *proatest.Cluster) int32 {
	deployment, err := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).AppsV1().Deployments("default").Get(context.Background(), "web", metav1.GetOptions{})
	if err != nil {
		log.Panic(err)
	}
	return deployment.Status.ReadyReplicas
}

func Example() {
	t := &exampleT{}
	defer t.end()

	cluster := proatest.New(t)
	cluster.Apply(web)
	fmt.Println(readyReplicas(cluster), "ready")
	// Output: 3 ready
}

func ExampleCluster_FailNode() {
	t := &exampleT{}
	defer t.end()

	cluster := proatest.New(t, proatest.Frozen(time.Now()))
	cluster.Apply(web)
	cluster.FailNode("sim-1")
	cluster.Advance(49 * time.Second)
	fmt.Println("unnoticed:", readyReplicas(cluster))
	cluster.Advance(2 * time.Second)
	fmt.Println("noticed:", readyReplicas(cluster))
	cluster.Advance(5 * time.Minute)
	fmt.Println("replaced:", readyReplicas(cluster))
	// Output:
	// unnoticed: 3
	// noticed: 2
	// replaced: 3
}

func ExampleCluster_Script() {
	t := &exampleT{}
	defer t.end()

	cluster := proatest.New(t, proatest.Frozen(time.Now()))
	cluster.Script("app=web", proatest.Script{StartAfter: 20 * time.Second, ReadyAfter: 10 * time.Second})
	cluster.Apply(web)
	cluster.Advance(29 * time.Second)
	fmt.Println(readyReplicas(cluster), "ready")
	cluster.Advance(time.Second)
	fmt.Println(readyReplicas(cluster), "ready")
	// Output:
	// 0 ready
	// 3 ready
}

func ExampleNodes() {
	t := &exampleT{}
	defer t.end()

	cluster := proatest.New(t, proatest.Nodes(
		proa.NodeGroup{Count: 2, Zones: []string{"a", "b"}},
		proa.NodeGroup{Name: "gpu", Count: 1, Zones: []string{"a"}, Taints: []corev1.Taint{{Key: "gpu", Effect: "NoSchedule"}}},
	))
	nodes, _ := kubernetes.NewForConfigOrDie(cluster.RESTConfig()).CoreV1().Nodes().List(context.Background(), metav1.ListOptions{})
	for _, node := range nodes.Items {
		fmt.Println(node.Name, node.Labels[corev1.LabelTopologyZone], len(node.Spec.Taints))
	}
	// Output:
	// gpu-1 a 1
	// sim-1 a 0
	// sim-2 b 0
}
