// Package localstorage is the control plane's half of the built-in storage. It does for the driver
// local.proa what a CSI driver's sidecars do: it provisions, attaches, resizes and snapshots.
//
// On a real node a volume is a directory or a file there. On a simulated one it is a disk of the
// node's zone, which holds nothing.
package localstorage

import (
	"context"
	"fmt"
	"maps"
	"time"

	v1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
	"github.com/proa-project/proa/internal/storage/snapshots"
)

// Class names the StorageClass and the VolumeSnapshotClass that a cluster starts with.
const Class = "standard"

const (
	// largest is the size of the largest volume.
	largest = 64 << 40
	// retryLimit caps the wait after a failure, whose cause may end unannounced.
	retryLimit = 30 * time.Second
)

// Sender gives an order to a real node.
type Sender func(ctx context.Context, node string, order disks.Order) error

type controller struct {
	env  *loop.Env
	send Sender
	view *snapshots.View
	news loop.News[object.Key]
	// unclaimed holds, by claim, the disks that were ordered and have no PersistentVolume yet.
	unclaimed map[object.Key]disks.Handle
	// misplaced holds the claims for which the scheduler chose a node that is not Proa's.
	misplaced map[object.Key]bool
	// failures says why the last try at each content failed.
	failures map[object.Key]string

	claims, volumes, attachments, contents *loop.Queue[object.Key]
	furnishings                            *loop.Queue[object.Resource]
}

var unprovisioned = object.IndexBy(func(claim *corev1.PersistentVolumeClaim) string {
	if claim.Spec.VolumeName != "" {
		return ""
	}
	return claim.Annotations[storage.Provisioner]
})

// Component returns the controller. Unless it is offered, it makes no class, and so only looks
// after the volumes that there are.
func Component(send Sender, offered bool) loop.Component {
	return func(env *loop.Env) {
		env.SetEventSource(corev1.EventSource{Component: disks.Driver})
		c := &controller{
			env: env, send: send, news: loop.News[object.Key]{},
			unclaimed: map[object.Key]disks.Handle{}, misplaced: map[object.Key]bool{}, failures: map[object.Key]string{},
		}
		queue := func(decide func(object.Key) loop.Plan) *loop.Queue[object.Key] {
			q := loop.NewQueue(env, decide)
			q.MaxBackOff = retryLimit
			return q
		}
		c.claims, c.volumes, c.attachments, c.contents = queue(c.decideClaim), queue(c.decideVolume), queue(c.decideAttachment), queue(c.decideContent)
		c.furnishings = loop.NewQueue(env, func(resource object.Resource) loop.Plan {
			if !offered {
				return loop.Plan{}
			}
			return c.furnish(resource)
		})
		c.furnishings.Add(client.ResourceOf[*storagev1.CSIDriver]())
		c.furnishings.Add(client.ResourceOf[*storagev1.StorageClass]())
		c.view = snapshots.Follow(env, c.snapshotChanged, c.furnishings.Add)
		c.watch()
	}
}

func (c *controller) watch() {
	env, everywhere := c.env, client.Scope{}
	loop.Watch(env, everywhere, func(old, claim *corev1.PersistentVolumeClaim) {
		latest := loop.Latest(old, claim)
		if c.claims.Add(object.KeyOf(latest)); old != nil && old.Status.Phase != latest.Status.Phase {
			c.wakeUnprovisioned(latest.Namespace) // one may be to copy it
		}
	})
	loop.Watch(env, everywhere, func(old, volume *corev1.PersistentVolume) {
		if latest := loop.Latest(old, volume); isOurs(latest) {
			c.volumes.Add(object.KeyOf(latest))
			c.claims.Add(storage.ClaimKey(latest))
		}
	})
	loop.Watch(env, everywhere, func(old, attachment *storagev1.VolumeAttachment) {
		if latest := loop.Latest(old, attachment); latest.Spec.Attacher == disks.Driver && latest.Spec.Source.PersistentVolumeName != nil {
			c.attachments.Add(object.KeyOf(latest))
			if disk := storage.Attached(env, latest); disk != nil {
				for _, volume := range client.List[*corev1.PersistentVolume](env, object.Where(volumesByHandle, disk.VolumeHandle)) {
					c.volumes.Add(object.KeyOf(volume))
				}
			}
		}
	})
	loop.Watch(env, everywhere, func(old, node *corev1.Node) {
		if old == nil || node == nil || !maps.Equal(old.Labels, node.Labels) {
			c.wakeUnprovisioned("")
		}
	})
	loop.Watch(env, everywhere, func(_, _ *storagev1.StorageClass) { c.wakeUnprovisioned("") })
	loop.Watch(env, client.Scope{Name: disks.Driver}, func(_, _ *storagev1.CSIDriver) {})
}

func (c *controller) wakeUnprovisioned(namespace string) {
	for _, claim := range client.List[*corev1.PersistentVolumeClaim](c.env, object.Query{Namespace: namespace, Index: unprovisioned, Value: disks.Driver}) {
		c.claims.Add(object.KeyOf(claim))
	}
}

func (c *controller) snapshotChanged(resource object.Resource, obj object.Object) {
	switch resource {
	case snapshots.Contents:
		c.contents.Add(object.KeyOf(obj))
	case snapshots.Snapshots:
		for _, claim := range client.List[*corev1.PersistentVolumeClaim](c.env, snapshots.Restoring(object.KeyOf(obj))) {
			c.claims.Add(object.KeyOf(claim))
		}
	}
}

// furnish makes the object of one kind that a cluster starts with. One that a user deletes stays
// away until the next start, so that another can take its name.
func (c *controller) furnish(resource object.Resource) loop.Plan {
	meta := metav1.ObjectMeta{Name: Class}
	switch resource {
	case client.ResourceOf[*storagev1.CSIDriver]():
		if meta.Name = disks.Driver; c.env.Get(resource, object.Key{Name: meta.Name}) == nil {
			return loop.Do(loop.Write(client.Create(&storagev1.CSIDriver{ObjectMeta: meta, Spec: storagev1.CSIDriverSpec{FSGroupPolicy: new(storagev1.FileFSGroupPolicy)}})))
		}
	case client.ResourceOf[*storagev1.StorageClass]():
		if storage.DefaultClass(client.List[*storagev1.StorageClass](c.env, object.Query{})) == nil {
			meta.Annotations = map[string]string{storage.DefaultAnnotation: "true"}
		}
		if c.env.Get(resource, object.Key{Name: Class}) == nil {
			return loop.Do(loop.Write(client.Create(&storagev1.StorageClass{
				ObjectMeta: meta, Provisioner: disks.Driver, AllowVolumeExpansion: new(true), VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer),
			})))
		}
	case snapshots.Classes:
		if meta.Annotations = map[string]string{snapshots.DefaultClass: "true"}; c.view.Defined(resource) && c.view.Class(Class) == nil {
			class := &v1.VolumeSnapshotClass{ObjectMeta: meta, Driver: disks.Driver, DeletionPolicy: v1.VolumeSnapshotContentDelete}
			return loop.Do(loop.Write(snapshots.Create(resource, "VolumeSnapshotClass", class)))
		}
	}
	return loop.Plan{}
}

func isOurs(volume *corev1.PersistentVolume) bool {
	return volume.Spec.CSI != nil && volume.Spec.CSI.Driver == disks.Driver
}

// decideAttachment has nothing to wait for. Attachments exist so that a disk moves between
// nodes as a cloud's does.
func (c *controller) decideAttachment(key object.Key) loop.Plan {
	attachment := client.Get[*storagev1.VolumeAttachment](c.env, key)
	if attachment == nil || attachment.Status.Attached || attachment.Spec.Attacher != disks.Driver {
		return loop.Plan{}
	}
	attached := object.Shallow(attachment)
	attached.Status.Attached = true
	return loop.Do(loop.Write(client.UpdateStatus(attached)))
}

// order returns the step that has a disk's node carry out an order. A simulated disk needs none.
func (c *controller) order(disk disks.Handle, order disks.Order, failed func(error)) loop.Step {
	order.Name = disk.Name
	return loop.Effect(func(ctx context.Context) error {
		if disk.Node == "" {
			return nil
		}
		if err := c.send(ctx, disk.Node, order); err != nil {
			return fmt.Errorf("node %s: %w", disk.Node, err)
		}
		return nil
	}).Done(func(result client.Result) {
		if result.Err != nil {
			failed(result.Err)
		}
	})
}

// warn records a warning unless it is the last that the object got.
func (c *controller) warn(obj object.Object, reason string, err error) {
	if event := loop.Warning(obj, reason, "%v", err); c.news.Is(object.KeyOf(obj), event) {
		c.env.Record(event)
	}
}
