package real

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var churnFor = flag.Duration("churn-for", 30*time.Minute, "how long BenchmarkChurn lasts")

// BenchmarkChurn makes, rolls and deletes workloads under ever new names, and reports the most
// that memory and the store's file came to in each sixth of the time.
func BenchmarkChurn(b *testing.B) {
	const standing, parts = 10, 6
	c := newCluster(b)
	c.up("--sim-nodes", "20,zone=a,zone=b", "--event-ttl", "1m")
	round, ticks := 0, time.Tick(time.Second)
	for part := range parts {
		var memory, file float64
		for end := time.Now().Add(*churnFor / parts); time.Now().Before(end); round++ {
			<-ticks
			c.apply(churnedWorkloads(round, "app:1"))
			if round > 0 {
				c.apply(churnedWorkloads(round-1, "app:2"))
			}
			if round >= standing {
				c.check(c.CoreV1().Namespaces().Delete(b.Context(), fmt.Sprint("churn-", round-standing), metav1.DeleteOptions{}))
			}
			memory = max(memory, c.memory("VmRSS"))
			file = max(file, float64(must(os.Stat(filepath.Join(c.dir, "store.db"))).Size())/(1<<20))
		}
		b.Logf("part %d, to round %d: %.0f MiB of memory, %.0f MiB on disk", part+1, round, memory, file)
	}
}

func churnedWorkloads(round int, image string) string {
	return strings.NewReplacer("NAME", fmt.Sprint("churn-", round), "IMAGE", image).Replace(`{apiVersion: v1, kind: Namespace, metadata: {name: NAME}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: NAME, namespace: NAME}, spec: {replicas: 10, selector: {matchLabels: {app: NAME}},
  template: {metadata: {labels: {app: NAME}}, spec: {containers: [{name: app, image: "IMAGE", resources: {requests: {cpu: 100m}}}]}}}}
---
{apiVersion: v1, kind: Service, metadata: {name: NAME, namespace: NAME}, spec: {selector: {app: NAME}, ports: [{port: 80}]}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: NAME, namespace: NAME}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: NAME}}}}
---
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: NAME-db, namespace: NAME}, spec: {replicas: 2, selector: {matchLabels: {db: NAME}},
  template: {metadata: {labels: {db: NAME}}, spec: {containers: [{name: db, image: "IMAGE"}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: NAME, namespace: NAME}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}}`)
}

// BenchmarkNamespaceDeletion times the emptying of a namespace on disk.
func BenchmarkNamespaceDeletion(b *testing.B) {
	for _, objects := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint("objects=", objects), func(b *testing.B) {
			const writers = 50
			c := newCluster(b)
			c.up("--sim-nodes", "1")
			c.apply(`{apiVersion: v1, kind: Namespace, metadata: {name: full}}`)
			var filling sync.WaitGroup
			for writer := range writers {
				filling.Go(func() {
					for i := writer; i < objects; i += writers {
						must(c.CoreV1().ConfigMaps("full").Create(b.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("map-", i)}}, metav1.CreateOptions{}))
					}
				})
			}
			filling.Wait()

			began := time.Now()
			err := c.CoreV1().Namespaces().Delete(b.Context(), "full", metav1.DeleteOptions{})
			for ticks := time.Tick(10 * time.Millisecond); err == nil; <-ticks {
				_, err = c.CoreV1().Namespaces().Get(b.Context(), "full", metav1.GetOptions{})
			}
			if !apierrors.IsNotFound(err) {
				b.Fatal(err)
			}
			b.ReportMetric(time.Since(began).Seconds()*1e6/float64(objects), "µs/object")
		})
	}
}
