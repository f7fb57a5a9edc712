package placement

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// BenchmarkPlacement times deciding on a Pod and placing it, preemption included. Each node
// has 30 Pods to begin with, and 5,000 more come, in workloads of 100 that each have a Service.
func BenchmarkPlacement(b *testing.B) {
	const own = "labelSelector: {matchLabels: {app: APP}}"
	small := asking("cpu: 100m, memory: 128Mi")
	for _, c := range []struct {
		name, spec string
		// together is how many workloads take turns, Pod by Pod.
		together int
	}{
		{"plain", small, 1},
		{"interleaved", small, 50},
		{"spread", small + ", topologySpreadConstraints: [{topologyKey: " + zone + ", maxSkew: 1, whenUnsatisfiable: DoNotSchedule, " + own + "}]", 1},
		{"anti-affinity", small + ", affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: " + host + ", " + own + "}]}}", 1},
		{"daemon", small + ", " + pinnedTo("NODE"), 1},
		{"preemption", "priority: 1, " + asking("cpu: 3"), 1},
	} {
		for _, nodes := range []int{500, 5000} {
			b.Run(fmt.Sprintf("%s/nodes=%d", c.name, nodes), func(b *testing.B) {
				const pods = 5000
				for range b.N {
					b.StopTimer()
					cluster := busyCluster(b, nodes)
					incoming := workloads(b, cluster, c.spec, pods, c.together)
					b.StartTimer()
					for _, pod := range incoming {
						place(b, cluster, pod)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*pods), "µs/pod")
			})
		}
	}
}

func place(b *testing.B, cluster *Cluster, pod *corev1.Pod) {
	d := cluster.Decide(pod, nil)
	if d.Nominated != "" {
		cluster.Nominate(pod, d.Nominated)
		for _, victim := range d.Victims {
			cluster.Remove(victim.UID)
		}
		d = cluster.Decide(pod, nil)
	}
	if d.Node == "" {
		b.Fatal(d.Diagnosis)
	}
	cluster.Place(pod, d.Node)
}

func busyCluster(b *testing.B, nodes int) *Cluster {
	cluster := NewCluster(rand.New(rand.NewPCG(1, 0)))
	template, resident := nodeOf(b, "a", "status: {allocatable: {cpu: 32, memory: 128Gi, pods: 110}}"), podOf(b, "resident", asking("cpu: 1, memory: 1Gi"))
	for i := range nodes {
		n := *template
		n.Name = fmt.Sprint("n", i)
		n.Labels = map[string]string{host: n.Name, zone: fmt.Sprint(i % 3)}
		cluster.SetNode(n.Name, &n)
		for j := range 30 {
			pod := *resident
			pod.UID, pod.Labels = types.UID(fmt.Sprint(n.Name, "-", j)), map[string]string{"app": fmt.Sprint("resident", i/3)}
			cluster.Place(&pod, n.Name)
		}
	}
	return cluster
}

func workloads(b *testing.B, cluster *Cluster, spec string, pods, together int) (all []*corev1.Pod) {
	templates := map[string]*corev1.Pod{}
	for i := range pods {
		app := fmt.Sprint("app", i/(100*together)*together+i%together)
		if templates[app] == nil {
			cluster.SetService(nil, from[corev1.Service](b, "{metadata: {namespace: default, name: "+app+"}, spec: {selector: {app: "+app+"}}}"))
		}
		if templates[app] == nil || strings.Contains(spec, "NODE") {
			filled := strings.NewReplacer("APP", app, "NODE", fmt.Sprint("n", i%len(cluster.nodes))).Replace(spec)
			templates[app] = podOf(b, app, filled, "metadata: {labels: {app: "+app+"}}")
		}
		pod := *templates[app]
		pod.UID = types.UID(fmt.Sprint(i))
		all = append(all, &pod)
	}
	return all
}
