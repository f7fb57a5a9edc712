// Package claims answers for the volumes and devices that Pods claim: which nodes can have them,
// what a choice of node takes, and the writes that make it so. It does no I/O.
package claims

import (
	"math/rand/v2"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/scheduler/placement"
	"github.com/proa-project/proa/internal/storage"
)

// Ledger adds to what the API says that which has been chosen and not yet written.
type Ledger struct {
	cluster client.Reader
	random  *rand.Rand

	// bindings and allocations are by the UID of the claim, which Pods may share.
	bindings    map[types.UID]*promise[binding]
	allocations map[types.UID]*promise[*resourcev1.AllocationResult]
	// taken holds the volumes that bindings name.
	taken map[string]bool
	stock stock
}

// promise is a choice that some reservations rest on.
type promise[T any] struct {
	value   T
	holders int
}

func hold[T any](promises map[types.UID]*promise[T], claim types.UID, value T) {
	if promises[claim] == nil {
		promises[claim] = &promise[T]{value: value}
	}
	promises[claim].holders++
}

// letGo reports whether that was the last holder.
func letGo[T any](promises map[types.UID]*promise[T], claim types.UID) bool {
	if promises[claim].holders--; promises[claim].holders > 0 {
		return false
	}
	delete(promises, claim)
	return true
}

// NewLedger returns one that must be told of every ResourceClaim.
func NewLedger(cluster client.Reader, random *rand.Rand) *Ledger {
	return &Ledger{
		cluster: cluster, random: random, taken: map[string]bool{}, stock: newStock(),
		bindings: map[types.UID]*promise[binding]{}, allocations: map[types.UID]*promise[*resourcev1.AllocationResult]{},
	}
}

// Demand implements placement.Demand.
type Demand struct {
	*Ledger
	pod      *corev1.Pod
	now      time.Time
	obstacle string
	// Early is set if the obstacle is one that a controller is about to remove, or to explain.
	Early bool
	key   []byte

	volumes volumeDemand
	devices deviceDemand
}

// Demand returns nil for a Pod that claims nothing.
func (l *Ledger) Demand(pod *corev1.Pod, now time.Time) *Demand {
	if len(pod.Spec.ResourceClaims) == 0 && !slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return storage.Lasts(&v) }) {
		return nil
	}
	d := &Demand{Ledger: l, pod: pod, now: now}
	if d.obstacle = d.surveyDevices(); d.obstacle == "" {
		d.obstacle = d.surveyVolumes()
	}
	return d
}

// OrNone returns the demand as placement takes it, which is nil for nil.
func (d *Demand) OrNone() placement.Demand {
	if d == nil {
		return nil
	}
	return d
}

// Obstacle implements placement.Demand.
func (d *Demand) Obstacle() string { return d.obstacle }

// Key implements placement.Demand.
func (d *Demand) Key() string {
	if d.obstacle != "" {
		return string(d.pod.UID)
	}
	return string(d.key)
}

// describe adds to the key. The same state reads the same.
func (d *Demand) describe(parts ...string) {
	for _, part := range parts {
		d.key = append(append(d.key, part...), 0)
	}
}

func encoded(spec interface{ Marshal() ([]byte, error) }) string {
	data, _ := spec.Marshal() // it was stored in this encoding
	return string(data)
}

// Check implements placement.Demand.
func (d *Demand) Check(node *corev1.Node, placed placement.Placed) []placement.Rejection {
	if rejections := d.checkVolumes(node, placed); len(rejections) > 0 {
		return rejections
	}
	return d.checkDevices(node)
}

func hopeless(filter placement.Filter, reasons ...string) (rejections []placement.Rejection) {
	for _, reason := range reasons {
		rejections = append(rejections, placement.Rejection{Filter: filter, Reason: reason, Hopeless: true})
	}
	return rejections
}
