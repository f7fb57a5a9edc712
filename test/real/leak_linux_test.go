package real

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var churn = flag.Int("churn", 40, "how many Pods come and go in the test for leaks")

// census counts, by kind, what the host and Proa's processes hold.
func (c *cluster) census() map[string]int {
	counts := map[string]int{}
	for _, line := range survey(c.t) {
		kind, _, _ := strings.Cut(line, " ")
		counts[kind]++
	}
	var server struct{ PID int }
	c.check(json.Unmarshal(must(os.ReadFile(filepath.Join(c.dir, "process.json"))), &server))
	for _, process := range must(filepath.Glob("/proc/[0-9]*")) {
		if path, _ := os.Readlink(process + "/exe"); path == must(filepath.EvalSymlinks(must(program()))) {
			descriptors, _ := os.ReadDir(process + "/fd") // It may have ended.
			whose := map[bool]string{true: "Proa", false: "the supervisor"}[filepath.Base(process) == strconv.Itoa(server.PID)]
			counts["descriptors of "+whose] += len(descriptors)
		}
	}
	metrics := must(c.RESTClient().Get().AbsPath("/metrics").DoRaw(c.t.Context()))
	counts["goroutines of Proa"] = must(strconv.Atoi(string(regexp.MustCompile(`(?m)^go_goroutines (\d+)`).FindSubmatch(metrics)[1])))
	return counts
}

// comeAndGo runs Pods of each class at once, some of which end by themselves, and deletes them.
func (c *cluster) comeAndGo(count int) {
	shapes := [][2]string{
		{"", ""},
		{"resources: {requests: {cpu: 1m}, limits: {memory: 64Mi}}, " + mountedScratch, inMemory},
		{"args: [exit, '0']", "restartPolicy: Never"},
		{"args: [sleep]", "resources: {requests: {cpu: 150m, memory: 64Mi}, limits: {cpu: 150m, memory: 64Mi}}"},
	}
	for i := range count {
		c.apply(sizedPod(fmt.Sprint("passing-", i), shapes[i%len(shapes)][0], "terminationGracePeriodSeconds: 1, "+shapes[i%len(shapes)][1]))
	}
	await(c, c.CoreV1().RESTClient(), "pods", "status.phase!=Pending", "all started", func(pods []*corev1.Pod) bool { return len(pods) == count })
	c.summary("")
	c.logs("passing-0", corev1.PodLogOptions{})
	must(c.exec("passing-0", "echo"))
	c.check(c.CoreV1().Pods("default").DeleteCollection(c.t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	await(c, c.CoreV1().RESTClient(), "pods", "", "all gone", func(pods []*corev1.Pod) bool { return len(pods) == 0 })
}

func TestPodsThatComeAndGoLeaveNothing(t *testing.T) {
	const batch = 20
	c := realCluster(t)
	c.comeAndGo(4) // Some things are made for the first Pod, and kept.
	before := c.census()
	for left := *churn; left > 0; left -= batch {
		c.comeAndGo(min(left, batch))
	}
	// Clearing up goes on for a moment after a Pod has left the API.
	for began := time.Now(); ; time.Sleep(100 * time.Millisecond) {
		after, grown := c.census(), false
		for kind, count := range after {
			grown = grown || count > before[kind]
		}
		if !grown {
			t.Log(after)
			return
		}
		if time.Since(began) > patience {
			t.Fatalf("the counts went from\n%v to\n%v", before, after)
		}
	}
}
