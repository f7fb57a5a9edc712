// Package eviction decides when a node is short of something, and which Pod must go for it.
package eviction

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Signal names something that can run short.
type Signal string

// The signals, under upstream's names.
const (
	Memory      Signal = "memory.available"
	PodsMemory  Signal = "allocatableMemory.available"
	Disk        Signal = "nodefs.available"
	Inodes      Signal = "nodefs.inodesFree"
	ImageDisk   Signal = "imagefs.available"
	ImageInodes Signal = "imagefs.inodesFree"
	Tasks       Signal = "pid.available"
)

// Signals lists them all, the most urgent first.
var Signals = []Signal{Memory, PodsMemory, Disk, ImageDisk, Inodes, ImageInodes, Tasks}

// The resources that no Pod can request.
const (
	inodes corev1.ResourceName = "inodes"
	pids   corev1.ResourceName = "pids"
)

// Resource returns what a signal measures.
func (s Signal) Resource() corev1.ResourceName {
	switch s {
	case Memory, PodsMemory:
		return corev1.ResourceMemory
	case Disk, ImageDisk:
		return corev1.ResourceEphemeralStorage
	case Inodes, ImageInodes:
		return inodes
	default:
		return pids
	}
}

// Condition returns the Node condition that a signal raises.
func (s Signal) Condition() corev1.NodeConditionType {
	switch s.Resource() {
	case corev1.ResourceMemory:
		return corev1.NodeMemoryPressure
	case pids:
		return corev1.NodePIDPressure
	default:
		return corev1.NodeDiskPressure
	}
}

// Amount is a quantity, or a share of a capacity. With both, it is the smaller.
type Amount struct {
	Quantity int64
	Percent  float64
}

// ParseAmount reads "100Mi" or "10%". As upstream, it takes "100%" for none.
func ParseAmount(text string) (Amount, error) {
	if number, relative := strings.CutSuffix(text, "%"); relative {
		percent, err := strconv.ParseFloat(number, 64)
		if err != nil || !(percent >= 0 && percent <= 100) {
			return Amount{}, fmt.Errorf("%q is not a percentage from 0%% to 100%%", text)
		}
		return Amount{Percent: math.Mod(percent, 100)}, nil
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.Sign() < 0 {
		return Amount{}, fmt.Errorf(`%q is not an amount such as "100Mi" or "10%%"`, text)
	}
	return Amount{Quantity: quantity.Value()}, nil
}

// Of returns the amount on a node with some capacity.
func (a Amount) Of(capacity int64) int64 {
	share := int64(float64(capacity) * a.Percent / 100)
	if a.Quantity > 0 && a.Percent > 0 {
		return min(a.Quantity, share)
	}
	return max(a.Quantity, share)
}

// Threshold is the least of something that a node must have free.
type Threshold struct {
	Signal Signal
	Free   Amount
	// Grace is how long a soft threshold may be crossed. A hard one has none.
	Grace time.Duration
	// Reclaim is how much more than Free must be had again before evictions stop.
	Reclaim Amount
}

// Policy holds a node's eviction settings.
type Policy struct {
	Thresholds []Threshold
	// Transition is how long a condition outlasts its cause.
	Transition time.Duration
	// MaxGraceSeconds caps the grace period of a Pod that a soft threshold evicts.
	MaxGraceSeconds int64
}

// Hard returns what the hard threshold for a signal keeps free.
func (p *Policy) Hard(signal Signal, capacity int64) int64 {
	for _, t := range p.Thresholds {
		if t.Signal == signal && t.Grace == 0 {
			return t.Free.Of(capacity)
		}
	}
	return 0
}

// Reading is one look at a signal. With no capacity it is unknown.
type Reading struct{ Available, Capacity int64 }

// Shortage is a threshold that calls for an eviction.
type Shortage struct {
	Threshold
	Reading
}

// Monitor remembers what one reading cannot tell. The zero value has seen none.
type Monitor struct {
	// crossedAt and acting are by threshold. lastSeen is when each condition last had a cause.
	crossedAt map[int]time.Time
	acting    map[int]bool
	lastSeen  map[corev1.NodeConditionType]time.Time
}

// Observe returns the conditions that now hold, and the most urgent shortage if there is one.
func (m *Monitor) Observe(policy *Policy, readings map[Signal]Reading, now time.Time) (conditions []corev1.NodeConditionType, worst *Shortage) {
	for i, t := range policy.Thresholds {
		reading := readings[t.Signal]
		needed := t.Free.Of(reading.Capacity)
		if m.acting[i] {
			needed += t.Reclaim.Of(reading.Capacity)
		}
		if reading.Capacity == 0 || needed == 0 || reading.Available >= needed {
			delete(m.crossedAt, i)
			delete(m.acting, i)
			continue
		}
		if m.crossedAt == nil {
			*m = Monitor{map[int]time.Time{}, map[int]bool{}, map[corev1.NodeConditionType]time.Time{}}
		}
		if m.lastSeen[t.Signal.Condition()] = now; m.crossedAt[i].IsZero() {
			m.crossedAt[i] = now
		}
		if m.acting[i] = now.Sub(m.crossedAt[i]) >= t.Grace; m.acting[i] && (worst == nil || t.outranks(worst.Threshold)) {
			worst = &Shortage{t, reading}
		}
	}
	for condition, seen := range m.lastSeen {
		if seen.Equal(now) || now.Sub(seen) < policy.Transition {
			conditions = append(conditions, condition)
		}
	}
	slices.Sort(conditions)
	return conditions, worst
}

func (t Threshold) outranks(other Threshold) bool {
	if t.Signal.Resource() == other.Signal.Resource() {
		return t.Grace < other.Grace
	}
	return slices.Index(Signals, t.Signal) < slices.Index(Signals, other.Signal)
}
