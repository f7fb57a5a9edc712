package localstorage

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/internal/storage"
)

func volumeName(claim *corev1.PersistentVolumeClaim) string { return "pvc-" + string(claim.UID) }

func (c *controller) decideClaim(key object.Key) loop.Plan {
	claim := client.Get[*corev1.PersistentVolumeClaim](c.env, key)
	wanted := claim != nil && claim.Spec.VolumeName == "" && claim.DeletionTimestamp == nil && claim.Annotations[storage.Provisioner] == disks.Driver
	if disk, ordered := c.unclaimed[key]; ordered && (!wanted || disk.Name != volumeName(claim)) {
		return c.takeBack(key, disk)
	}
	if wanted {
		return c.provision(claim)
	}
	if volume := storage.VolumeOf(c.env, claim); volume != nil && isOurs(volume) {
		if plan, due := refuseAttributes(claim); due {
			return plan
		}
		return c.resize(claim, volume)
	}
	delete(c.news, key)
	delete(c.misplaced, key)
	return loop.Plan{}
}

// takeBack removes a disk whose claim went away while it was being made. No Pod has had it.
func (c *controller) takeBack(claim object.Key, disk disks.Handle) loop.Plan {
	delete(c.unclaimed, claim)
	if c.claims.Add(claim); client.Get[*corev1.PersistentVolume](c.env, object.Key{Name: disk.Name}) != nil {
		return loop.Plan{}
	}
	return loop.Do(c.order(disk, disks.Order{Remove: true}, func(err error) {
		c.env.Log.Warn("a disk that nothing claims may be left", "disk", disk, "error", err)
	}).Optional())
}

func (c *controller) provision(claim *corev1.PersistentVolumeClaim) loop.Plan {
	key, class, selected := object.KeyOf(claim), storage.ClassOf(c.env, claim), claim.Annotations[storage.SelectedNode]
	if class == nil || storage.WaitsForConsumer(class) && selected == "" || client.Get[*corev1.PersistentVolume](c.env, object.Key{Name: volumeName(claim)}) != nil {
		return loop.Plan{}
	}
	fail := func(err error) {
		c.warn(claim, "ProvisioningFailed", fmt.Errorf("failed to provision volume with StorageClass %q: %w", class.Name, err))
	}
	source, err := c.sourceOf(claim)
	if errors.Is(err, errPopulated) {
		return c.news.Tell(key, loop.Normal(claim, "Provisioning", "Assuming an external populator will provision the volume"))
	}
	if err = errors.Join(check(claim, class), err); err != nil {
		fail(err)
		return loop.Plan{}
	}
	reschedule := loop.Write(client.Update(object.Annotated(claim, storage.SelectedNode, "")))
	node, err := c.nodeFor(claim, class, source)
	if err != nil {
		if fail(err); selected != "" && source.Node == "" {
			return loop.Do(reschedule)
		}
		return loop.Plan{}
	}
	if c.misplaced[key] {
		delete(c.misplaced, key)
		return loop.Do(reschedule)
	}

	disk, order := disks.Handle{Name: volumeName(claim)}, disks.Order{From: source.Name}
	if !simulator.Simulated(node) {
		disk.Node = node.Name
	}
	if *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock {
		order.BlockBytes = storage.Size(claim.Spec.Resources.Requests)
	}
	c.unclaimed[key] = disk
	return loop.Do(c.order(disk, order, func(err error) {
		if fail(err); errors.Is(err, disks.ErrNoStorage) && selected != "" {
			c.misplaced[key] = true
		}
	})).Then(loop.Write(client.Create(volumeFor(claim, class, disk, node))).Done(func(result client.Result) {
		if result.Err == nil {
			delete(c.unclaimed, key)
			c.env.Record(loop.Normal(claim, "ProvisioningSucceeded", "Successfully provisioned volume %s", disk.Name))
		} else if apierrors.IsForbidden(result.Err) || apierrors.IsInvalid(result.Err) {
			fail(result.Err)
		}
	}))
}

// check refuses what a disk cannot be.
func check(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) error {
	switch {
	case claim.Spec.Selector != nil:
		return errors.New("claim Selector is not supported")
	case storage.ForManyNodes(claim.Spec.AccessModes):
		return errors.New("a volume is on one node at a time: ask for ReadWriteOnce or ReadWriteOncePod")
	case len(class.Parameters) > 0:
		return fmt.Errorf("%s takes no parameters, and the class has %s", disks.Driver, slices.Min(slices.Collect(maps.Keys(class.Parameters))))
	case ptr.Deref(claim.Spec.VolumeAttributesClassName, "") != "":
		return errAttributes
	}
	return checkSize(claim)
}

func checkSize(claim *corev1.PersistentVolumeClaim) error {
	if size := claim.Spec.Resources.Requests[corev1.ResourceStorage]; size.CmpInt64(largest) > 0 {
		return fmt.Errorf("a volume can have at most %dTi", largest>>40)
	}
	return nil
}

// nodeFor returns the node that a volume is made for. A copy of real data stays with that data,
// whichever node the scheduler chose, and the Pod follows.
func (c *controller) nodeFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, source disks.Handle) (*corev1.Node, error) {
	if name := cmp.Or(source.Node, claim.Annotations[storage.SelectedNode]); name != "" {
		node := client.Get[*corev1.Node](c.env, object.Key{Name: name})
		if node == nil {
			return nil, fmt.Errorf("node %q not found", name)
		}
		if node.Labels[corev1.LabelHostname] == "" {
			return nil, fmt.Errorf("node %q lacks the label %s", name, corev1.LabelHostname)
		}
		if source.Name == "" || source.Node != "" || simulator.Simulated(node) {
			return node, nil
		}
	}
	// Nothing says where its Pods can run, so the choice is blind.
	nodes := slices.DeleteFunc(client.List[*corev1.Node](c.env, object.Query{}), func(node *corev1.Node) bool {
		return node.Labels[corev1.LabelHostname] == "" || !storage.Allows(class, node) || source.Name != "" && !simulator.Simulated(node)
	})
	if len(nodes) == 0 {
		return nil, errors.New("no node can have it")
	}
	return nodes[crc32.ChecksumIEEE([]byte(claim.UID))%uint32(len(nodes))], nil
}

func volumeFor(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass, disk disks.Handle, node *corev1.Node) *corev1.PersistentVolume {
	labels := []string{corev1.LabelHostname}
	if disk.Node == "" {
		labels = []string{simulator.Label, corev1.LabelTopologyZone}
		for _, topology := range class.AllowedTopologies {
			for _, requirement := range topology.MatchLabelExpressions {
				if !slices.Contains(labels, requirement.Key) {
					labels = append(labels, requirement.Key)
				}
			}
		}
	}
	var term corev1.NodeSelectorTerm
	for _, label := range labels {
		if value, has := node.Labels[label]; has {
			term.MatchExpressions = append(term.MatchExpressions, corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: []string{value}})
		}
	}
	volume := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: disk.Name, Annotations: map[string]string{storage.ProvisionedBy: disks.Driver}},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: disks.Driver, VolumeHandle: disk.String()}},
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: claim.Spec.Resources.Requests[corev1.ResourceStorage]},
			ClaimRef:               storage.ReferenceTo(claim), AccessModes: claim.Spec.AccessModes, VolumeMode: claim.Spec.VolumeMode,
			StorageClassName: class.Name, PersistentVolumeReclaimPolicy: *class.ReclaimPolicy, MountOptions: class.MountOptions,
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}},
		},
	}
	volume.Finalizers, _ = object.Finalizers(volume, dataFinalizer, *class.ReclaimPolicy == corev1.PersistentVolumeReclaimDelete)
	return volume
}
