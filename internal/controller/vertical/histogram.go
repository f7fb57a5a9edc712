package vertical

import (
	"math"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The buckets are those of upstream's add-on, so that each can read the other's checkpoints.
const (
	buckets      = 176
	bucketGrowth = 1.05
	// The first bucket is this many millicores or bytes wide.
	firstCPUBucket, firstMemoryBucket = 10, 1e7

	halfLife = 24 * time.Hour
	// negligible is the share of the weight below which a bucket is only left over from a subtraction.
	negligible = 1e-9
	// savedPrecision is the weight that the heaviest bucket is saved with.
	savedPrecision = 10000
)

// histogram weighs a sample twice as much as one that is a half-life older.
type histogram struct {
	first   float64
	weights [buckets]float64
	// reference is when a sample has the weight that it is given.
	reference time.Time
}

func (h *histogram) end(bucket int) float64 {
	return h.first * (math.Pow(bucketGrowth, float64(bucket+1)) - 1) / (bucketGrowth - 1)
}

// add takes a sample back if its weight is negative.
func (h *histogram) add(amount int64, weight float64, at time.Time) {
	if h.reference.IsZero() {
		h.reference = at.Truncate(halfLife)
	}
	// Weights grow with time, and are brought back before they lose the old ones' digits.
	if halvings := int(at.Sub(h.reference) / halfLife); halvings > 10 {
		for i := range h.weights {
			h.weights[i] = math.Ldexp(h.weights[i], -halvings)
		}
		h.reference = h.reference.Add(time.Duration(halvings) * halfLife)
	}
	bucket := min(int(math.Log(float64(max(amount, 0))*(bucketGrowth-1)/h.first+1)/math.Log(bucketGrowth)), buckets-1)
	weight *= math.Exp2(float64(at.Sub(h.reference)) / float64(halfLife))
	if h.weights[bucket] += weight; h.weights[bucket] < negligible*math.Abs(weight) {
		h.weights[bucket] = 0
	}
}

func (h *histogram) total() (sum float64) {
	for _, weight := range h.weights {
		sum += weight
	}
	return sum
}

// percentile returns the end of the bucket in which a share of the weight is reached, or 0.
func (h *histogram) percentile(share float64) float64 {
	left := share * h.total()
	for bucket, weight := range h.weights {
		if left -= weight; left <= 0 && weight > 0 {
			return h.end(bucket)
		}
	}
	return 0
}

type savedHistogram struct {
	ReferenceTimestamp metav1.Time      `json:"referenceTimestamp"`
	BucketWeights      map[string]int64 `json:"bucketWeights,omitempty"`
	TotalWeight        float64          `json:"totalWeight,omitempty"`
}

func (h *histogram) save() savedHistogram {
	saved, heaviest := savedHistogram{metav1.NewTime(h.reference), map[string]int64{}, h.total()}, slices.Max(h.weights[:])
	for bucket, weight := range h.weights {
		if rounded := math.Round(weight / heaviest * savedPrecision); rounded > 0 {
			saved.BucketWeights[strconv.Itoa(bucket)] = int64(rounded)
		}
	}
	return saved
}

// load passes over what makes no sense, since anyone in the namespace may have written it.
func (h *histogram) load(saved savedHistogram) {
	for bucket := range h.weights {
		h.weights[bucket] = float64(max(saved.BucketWeights[strconv.Itoa(bucket)], 0))
	}
	scale := min(max(saved.TotalWeight, 0), math.MaxFloat32) / max(h.total(), 1)
	for bucket := range h.weights {
		h.weights[bucket] *= scale
	}
	h.reference = saved.ReferenceTimestamp.Time
}
