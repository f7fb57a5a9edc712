package claims

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/dra"
	"github.com/proa-project/proa/internal/object"
)

// features are those that are on by default in 1.36.
var features = structured.Features{
	AdminAccess: true, ConsumableCapacity: true, DeviceBindingAndStatus: true, DeviceTaints: true, PartitionableDevices: true, PrioritizedList: true,
}

// stock is the devices that are given out.
type stock struct {
	// written has what the API's claims hold, and counted what state does: that, or else a promise.
	written, counted map[types.UID]*resourcev1.AllocationResult
	state            structured.AllocatedState
	compiled         *cel.Cache
	// matching remembers the devices that some selectors match, until the slices change.
	matching map[string][]match
}

func newStock() stock {
	return stock{
		written: map[types.UID]*resourcev1.AllocationResult{}, counted: map[types.UID]*resourcev1.AllocationResult{},
		matching: map[string][]match{},
		state: structured.AllocatedState{
			AllocatedDevices: sets.Set[structured.DeviceID]{}, AllocatedSharedDeviceIDs: sets.Set[structured.SharedDeviceID]{},
			AggregatedCapacity: structured.NewConsumedCapacityCollection(),
		},
	}
}

func (s *stock) expressions() *cel.Cache {
	if s.compiled == nil {
		s.compiled = cel.NewCache(64, cel.Features{EnableConsumableCapacity: true})
	}
	return s.compiled
}

// SetClaim follows a change of a ResourceClaim, and reports whether that frees devices.
func (l *Ledger) SetClaim(old, claim *resourcev1.ResourceClaim) (frees bool) {
	if old != nil {
		delete(l.stock.written, old.UID)
		l.recount(old.UID)
	}
	holds := claim != nil && claim.Status.Allocation != nil
	if holds {
		l.stock.written[claim.UID] = claim.Status.Allocation
		l.recount(claim.UID)
	}
	return old != nil && old.Status.Allocation != nil && (!holds || claim.UID != old.UID)
}

// SlicesChanged must be called when a ResourceSlice has.
func (l *Ledger) SlicesChanged() { clear(l.stock.matching) }

func (l *Ledger) recount(claim types.UID) {
	s := &l.stock
	s.count(s.counted[claim], false)
	delete(s.counted, claim)
	if written := s.written[claim]; written != nil {
		s.counted[claim] = written
	} else if promised := l.allocations[claim]; promised != nil {
		s.counted[claim] = promised.value
	}
	s.count(s.counted[claim], true)
}

func (s *stock) count(allocation *resourcev1.AllocationResult, taken bool) {
	if allocation == nil {
		return
	}
	for _, result := range allocation.Devices.Results {
		id := structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
		switch share := structured.MakeSharedDeviceID(id, result.ShareID); {
		case ptr.Deref(result.AdminAccess, false):
		case result.ShareID == nil && taken:
			s.state.AllocatedDevices.Insert(id)
		case result.ShareID == nil:
			s.state.AllocatedDevices.Delete(id)
		case taken:
			s.state.AllocatedSharedDeviceIDs.Insert(share)
			s.state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		default:
			s.state.AllocatedSharedDeviceIDs.Delete(share)
			s.state.AggregatedCapacity.Remove(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
}

// roamingSlices has those that are not for one node alone.
var roamingSlices = object.IndexBy(func(slice *resourcev1.ResourceSlice) string {
	if ptr.Deref(slice.Spec.NodeName, "") != "" {
		return ""
	}
	return "roaming"
})

// slicesFor returns those that may offer a node devices, with the rest of their pools.
func (l *Ledger) slicesFor(node string) (found []*resourcev1.ResourceSlice) {
	var pools []string
	for _, q := range []object.Query{object.Where(object.ByNode, node), object.Where(roamingSlices, "roaming")} {
		for _, slice := range client.List[*resourcev1.ResourceSlice](l.cluster, q) {
			pools = append(pools, dra.PoolKey(slice.Spec.Driver, slice.Spec.Pool.Name))
		}
	}
	slices.Sort(pools)
	for _, pool := range slices.Compact(pools) {
		found = append(found, client.List[*resourcev1.ResourceSlice](l.cluster, dra.Pool(pool))...)
	}
	return found
}

// allocate returns a result for each claim, or none if the node cannot serve them all.
func (l *Ledger) allocate(ctx context.Context, node *corev1.Node, claims []*resourcev1.ResourceClaim) ([]resourcev1.AllocationResult, error) {
	allocator, err := structured.NewAllocator(ctx, features, l.stock.state, classLister{l.cluster}, l.slicesFor(node.Name), l.stock.expressions())
	if err != nil {
		return nil, err
	}
	return allocator.Allocate(ctx, node, claims)
}

type classLister struct{ cluster client.Reader }

func (c classLister) List() ([]*resourcev1.DeviceClass, error) {
	return client.List[*resourcev1.DeviceClass](c.cluster, object.Query{}), nil
}

func (c classLister) Get(name string) (*resourcev1.DeviceClass, error) {
	if class := client.Get[*resourcev1.DeviceClass](c.cluster, object.Key{Name: name}); class != nil {
		return class, nil
	}
	return nil, fmt.Errorf("device class %s does not exist", name)
}

// A search for devices can take exponential time. A decision may take searchSteps of it, and
// stepsPerNode more for each node.
const searchSteps, stepsPerNode = 20_000, 100

var errSearchTooLong = errors.New("timed out trying to allocate devices")

// budget is a context that ends after it has been asked so many times, which the allocator does
// at each step. A clock would make the outcome depend on the machine.
type budget struct {
	context.Context
	left int
}

func newBudget() *budget {
	return &budget{logr.NewContext(context.Background(), logr.Discard()), searchSteps}
}

func (b *budget) Err() error {
	if b.left--; b.left < 0 {
		return errSearchTooLong
	}
	return nil
}
