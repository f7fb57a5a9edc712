// Package snapshot is the controller that pairs each VolumeSnapshot with a VolumeSnapshotContent.
// The driver that a content names does the copying.
package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage/snapshots"
)

const (
	// sourceFinalizer keeps a snapshot while a claim is filled from it, and boundFinalizer until its content has gone.
	sourceFinalizer = snapshots.Prefix + "volumesnapshot-as-source-protection"
	boundFinalizer  = snapshots.Prefix + "volumesnapshot-bound-protection"
	// claimFinalizer keeps a claim while it is being copied.
	claimFinalizer = snapshots.Prefix + "pvc-as-source-protection"
)

type controller struct {
	env  *loop.Env
	view *snapshots.View

	snapshots, contents, claims *loop.Queue[object.Key]
}

var (
	byClaim = object.IndexBy(func(obj object.Object) string {
		return object.Text(obj, "spec", "source", "persistentVolumeClaimName")
	})
	byContent = object.IndexBy(func(obj object.Object) string {
		return object.Text(obj, "spec", "source", "volumeSnapshotContentName")
	})
	failing = object.IndexBy(func(obj object.Object) string {
		if object.Text(obj, "status", "error", "message") == "" {
			return ""
		}
		return "failing"
	})
)

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &controller{env: env}
	c.snapshots, c.contents, c.claims = loop.NewQueue(env, c.decideSnapshot), loop.NewQueue(env, c.decideContent), loop.NewQueue(env, c.decideClaim)
	c.view = snapshots.Follow(env, c.changed, func(object.Resource) { c.wake(object.Query{}) })
	loop.Watch(env, client.Scope{}, func(_, _ *corev1.PersistentVolume) {})
	loop.Watch(env, client.Scope{}, func(old, claim *corev1.PersistentVolumeClaim) {
		latest := loop.Latest(old, claim)
		if c.wake(copiesOf(object.KeyOf(latest))); slices.Contains(latest.Finalizers, claimFinalizer) {
			c.claims.Add(object.KeyOf(latest))
		}
		if source := snapshots.Source(latest); source != "" {
			c.snapshots.Add(object.Key{Namespace: latest.Namespace, Name: source})
		}
	})
}

func copiesOf(claim object.Key) object.Query {
	return object.Query{Namespace: claim.Namespace, Index: byClaim, Value: claim.Name}
}

func (c *controller) wake(q object.Query) {
	for _, key := range c.view.Keys(snapshots.Snapshots, q) {
		c.snapshots.Add(key)
	}
}

func (c *controller) changed(resource object.Resource, obj object.Object) {
	switch resource {
	case snapshots.Classes:
		c.wake(object.Where(failing, "failing"))
	case snapshots.Contents:
		c.contents.Add(object.KeyOf(obj))
		c.snapshots.Add(object.Key{
			Namespace: object.Text(obj, "spec", "volumeSnapshotRef", "namespace"), Name: object.Text(obj, "spec", "volumeSnapshotRef", "name"),
		})
		c.wake(object.Where(byContent, obj.GetName()))
	default:
		c.snapshots.Add(object.KeyOf(obj))
		for _, name := range byClaim.Values(obj) {
			c.claims.Add(object.Key{Namespace: obj.GetNamespace(), Name: name})
		}
	}
}

func (c *controller) decideContent(key object.Key) loop.Plan {
	content := c.view.Content(key.Name)
	if content == nil || content.DeletionTimestamp != nil {
		return loop.Plan{}
	}
	if finalizers, changed := object.Finalizers(content, snapshots.ContentFinalizer, true); changed {
		return patch(snapshots.Contents, content, "metadata", snapshots.Fields{"finalizers": finalizers})
	}
	return loop.Plan{}
}

// decideClaim lets go of a claim once no copy of it is under way.
func (c *controller) decideClaim(key object.Key) loop.Plan {
	claim := client.Get[*corev1.PersistentVolumeClaim](c.env, key)
	if claim == nil {
		return loop.Plan{}
	}
	copying := slices.ContainsFunc(c.view.Keys(snapshots.Snapshots, copiesOf(key)), func(key object.Key) bool {
		snapshot := c.view.Snapshot(key)
		return snapshot != nil && !isReady(snapshot.Status)
	})
	if finalizers, changed := object.Finalizers(claim, claimFinalizer, false); changed && !copying {
		return loop.Do(loop.Write(client.PatchMetadata(claim, "finalizers", finalizers)))
	}
	return loop.Plan{}
}

func patch(resource object.Resource, obj object.Object, part string, fields snapshots.Fields) loop.Plan {
	return loop.Do(loop.Write(snapshots.Patch(resource, obj, part, fields)))
}
