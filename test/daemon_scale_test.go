package test

import (
	"log/slog"
	"strconv"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// BenchmarkDaemonPodReplaced times all that follows from the loss of one of a DaemonSet's
// Pods, on Nodes that have no agent. It should not grow with the cluster.
func BenchmarkDaemonPodReplaced(b *testing.B) {
	for _, nodes := range []int{50, 5000} {
		b.Run("nodes="+strconv.Itoa(nodes), func(b *testing.B) {
			log := slog.New(slog.DiscardHandler)
			clock := loop.NewVirtual(1, epoch, log)
			c, err := cluster.Start(b.Context(), cluster.Config{Loop: clock.Loop, Backend: store.Memory(), Authority: authority(), Log: log})
			if err != nil {
				b.Fatal(err)
			}
			defer func() { _ = c.Close() }()
			admin := c.Client(&auth.User{Name: "admin", Groups: []string{auth.GroupMasters}}, "benchmark")
			write := func(w client.Write) {
				if err := admin.Write(b.Context(), w)[0].Err; err != nil {
					b.Fatal(err)
				}
				if err := clock.Settle(); err != nil {
					b.Fatal(err)
				}
			}
			for i := range nodes {
				write(client.Create(bareNode("node-" + strconv.Itoa(i))))
			}
			like := smallDeployment("agent", 0)
			write(client.Create(&appsv1.DaemonSet{ObjectMeta: like.ObjectMeta, Spec: appsv1.DaemonSetSpec{Selector: like.Spec.Selector, Template: like.Spec.Template}}))
			for b.Loop() {
				pods := client.List[*corev1.Pod](admin, object.Query{Index: object.ByNode, Value: "node-7"})
				if len(pods) != 1 {
					b.Fatalf("the node has %d Pods", len(pods))
				}
				write(client.DeleteWith(pods[0], metav1.DeleteOptions{GracePeriodSeconds: new(int64)}))
			}
		})
	}
}
