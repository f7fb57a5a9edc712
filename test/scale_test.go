package test

import (
	"log/slog"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// BenchmarkDeploymentsToBoundPods times 100 Deployments of 100 Pods, from their creation until
// every Pod is bound, on Nodes that have no agent.
func BenchmarkDeploymentsToBoundPods(b *testing.B) {
	const deployments, replicas = 100, 100
	for _, nodes := range []int{100, 1000, 5000} {
		b.Run("nodes="+strconv.Itoa(nodes), func(b *testing.B) {
			for range b.N {
				bindDeployments(b, nodes, deployments, replicas)
			}
			b.ReportMetric(float64(b.N*deployments*replicas)/b.Elapsed().Seconds(), "pods/s")
		})
	}
}

func bindDeployments(b *testing.B, nodes, deployments, replicas int) {
	b.StopTimer()
	log := slog.New(slog.DiscardHandler)
	c, err := cluster.Start(b.Context(), cluster.Config{Loop: loop.NewReal(log), Backend: store.Memory(), Authority: authority(), Log: log})
	if err != nil {
		b.Fatal(err)
	}
	admin := c.Client(&auth.User{Name: "admin", Groups: []string{auth.GroupMasters}}, "benchmark")
	create := func(obj object.Object) {
		if err := admin.Write(b.Context(), client.Create(obj))[0].Err; err != nil {
			b.Fatal(err)
		}
	}
	for i := range nodes {
		node := bareNode("node-" + strconv.Itoa(i))
		node.Labels = map[string]string{corev1.LabelHostname: node.Name, corev1.LabelTopologyZone: "zone-" + strconv.Itoa(i%3)}
		create(node)
	}
	unbound, done := deployments*replicas, make(chan struct{})
	cancel := admin.Subscribe(client.ResourceOf[*corev1.Pod](), client.Scope{}, client.Subscriber{
		Synced: func() {},
		Changed: func(old, obj object.Object) {
			if old != nil && old.(*corev1.Pod).Spec.NodeName == "" && obj.(*corev1.Pod).Spec.NodeName != "" {
				if unbound--; unbound == 0 {
					close(done)
				}
			}
		},
	})

	b.StartTimer()
	for i := range deployments {
		create(smallDeployment("app-"+strconv.Itoa(i), replicas))
	}
	<-done
	b.StopTimer()

	cancel()
	if err := c.Close(); err != nil {
		b.Fatal(err)
	}
}

func bareNode(name string) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status: corev1.NodeStatus{
			Capacity:   corev1.ResourceList{"cpu": resource.MustParse("32"), "memory": resource.MustParse("128Gi"), "pods": resource.MustParse("110")},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
}

func smallDeployment(name string, replicas int) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	requests := corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("128Mi")}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(replicas)), Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app:1", Resources: corev1.ResourceRequirements{Requests: requests}}}},
			},
		},
	}
}
