package claims

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/placement"
	"github.com/proa-project/proa/internal/storage"
)

// disk is a CSI volume by its handle, or by its claim while it has yet to be made.
type disk struct{ driver, id string }

type diskSet map[disk]bool

func (s diskSet) count(driver string) (n int64) {
	for each := range s {
		if each.driver == driver {
			n++
		}
	}
	return n
}

func (l *Ledger) addDisks(set diskSet, pod *corev1.Pod) {
	for _, found := range storage.DisksOf(l.cluster, pod) {
		set[disk{found.Spec.CSI.Driver, found.Spec.CSI.VolumeHandle}] = true
	}
	for _, name := range storage.PodsByClaim.Values(pod) {
		claim := client.Get[*corev1.PersistentVolumeClaim](l.cluster, object.Key{Namespace: pod.Namespace, Name: name})
		if claim == nil || claim.Status.Phase == corev1.ClaimBound {
			continue
		}
		if class := storage.ClassOf(l.cluster, claim); class != nil {
			set[disk{cmp.Or(storage.DriverFor(class.Provisioner), class.Provisioner), string(claim.UID)}] = true
		}
	}
}

// checkLimits counts the disks of a node's Pods, and those that are still attached to it.
func (d *Demand) checkLimits(node *corev1.Node, placed placement.Placed) []placement.Rejection {
	installed := client.Get[*storagev1.CSINode](d.cluster, object.KeyOf(node))
	if installed == nil {
		return nil
	}
	for _, driver := range installed.Spec.Drivers {
		if driver.Allocatable == nil || driver.Allocatable.Count == nil || d.volumes.disks.count(driver.Name) == 0 {
			continue
		}
		used := diskSet{}
		for pod := range placed.On(node.Name) {
			d.addDisks(used, pod)
		}
		for _, attachment := range client.List[*storagev1.VolumeAttachment](d.cluster, object.Where(object.ByNode, node.Name)) {
			if source := storage.Attached(d.cluster, attachment); source != nil {
				used[disk{source.Driver, source.VolumeHandle}] = true
			}
		}
		before, limit := used.count(driver.Name), int64(*driver.Allocatable.Count)
		maps.Copy(used, d.volumes.disks)
		if after := used.count(driver.Name); after > before && after > limit {
			return []placement.Rejection{{
				Filter: placement.NodeVolumeLimits, Reason: "node(s) exceed max volume count", Subject: driver.Name, Wanted: after - before, Used: before, Limit: limit,
			}}
		}
	}
	return nil
}
