package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/csi"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

const republishInterval = time.Minute

// providedVolume is how far a volume has come for which isProvided holds.
type providedVolume struct {
	readOnly bool
	// exclusive is set if no other Pod may have it.
	exclusive corev1.UniqueVolumeName
	// attached is set once attachContext is known.
	attached      bool
	attachContext map[string]string

	// published is what its driver was last told, and republishAt when it wants to be told again.
	published   *csi.Volume
	republishAt time.Time
	// bytes is its size as the node knows it, and grown is set once it has changed that.
	bytes int64
	grown bool
}

// provide returns the next step for one volume. Without one or an error, it is done or waits for a change.
func (a *agent) provide(state *podState, v *corev1.Volume) ([]loop.Step, error) {
	if state.provided == nil {
		state.provided = map[string]*providedVolume{}
	}
	if state.provided[v.Name] == nil {
		state.provided[v.Name] = &providedVolume{}
	}
	p := state.provided[v.Name]
	_, mounted := state.volumePaths[v.Name]
	s, err := a.sourceOf(state, v)
	switch {
	case mounted && (err != nil || p.published == nil), !mounted && state.ending():
		return nil, nil //nolint:nilerr // the mount tells of it
	case mounted && (p.republishAt.IsZero() || a.env.Now().Before(p.republishAt)):
		state.volumesDueBy(p.republishAt)
		return a.grow(state, p, s)
	case err != nil:
		return nil, err
	case !mounted && !storage.Reaches(a.currentNode(), s.volume):
		return nil, mountError{fmt.Errorf("MountVolume.NodeAffinity check failed for volume %q : no matching NodeSelectorTerms", s.volume.Name)}
	}
	p.readOnly = s.readOnly
	if err := checkUse(state, v.Name, s.block()); err != nil {
		return nil, err
	}
	if s.volume.Spec.HostPath != nil {
		return []loop.Step{a.syncVolume(state, volume.Spec{Name: v.Name, HostPath: s.volume.Spec.HostPath})}, nil
	}
	described, republish, err := a.describeVolume(state, v, s)
	if err == nil && storage.ForOnePod(s.volume.Spec.AccessModes) {
		err = a.reserve(state, p, described)
	}
	if err == nil && described.Attached && !p.attached {
		if err = a.awaitAttachment(state, p, described); !p.attached {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	if s.claim != nil && !mounted {
		p.bytes = storage.Size(s.claim.Status.Capacity)
	}
	described.AttachContext = p.attachContext
	described.Regroup = described.Regroup && !state.anyRunning() // they may have made some files their own since
	return []loop.Step{a.publish(state, v.Name, described, republish)}, nil
}

func checkUse(state *podState, name string, block bool) error {
	for _, m := range state.everyone() {
		if block && mounts(m.spec, name) {
			return fmt.Errorf("volume %s has volumeMode Block, but is specified in volumeMounts", name)
		} else if !block && attaches(m.spec, name) {
			return fmt.Errorf("volume %s has volumeMode Filesystem, but is specified in volumeDevices", name)
		}
	}
	return nil
}

// reserve holds against the Pods that never met the scheduler, and those that are still on their way out.
func (a *agent) reserve(state *podState, p *providedVolume, v *csi.Volume) error {
	unique := storage.UniqueName(v.Driver, v.Handle)
	for _, other := range a.pods {
		for _, theirs := range other.provided {
			if other != state && theirs.exclusive == unique && !state.sandboxUp {
				return errors.New("volume uses the ReadWriteOncePod access mode and is already in use by another pod")
			}
		}
	}
	p.exclusive = unique
	return nil
}

// awaitAttachment believes an attachment only once the Node says that the volume is in use, after
// which no controller takes it away.
func (a *agent) awaitAttachment(state *podState, p *providedVolume, v *csi.Volume) error {
	unique := storage.UniqueName(v.Driver, v.Handle)
	a.use(state, unique)
	node := client.Get[*corev1.Node](a.env, object.Key{Name: a.Name})
	if node == nil || !slices.Contains(node.Status.VolumesInUse, unique) ||
		!slices.ContainsFunc(node.Status.VolumesAttached, func(listed corev1.AttachedVolume) bool { return listed.Name == unique }) {
		return nil
	}
	if a.simulated() {
		p.attached = true
		return nil
	}
	key := object.Key{Name: storage.AttachmentName(v.Driver, v.Handle, a.Name)}
	attachment, err := fetch[*storagev1.VolumeAttachment](a, state, key)
	if attachment != nil && attachment.Status.Attached && attachment.DeletionTimestamp == nil {
		p.attached, p.attachContext = true, attachment.Status.AttachmentMetadata
		a.drop(state, referenceTo[*storagev1.VolumeAttachment](key))
	}
	return err
}

func (a *agent) publish(state *podState, name string, v *csi.Volume, republish bool) loop.Step {
	var path string
	return a.step(state, func(ctx context.Context) (err error) {
		if a.Drivers != nil {
			path, err = a.Drivers.Publish(ctx, state.uid, v)
		}
		return err
	}, func(err error) {
		if _, staging := errors.AsType[csi.StagingError](err); staging {
			err = mountError{fmt.Errorf("MountVolume.MountDevice failed for volume %q : %w", v.Name, err)}
		}
		if err != nil {
			a.failVolume(state, v.Name, err, state.nextRetry())
			return
		}
		p := state.provided[name]
		if p.published, state.volumesCurrent = v, false; republish && a.Drivers != nil {
			p.republishAt = a.env.Now().Add(republishInterval)
		}
		state.setVolumePath(name, path)
	}).Optional()
}

// use has the Node list a volume for as long as a Pod is on it.
func (a *agent) use(state *podState, unique corev1.UniqueVolumeName) {
	if slices.Contains(state.inUse, unique) {
		return
	}
	if a.self.inUse == nil {
		a.self.inUse = map[corev1.UniqueVolumeName]int{}
	}
	state.inUse = append(state.inUse, unique)
	a.self.inUse[unique]++
	a.chores.Add(reporting)
}

func (a *agent) volumesInUse() []corev1.UniqueVolumeName {
	return slices.Sorted(maps.Keys(a.self.inUse))
}

// wakeUnattached is for a change of the Node.
func (a *agent) wakeUnattached() {
	for _, state := range a.podsWhere(func(s *podState) bool { return len(s.inUse) > 0 && len(s.volumePaths) < len(a.usedVolumes(s)) }) {
		state.volumesCurrent = false
		a.lifecycles.Add(state.uid)
	}
}

// releaseVolumes comes after the Pod's own mounts have gone, since some are parts of these.
func (a *agent) releaseVolumes(state *podState) loop.Plan {
	return a.release(state, "FailedUnmount", func(ctx context.Context) error {
		if err := a.Volumes.Remove(ctx, state.uid); err != nil || a.Drivers == nil {
			return err
		}
		return a.Drivers.ReleaseVolumes(ctx, state.uid)
	}, func() {
		for _, unique := range state.inUse {
			if a.self.inUse[unique]--; a.self.inUse[unique] == 0 {
				delete(a.self.inUse, unique)
			}
		}
		exclusive := slices.ContainsFunc(slices.Collect(maps.Values(state.provided)), func(p *providedVolume) bool { return p.exclusive != "" })
		if state.provided, state.inUse = nil, nil; exclusive {
			a.wakeDriven()
		}
		a.chores.Add(reporting)
	})
}
