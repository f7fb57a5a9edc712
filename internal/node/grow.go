package node

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

// grow finishes the expansion of a mounted volume, and says so in its claim. The Pod runs whether
// or not that succeeds.
func (a *agent) grow(state *podState, p *providedVolume, s source) ([]loop.Step, error) {
	if s.claim == nil {
		return nil, nil
	}
	claim, volume, bytes := s.claim, s.volume, storage.Size(s.volume.Spec.Capacity)
	if p.grown && p.bytes == bytes && storage.Size(claim.Status.Capacity) < bytes {
		return []loop.Step{a.reportGrowth(state, s)}, nil
	}
	if p.bytes >= bytes || !awaitsNode(claim, volume) {
		return nil, nil
	}
	described := *p.published
	if volume.Spec.CSI != nil {
		var err error
		if described.ExpandSecrets, err = a.driverSecret(state, volume.Spec.CSI.NodeExpandSecretRef); err != nil {
			return nil, err
		}
	}
	return []loop.Step{a.step(state, func(ctx context.Context) error {
		if a.Drivers == nil {
			return nil
		}
		return a.Drivers.Expand(ctx, state.uid, &described, bytes)
	}, func(err error) {
		for _, subject := range []object.Object{state.pod, claim} {
			if err != nil {
				a.env.Record(loop.Warning(subject, "VolumeResizeFailed", "NodeExpandVolume.NodeExpandVolume failed for volume %q : %v", volume.Name, err))
			} else {
				a.env.Record(loop.Normal(subject, "FileSystemResizeSuccessful", "MountVolume.NodeExpandVolume succeeded for volume %q %s", volume.Name, a.Name))
			}
		}
		if err != nil {
			a.retryVolumes(state, state.nextRetry())
			return
		}
		p.bytes, p.grown, state.volumesCurrent = bytes, true, false
	}).Optional()}, nil
}

// awaitsNode reports whether a volume's growth has come as far as the nodes.
func awaitsNode(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) bool {
	stage := claim.Status.AllocatedResourceStatuses[corev1.ResourceStorage]
	pending := slices.ContainsFunc(claim.Status.Conditions, func(c corev1.PersistentVolumeClaimCondition) bool {
		return c.Type == corev1.PersistentVolumeClaimFileSystemResizePending
	})
	// Of a volume on several nodes each has its own part to do, even after the first has reported.
	others := storage.ForManyNodes(volume.Spec.AccessModes) && storage.Size(claim.Status.Capacity) >= storage.Size(volume.Spec.Capacity)
	// A local volume has no controller: its administrator enlarges it.
	return pending || others || stage == corev1.PersistentVolumeClaimNodeResizePending || stage == corev1.PersistentVolumeClaimNodeResizeInProgress || volume.Spec.Local != nil
}

func (a *agent) reportGrowth(state *podState, s source) loop.Step {
	claim := object.Shallow(s.claim)
	claim.Status.Capacity, claim.Status.Conditions = s.volume.Spec.Capacity, storage.WithCondition(claim, corev1.PersistentVolumeClaimCondition{})
	claim.Status.AllocatedResourceStatuses = maps.Clone(claim.Status.AllocatedResourceStatuses)
	delete(claim.Status.AllocatedResourceStatuses, corev1.ResourceStorage)
	return loop.Write(client.UpdateStatus(claim)).Optional().Done(func(result client.Result) {
		if a.lifecycles.Add(state.uid); result.Err != nil {
			a.retryVolumes(state, state.nextRetry())
		}
	})
}
