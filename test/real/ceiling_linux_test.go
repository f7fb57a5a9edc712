package real

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var ceilingNodes = flag.Int("nodes", 5000, "how many simulated nodes BenchmarkCeiling has, each with 30 Pods")

// BenchmarkCeiling fills the largest cluster that Kubernetes supports, on disk, and restarts it.
func BenchmarkCeiling(b *testing.B) {
	const replicas = 100
	c, deployments, nodes := newCluster(b), *ceilingNodes*30/replicas, fmt.Sprint(*ceilingNodes, ",zone=a,zone=b,zone=c")
	timed := func(unit string, work func()) {
		began := time.Now()
		work()
		b.ReportMetric(time.Since(began).Seconds(), unit)
		b.Log(unit, time.Since(began))
	}
	timed("s/nodes", func() { c.up("--sim-nodes", nodes) })
	ctx, stop := context.WithCancel(b.Context())
	calls := make(chan []time.Duration)
	go func() { calls <- c.timeCalls(ctx) }()
	timed("s/running", func() {
		for i := range deployments {
			c.apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app-%d}, spec: {replicas: %d, selector: {matchLabels: {app: a%[1]d}},
  template: {metadata: {labels: {app: a%[1]d}}, spec: {containers: [{name: app, image: app, resources: {requests: {cpu: 100m, memory: 128Mi}}}]}}}}`, i, replicas))
		}
		c.awaitAllReady(deployments)
	})
	stop()
	took := slices.Sorted(slices.Values(<-calls))
	b.ReportMetric(took[len(took)*99/100].Seconds()*1e3, "ms/p99")
	b.ReportMetric(c.memory("VmHWM"), "MiB/peak")

	c.signal(syscall.SIGTERM)
	timed("s/restart", func() { c.up("--sim-nodes", nodes) })
	b.ReportMetric(c.memory("VmHWM"), "MiB/restart")
	c.signal(syscall.SIGKILL)
}

// timeCalls reads and writes one object in turn, 50 times a second.
func (c *cluster) timeCalls(ctx context.Context) (took []time.Duration) {
	maps := c.CoreV1().ConfigMaps("kube-public")
	probe, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}, metav1.CreateOptions{})
	for ticks := time.Tick(20 * time.Millisecond); err == nil; <-ticks {
		began := time.Now()
		if probe.Data = map[string]string{"n": strconv.Itoa(len(took))}; len(took)%2 == 0 {
			probe, err = maps.Update(ctx, probe, metav1.UpdateOptions{})
		} else {
			probe, err = maps.Get(ctx, "probe", metav1.GetOptions{})
		}
		took = append(took, time.Since(began))
	}
	if ctx.Err() == nil {
		c.t.Error(err)
	}
	return took
}

// awaitAllReady lists once a second, which costs less than a watch of every step.
func (c *cluster) awaitAllReady(deployments int) {
	for ticks := time.Tick(time.Second); ; <-ticks {
		all := must(c.AppsV1().Deployments("default").List(c.t.Context(), metav1.ListOptions{})).Items
		if len(all) == deployments && !slices.ContainsFunc(all, func(d appsv1.Deployment) bool { return d.Status.ReadyReplicas < *d.Spec.Replicas }) {
			return
		}
	}
}

// memory reads a line of the kernel's status of Proa.
func (c *cluster) memory(line string) (mebibytes float64) {
	status := must(os.ReadFile(fmt.Sprintf("/proc/%d/status", c.pid())))
	return must(strconv.ParseFloat(string(regexp.MustCompile(line + `:\s*(\d+)`).FindSubmatch(status)[1]), 64)) / 1024
}
