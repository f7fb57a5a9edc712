package real

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	stats "k8s.io/kubelet/pkg/apis/stats/v1alpha1"
)

func (c *cluster) askNode(path string) string {
	return string(must(c.RESTClient().Get().RequestURI("/api/v1/nodes/" + c.onlyNode().Name + "/proxy/" + path).DoRaw(c.t.Context())))
}

func (c *cluster) summary(query string) (summary stats.Summary) {
	c.check(json.Unmarshal([]byte(c.askNode("stats/summary"+query)), &summary))
	return summary
}

func (c *cluster) statsOf(pod string) stats.PodStats {
	c.t.Helper()
	pods := c.summary("").Pods
	i := slices.IndexFunc(pods, func(each stats.PodStats) bool { return each.PodRef.Name == pod })
	if i < 0 {
		c.t.Fatalf("the summary lacks %s", pod)
	}
	return pods[i]
}

// awaitMetric returns the value of a series with a timestamp, once that is at least some amount.
func (c *cluster) awaitMetric(page, pattern string, least float64) float64 {
	c.t.Helper()
	series := regexp.MustCompile(`(?m)^` + pattern + ` (\S+) \d{13}$`)
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) { // Nothing announces a change in usage.
		text := c.askNode("metrics/" + page)
		if found := series.FindStringSubmatch(text); found != nil && must(strconv.ParseFloat(found[1], 64)) >= least {
			return must(strconv.ParseFloat(found[1], 64))
		}
		if time.Since(began) > patience {
			c.t.Fatalf("never saw %s reach %v:\n%s", pattern, least, text)
		}
	}
}

func testStatistics(c *cluster) {
	pod := c.startSized("measured", "args: [allocate, '20', then, fill, /tmp/layer, '2', then, fill, /scratch/file, '3', then, serve], "+
		"readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}, "+mountedScratch, "volumes: [{name: scratch, emptyDir: {}}]")
	used, node := c.statsOf(pod.Name), c.summary("").Node
	for what, bounds := range map[string][3]uint64{
		"its memory":      {19 << 20, *used.Containers[0].Memory.WorkingSetBytes, 80 << 20},
		"its volume":      {3 << 20, *used.VolumeStats[0].UsedBytes, 4 << 20},
		"its disk":        {3 << 20, *used.EphemeralStorage.UsedBytes, 7 << 20},
		"its traffic":     {1, *used.Network.RxBytes, 1 << 20},
		"its CPU":         {1, *used.CPU.UsageCoreNanoSeconds, *node.CPU.UsageCoreNanoSeconds},
		"the free memory": {1, *node.Memory.AvailableBytes, uint64(c.onlyNode().Status.Capacity.Memory().Value())},
		"the free disk":   {1, *node.Fs.AvailableBytes, *node.Fs.CapacityBytes},
		"the processes":   {1, uint64(*node.Rlimit.NumOfRunningProcesses), uint64(*node.Rlimit.MaxPID)},
	} {
		if !slices.IsSorted(bounds[:]) {
			c.t.Errorf("%s is %d, want from %d to %d", what, bounds[1], bounds[0], bounds[2])
		}
	}
	if brief := c.summary("?only_cpu_and_memory=true"); brief.Node.Fs != nil || brief.Node.CPU == nil || brief.Pods[0].EphemeralStorage != nil {
		c.t.Errorf("the brief summary: %+v", brief)
	}

	// metrics-server matches these labels as text, in this order.
	c.awaitMetric("resource", `container_memory_working_set_bytes{container="app",namespace="default",pod="measured"}`, 19<<20)
	c.awaitMetric("resource", `node_cpu_usage_seconds_total`, 0.001)
	c.awaitMetric("cadvisor", `container_memory_rss{container="app",id="/kubepods/besteffort/pod`+string(pod.UID)+`/\w+",image="images.test/app:.",.*pod="measured"}`, 19<<20)
	for _, page := range []string{"resource", "cadvisor"} {
		parser := expfmt.NewTextParser(model.LegacyValidation)
		_, err := parser.TextToMetricFamilies(strings.NewReader(c.askNode("metrics/" + page)))
		c.check(err)
	}
}
