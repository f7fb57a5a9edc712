package vertical

import (
	"math"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/vpa"
)

// The defaults of upstream's recommender.
const (
	day            = 24 * time.Hour
	cpuWeight      = 0.1
	margin         = 1.15
	oomRatio       = 1.2
	oomLeast       = 100 << 20
	intervalsKept  = 8
	leastPodCPU    = 25
	leastPodMemory = 250 << 20
	// unbounded stands for an upper bound of which nothing is known yet.
	unbounded = 1e14
)

// history is what the containers of one name have used, in all of a workload's Pods.
type history struct {
	cpu, memory histogram
	first, last time.Time
	samples     int64
	// since is the time up to which a checkpoint has covered.
	since time.Time
	pods  map[types.UID]*watch
}

// watch is what is known of the container in one Pod. Its memory counts once in an interval, by its peak.
type watch struct {
	sampledAt, killedAt, intervalEnd time.Time
	// used is the highest sample. peak is that, or what a kill has shown to be needed.
	used, peak int64
}

func newHistory() *history {
	return &history{cpu: histogram{first: firstCPUBucket}, memory: histogram{first: firstMemoryBucket}, pods: map[types.UID]*watch{}}
}

func (h *history) of(pod *corev1.Pod) *watch {
	if h.pods[pod.UID] == nil {
		h.pods[pod.UID] = &watch{sampledAt: h.since, killedAt: h.since}
	}
	return h.pods[pod.UID]
}

func intervalOf(policy vpa.Policy) time.Duration {
	return time.Duration(ptr.Deref(policy.MemoryAggregationIntervalSeconds, int32(day/time.Second))) * time.Second
}

func (h *history) observe(pod *corev1.Pod, policy vpa.Policy, usage corev1.ResourceList, at time.Time) {
	w := h.of(pod)
	if !at.After(w.sampledAt) {
		return
	}
	if h.samples == 0 {
		h.first = at
	}
	w.sampledAt, h.last, h.samples = at, at, h.samples+1
	h.cpu.add(vpa.Amount(usage, corev1.ResourceCPU), cpuWeight, at)
	used := vpa.Amount(usage, corev1.ResourceMemory)
	h.raisePeak(w, policy, used, at)
	w.used = max(w.used, used)
}

// killed learns from a kill for want of memory that more was needed than could be seen.
func (h *history) killed(pod *corev1.Pod, policy vpa.Policy, request int64, at time.Time) {
	w := h.of(pod)
	if !at.After(w.killedAt) {
		return
	}
	ratio, least, had := oomRatio, int64(oomLeast), max(request, w.used)
	if policy.OOMBumpUpRatio != nil {
		ratio = policy.OOMBumpUpRatio.AsApproximateFloat64()
	}
	if policy.OOMMinBumpUp != nil {
		least = policy.OOMMinBumpUp.Value()
	}
	if w.killedAt = at; at.After(h.last) {
		h.last = at
	}
	h.raisePeak(w, policy, int64(min(max(float64(had)+float64(least), float64(had)*ratio), unbounded)), at)
}

func (h *history) raisePeak(w *watch, policy vpa.Policy, amount int64, at time.Time) {
	switch {
	case !at.Before(w.intervalEnd):
		w.intervalEnd, w.used = at.Add(intervalOf(policy)), 0
	case amount > w.peak:
		h.memory.add(w.peak, -1, w.intervalEnd)
	default:
		return
	}
	w.peak = amount
	h.memory.add(amount, 1, w.intervalEnd)
}

// stale reports whether the container has been gone for longer than its past is of use.
func (h *history) stale(policy vpa.Policy, now time.Time) bool {
	return len(h.pods) == 0 && int64(now.Sub(h.last)/intervalOf(policy)) >= ptr.Deref(policy.MemoryAggregationIntervalCount, intervalsKept)
}

// recommend widens the bounds while there is less than some days of history, so that Pods are
// not evicted on a guess. The least that a Pod gets is shared among its containers.
func (h *history) recommend(name string, policy vpa.Policy, containers int) vpa.Recommendation {
	days := max(min(float64(h.last.Sub(h.first))/float64(day), float64(h.samples)/(24*60)), 0)
	r := vpa.Recommendation{
		ContainerName: name, Target: corev1.ResourceList{}, LowerBound: corev1.ResourceList{}, UpperBound: corev1.ResourceList{}, UncappedTarget: corev1.ResourceList{},
	}
	for _, resource := range policy.Resources() {
		used, least := &h.cpu, leastPodCPU
		if resource == corev1.ResourceMemory {
			used, least = &h.memory, leastPodMemory
		}
		if used.total() == 0 { // a container that dies at once has shown nothing of its CPU
			continue
		}
		estimate := func(share, caution float64) int64 {
			amount := math.Floor(used.percentile(share)) * margin
			if amount > 0 {
				amount *= caution
			}
			return max(int64(min(amount, unbounded)), int64(least/containers))
		}
		target := estimate(0.9, 1)
		r.UncappedTarget[resource] = vpa.Quantity(resource, target)
		r.Target[resource] = vpa.Quantity(resource, policy.Allowed(resource, target))
		r.LowerBound[resource] = vpa.Quantity(resource, policy.Allowed(resource, estimate(0.5, math.Pow(1+0.001/days, -2))))
		r.UpperBound[resource] = vpa.Quantity(resource, policy.Allowed(resource, estimate(0.95, 1+1/days)))
	}
	return r
}

const checkpointVersion = "v3"

// checkpoint is a VerticalPodAutoscalerCheckpoint.
type checkpoint struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		VPAObjectName string `json:"vpaObjectName"`
		ContainerName string `json:"containerName"`
	} `json:"spec"`
	Status savedHistory `json:"status"`
}

type savedHistory struct {
	Version           string         `json:"version"`
	LastUpdateTime    metav1.Time    `json:"lastUpdateTime"`
	CPUHistogram      savedHistogram `json:"cpuHistogram"`
	MemoryHistogram   savedHistogram `json:"memoryHistogram"`
	FirstSampleStart  metav1.Time    `json:"firstSampleStart"`
	LastSampleStart   metav1.Time    `json:"lastSampleStart"`
	TotalSamplesCount int64          `json:"totalSamplesCount"`
}

func (h *history) save(now time.Time) savedHistory {
	return savedHistory{checkpointVersion, metav1.NewTime(now), h.cpu.save(), h.memory.save(), metav1.NewTime(h.first), metav1.NewTime(h.last), h.samples}
}

func loadHistory(saved savedHistory, now time.Time) *history {
	h := newHistory()
	if saved.Version == checkpointVersion && !saved.LastUpdateTime.After(now) {
		h.cpu.load(saved.CPUHistogram)
		h.memory.load(saved.MemoryHistogram)
		h.first, h.last, h.samples, h.since = saved.FirstSampleStart.Time, saved.LastSampleStart.Time, saved.TotalSamplesCount, saved.LastUpdateTime.Time
	}
	return h
}
