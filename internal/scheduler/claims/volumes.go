package claims

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/placement"
	"github.com/proa-project/proa/internal/storage"
)

type volumeDemand struct {
	bound []*corev1.PersistentVolume
	// unbound go from the smallest claim to the largest.
	unbound []unboundClaim
	// rivals are the other Pods that name a claim which is for one alone.
	rivals []types.UID
	// disks is what the Pod would add to a node's count.
	disks diskSet
	// chosen has the bindings for each node that was checked.
	chosen map[string][]binding
}

// unboundClaim waits for its first consumer.
type unboundClaim struct {
	*corev1.PersistentVolumeClaim
	class *storagev1.StorageClass
	// node is set once a volume is to be made for it there.
	node       string
	candidates []*corev1.PersistentVolume
	// promised says that no volume will do but its one candidate.
	promised bool
}

// binding is what a claim is to get: a volume that exists, or else one made for a node.
type binding struct {
	claim        *corev1.PersistentVolumeClaim
	volume, node string
}

// surveyVolumes returns an obstacle, or none.
func (d *Demand) surveyVolumes() string {
	var seen []string
	for i := range d.pod.Spec.Volumes {
		v := &d.pod.Spec.Volumes[i]
		name := storage.ClaimName(d.pod, v)
		if storage.Migrated(v) {
			d.describe(encoded(v))
		}
		if name == "" || slices.Contains(seen, name) {
			continue
		}
		seen = append(seen, name)
		claim := client.Get[*corev1.PersistentVolumeClaim](d.cluster, object.Key{Namespace: d.pod.Namespace, Name: name})
		switch {
		case claim == nil && v.Ephemeral != nil:
			d.Early = true
			return fmt.Sprintf("waiting for ephemeral volume controller to create the persistentvolumeclaim %q", name)
		case claim == nil:
			return fmt.Sprintf("persistentvolumeclaim %q not found", name)
		case claim.Status.Phase == corev1.ClaimLost:
			return fmt.Sprintf("persistentvolumeclaim %q bound to non-existent persistentvolume %q", name, claim.Spec.VolumeName)
		case claim.DeletionTimestamp != nil:
			return fmt.Sprintf("persistentvolumeclaim %q is being deleted", name)
		case v.Ephemeral != nil && ephemeral.VolumeIsForPod(d.pod, claim) != nil:
			return ephemeral.VolumeIsForPod(d.pod, claim).Error()
		}
		if obstacle := d.addClaim(claim); obstacle != "" {
			return obstacle
		}
	}
	slices.SortStableFunc(d.volumes.unbound, func(a, b unboundClaim) int {
		return cmp.Compare(storage.Size(a.Spec.Resources.Requests), storage.Size(b.Spec.Resources.Requests))
	})
	d.volumes.disks, d.volumes.chosen = diskSet{}, map[string][]binding{}
	d.addDisks(d.volumes.disks, d.pod)
	return ""
}

func (d *Demand) addClaim(claim *corev1.PersistentVolumeClaim) (obstacle string) {
	if storage.ForOnePod(claim.Spec.AccessModes) {
		d.describe(string(claim.UID))
		for _, user := range client.List[*corev1.Pod](d.cluster, storage.Users(object.KeyOf(claim))) {
			d.volumes.rivals = append(d.volumes.rivals, user.UID)
		}
	}
	if storage.Bound(claim) {
		volume := client.Get[*corev1.PersistentVolume](d.cluster, object.Key{Name: claim.Spec.VolumeName})
		if volume == nil {
			return fmt.Sprintf("persistentvolume %q not found", claim.Spec.VolumeName)
		}
		d.volumes.bound = append(d.volumes.bound, migrated(volume))
		d.describe(volume.Name)
		return ""
	}
	u := unboundClaim{PersistentVolumeClaim: claim, class: storage.ClassOf(d.cluster, claim), node: claim.Annotations[storage.SelectedNode]}
	if !storage.WaitsForConsumer(u.class) || claim.Spec.VolumeName != "" {
		return "pod has unbound immediate PersistentVolumeClaims"
	}
	promised := storage.Promised(d.cluster, claim)
	if chosen := d.bindings[claim.UID]; promised == nil && chosen != nil {
		u.node, promised = chosen.value.node, client.Get[*corev1.PersistentVolume](d.cluster, object.Key{Name: chosen.value.volume})
	}
	if u.promised = promised != nil; u.promised {
		u.node, u.candidates = "", []*corev1.PersistentVolume{promised}
		d.describe(promised.Name)
	} else if u.node == "" {
		u.candidates = slices.DeleteFunc(storage.Candidates(d.cluster, claim), func(volume *corev1.PersistentVolume) bool { return d.taken[volume.Name] })
	}
	d.volumes.unbound = append(d.volumes.unbound, u)
	d.describe(u.class.Name, u.node, encoded(&claim.Spec))
	return ""
}

// migrated has the affinity that a driver would give an in-tree volume.
func migrated(volume *corev1.PersistentVolume) *corev1.PersistentVolume {
	translated, err := storage.Migrate(volume)
	if err != nil {
		return volume
	}
	return translated
}

func (d *Demand) checkVolumes(node *corev1.Node, placed placement.Placed) []placement.Rejection {
	if slices.ContainsFunc(d.volumes.rivals, placed.Anywhere) {
		const reason = "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
		return []placement.Rejection{{Filter: placement.VolumeRestrictions, Reason: reason}}
	}
	if rejections := d.checkLimits(node, placed); len(rejections) > 0 {
		return rejections
	}
	var reasons []string
	if slices.ContainsFunc(d.volumes.bound, func(volume *corev1.PersistentVolume) bool { return !storage.Reaches(node, volume) }) {
		reasons = append(reasons, "node(s) didn't match PersistentVolume's node affinity")
	}
	if bindings, reason := d.bindingsOn(node); reason != "" {
		reasons = append(reasons, reason)
	} else if len(bindings) > 0 {
		d.volumes.chosen[node.Name] = bindings
	}
	if len(reasons) == 0 && slices.ContainsFunc(d.volumes.bound, func(volume *corev1.PersistentVolume) bool { return !storage.InZone(node, volume) }) {
		return hopeless(placement.VolumeZone, "node(s) had no available volume zone")
	}
	return hopeless(placement.VolumeBinding, reasons...)
}

// bindingsOn says what each unbound claim would get on a node, or why one would get nothing.
func (d *Demand) bindingsOn(node *corev1.Node) (bindings []binding, reason string) {
	for _, u := range d.volumes.unbound {
		fits := slices.IndexFunc(u.candidates, func(volume *corev1.PersistentVolume) bool {
			return storage.Reaches(node, volume) && !slices.ContainsFunc(bindings, func(b binding) bool { return b.volume == volume.Name })
		})
		switch {
		case fits >= 0:
			bindings = append(bindings, binding{claim: u.PersistentVolumeClaim, volume: u.candidates[fits].Name})
		case u.promised, cmp.Or(u.node, node.Name) != node.Name, u.class.Provisioner == storage.NoProvisioner, !storage.Allows(u.class, node):
			return nil, "node(s) didn't find available persistent volumes to bind"
		case !d.hasSpace(u, node):
			return nil, "node(s) did not have enough free storage"
		default:
			bindings = append(bindings, binding{claim: u.PersistentVolumeClaim, node: node.Name})
		}
	}
	return bindings, ""
}

var capacitiesByClass = object.IndexBy(func(capacity *storagev1.CSIStorageCapacity) string { return capacity.StorageClassName })

// hasSpace believes a driver that reports its capacity, and trusts any other.
func (d *Demand) hasSpace(u unboundClaim, node *corev1.Node) bool {
	driver := client.Get[*storagev1.CSIDriver](d.cluster, object.Key{Name: u.class.Provisioner})
	if driver == nil || !*driver.Spec.StorageCapacity {
		return true
	}
	capacities := client.List[*storagev1.CSIStorageCapacity](d.cluster, object.Where(capacitiesByClass, u.class.Name))
	return slices.ContainsFunc(capacities, func(capacity *storagev1.CSIStorageCapacity) bool {
		largest := cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity)
		selector, err := metav1.LabelSelectorAsSelector(capacity.NodeTopology)
		return largest != nil && largest.Value() >= storage.Size(u.Spec.Resources.Requests) && err == nil && selector.Matches(labels.Set(node.Labels))
	})
}
