package node

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/csi"
	"github.com/proa-project/proa/internal/node/plugins"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/storage"
)

// Drivers provides the volumes and devices that outlive Pods. It remembers, across restarts, what
// each Pod has. A call for one Pod waits for no driver but that Pod's.
type Drivers interface {
	// Watch has a quick function called with each Offer.
	Watch(changed func(plugins.Offer))
	// Holdings returns what Pods have from an earlier start.
	Holdings() map[types.UID]Holding

	// Publish returns the path of a volume on the host, or that of its device.
	Publish(ctx context.Context, pod types.UID, v *csi.Volume) (string, error)
	Expand(ctx context.Context, pod types.UID, v *csi.Volume, bytes int64) error
	ReleaseVolumes(ctx context.Context, pod types.UID) error

	// Assign is for device plugins, and Prepare for claims, which it takes by the Pod's names for them.
	Assign(ctx context.Context, pod *corev1.Pod) (plugins.Assignment, error)
	Prepare(ctx context.Context, pod *corev1.Pod, claims map[string]*resourcev1.ResourceClaim) error
	// Equip adds the devices of both to a container that is about to start.
	Equip(ctx context.Context, spec *runtime.ContainerSpec) error
	ReleaseDevices(ctx context.Context, pod types.UID) error
}

// Holding is what a Pod has from drivers.
type Holding struct {
	// Attached lists some of its volumes.
	Attached []corev1.UniqueVolumeName
	// Devices is set if it has any. Assigned lists those of device plugins.
	Devices  bool
	Assigned plugins.Assignment
}

// A driver that has gone keeps its capacity, and its ResourceSlices, for long enough to be upgraded.
const (
	capacityGrace = 5 * time.Minute
	slicesGrace   = 30 * time.Second
)

type driverState struct {
	offer plugins.Offer
	// since is when the first Offer came, and is zero before. csiNode and slices are watched from then on.
	since           time.Time
	csiNode, slices *loop.Subscription
	// unplugged says since when each resource has had no plugin, and departed each DRA driver.
	unplugged map[corev1.ResourceName]time.Time
	departed  map[string]time.Time
}

func (a *agent) offerChanged(offer plugins.Offer) {
	d, now := &a.drivers, a.env.Now()
	if d.since.IsZero() {
		d.since, d.unplugged, d.departed = now, map[corev1.ResourceName]time.Time{}, map[string]time.Time{}
		d.csiNode = loop.Watch(a.env, client.Scope{Name: a.Name}, func(_, _ *storagev1.CSINode) { a.chores.Add(announcingDrivers) })
		d.csiNode.OnSynced(func() { a.chores.Add(announcingDrivers) })
		d.slices = loop.Watch(a.env, client.Scope{Node: a.Name}, func(_, _ *resourcev1.ResourceSlice) { a.chores.Add(wipingSlices) })
		d.slices.OnSynced(func() { a.chores.Add(wipingSlices) })
	}
	for _, name := range d.offer.Preparers {
		d.departed[name] = now
	}
	for name, offered := range offer.Resources {
		if offered.Connected {
			delete(d.unplugged, name)
		} else if d.unplugged[name].IsZero() {
			d.unplugged[name] = now
		}
	}
	d.offer = offer
	for _, c := range []chore{reporting, announcingDrivers, wipingSlices} {
		a.chores.Add(c)
	}
	a.wakeDriven()
}

// wakeDriven has the Pods that have or want something of a driver try again at once.
func (a *agent) wakeDriven() {
	for _, state := range a.podsWhere(func(s *podState) bool { return len(s.provided) > 0 || s.devices.wanted() || !s.releaseAt.IsZero() }) {
		state.volumesCurrent, state.devices.retryAt, state.releaseAt = false, time.Time{}, time.Time{}
		a.touch(state)
	}
}

// addResources gives a Node's status what device plugins offer.
func (a *agent) addResources(status *corev1.NodeStatus) {
	if len(a.drivers.offer.Resources) > 0 {
		status.Allocatable = maps.Clone(status.Allocatable) // it may be the very map of the capacity
	}
	for name, offered := range a.drivers.offer.Resources {
		all, healthy := len(offered.Healthy), 0
		for _, is := range offered.Healthy {
			if is {
				healthy++
			}
		}
		if !offered.Connected && !a.env.Now().Before(a.drivers.unplugged[name].Add(capacityGrace)) {
			all = 0
		}
		status.Capacity[name], status.Allocatable[name] = *resource.NewQuantity(int64(all), resource.DecimalSI), *resource.NewQuantity(int64(healthy), resource.DecimalSI)
	}
}

const nodeIDAnnotation = "csi.volume.kubernetes.io/nodeid"

// decideAnnouncement tells the cluster which CSI drivers the node has, and where they take it to be.
func (a *agent) decideAnnouncement() loop.Plan {
	node := client.Get[*corev1.Node](a.env, object.Key{Name: a.Name})
	if node == nil || a.drivers.csiNode == nil || !a.drivers.csiNode.Synced() {
		return loop.Plan{}
	}
	labelled, ids := object.Annotated(node, nodeIDAnnotation, ""), map[string]string{}
	var drivers []storagev1.CSINodeDriver
	for _, driver := range a.drivers.offer.Storage {
		drivers, ids[driver.Name] = append(drivers, driver.CSINodeDriver), driver.NodeID
		labelled.Labels = labels.Merge(driver.Topology, labelled.Labels)
	}
	if text, _ := json.Marshal(ids); len(ids) > 0 { // strings always encode
		labelled.Annotations[nodeIDAnnotation] = string(text)
	}
	var plan loop.Plan
	if !maps.Equal(labelled.Labels, node.Labels) || !maps.Equal(labelled.Annotations, node.Annotations) {
		plan = loop.Do(loop.Write(client.Update(labelled)))
	}
	stored := client.Get[*storagev1.CSINode](a.env, object.Key{Name: a.Name})
	if stored == nil {
		return plan.Then(loop.Write(client.Create(&storagev1.CSINode{
			ObjectMeta: metav1.ObjectMeta{
				Name: a.Name, OwnerReferences: ownedBy(node), Annotations: map[string]string{corev1.MigratedPluginsAnnotationKey: storage.MigratedPlugins},
			},
			Spec: storagev1.CSINodeSpec{Drivers: drivers},
		})))
	}
	// An entry cannot be changed, so it goes before it comes anew.
	next := object.Shallow(stored)
	next.OwnerReferences, next.Spec.Drivers = ownedBy(node), slices.DeleteFunc(drivers, func(driver storagev1.CSINodeDriver) bool {
		return slices.ContainsFunc(stored.Spec.Drivers, func(old storagev1.CSINodeDriver) bool {
			return old.Name == driver.Name && !object.Equal(old, driver)
		})
	})
	if object.Equal(next, stored) {
		return plan
	}
	return plan.Then(loop.Write(client.Update(next)))
}

func ownedBy(node *corev1.Node) []metav1.OwnerReference {
	return []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
}

// decideSlices removes the ResourceSlices of the DRA drivers that have gone, now or before this start.
func (a *agent) decideSlices() (plan loop.Plan) {
	d := &a.drivers
	if d.slices == nil || !d.slices.Synced() {
		return plan
	}
	var deletions []loop.Step
	for _, slice := range client.List[*resourcev1.ResourceSlice](a.env, client.Scope{Node: a.Name}.Query()) {
		since, known := d.departed[slice.Spec.Driver]
		if !known {
			since = d.since
		}
		switch due := since.Add(slicesGrace); {
		case slices.Contains(d.offer.Preparers, slice.Spec.Driver) || !slice.CreationTimestamp.Time.Before(since):
		case a.env.Now().Before(due):
			plan = plan.WakeBy(due)
		default:
			deletions = append(deletions, loop.Write(client.Delete(slice)))
		}
	}
	return plan.Then(deletions...)
}

// release returns the plan that has drivers take something back from a Pod. One that cannot is
// asked again, and the Pod stays meanwhile.
func (a *agent) release(state *podState, reason string, effect func(context.Context) error, done func()) loop.Plan {
	if a.env.Now().Before(state.releaseAt) {
		return loop.Plan{WakeAt: state.releaseAt}
	}
	return loop.Do(a.step(state, effect, func(err error) {
		if state.releaseAt = (time.Time{}); err == nil {
			done()
			return
		}
		state.releaseAt = a.env.Now().Add(state.nextRetry())
		if a.lifecycles.Add(state.uid); !state.gone {
			a.env.Record(loop.Warning(state.pod, reason, "%v", err))
		} else if state.driverFailures == 1 {
			a.env.Log.Warn("a deleted Pod waits for a driver", "pod", state.uid, "error", err)
		}
	}).Optional())
}

// nextRetry counts a driver's failure, and returns how long to wait.
func (s *podState) nextRetry() time.Duration {
	s.driverFailures++
	return min(250*time.Millisecond<<min(s.driverFailures, 10), retryLimit)
}
