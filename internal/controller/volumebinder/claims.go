package volumebinder

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

func (b *binder) decideClaim(key object.Key) loop.Plan {
	claim := client.Get[*corev1.PersistentVolumeClaim](b.env, key)
	if claim == nil {
		delete(b.news, key)
		return loop.Plan{}
	}
	name := claim.Spec.VolumeName
	if name == "" {
		return b.find(claim)
	}
	volume := client.Get[*corev1.PersistentVolume](b.env, object.Key{Name: name})
	switch wasBound := storage.Bound(claim); {
	case volume == nil && wasBound:
		return lose(claim, "ClaimLost", "Bound claim has lost its PersistentVolume. Data on the volume is lost!")
	case volume == nil:
		return b.tell(loop.Warning(claim, "FailedBinding", "volume %q not found", name))
	case volume.Spec.ClaimRef == nil:
		if mismatch := storage.Mismatch(claim, volume); mismatch != "" && !wasBound {
			return b.tell(loop.Warning(claim, "VolumeMismatch", "Cannot bind to requested volume %q: %s", name, mismatch))
		}
	case storage.IsFor(volume, claim):
	case wasBound:
		return lose(claim, "ClaimMisbound", "Two claims are bound to the same volume, this one is bound incorrectly")
	default:
		return b.tell(loop.Warning(claim, "FailedBinding", "volume %q already bound to a different claim.", name))
	}
	return b.bind(claim, volume)
}

func lose(claim *corev1.PersistentVolumeClaim, reason, message string) loop.Plan {
	if claim.Status.Phase == corev1.ClaimLost {
		return loop.Plan{}
	}
	lost := object.Shallow(claim)
	lost.Status.Phase, lost.Status.AccessModes, lost.Status.Capacity = corev1.ClaimLost, nil, nil
	return loop.Do(loop.Write(client.UpdateStatus(lost))).Then(loop.Record(loop.Warning(claim, reason, "%s", message)))
}

// find looks for the volume of a claim that names none.
func (b *binder) find(claim *corev1.PersistentVolumeClaim) loop.Plan {
	if promised := storage.Promised(b.env, claim); promised != nil {
		return b.bind(claim, promised)
	}
	class := storage.ClassOf(b.env, claim)
	if storage.WaitsForConsumer(class) {
		if claim.Annotations[storage.SelectedNode] == "" {
			return b.awaitConsumer(claim)
		}
		return b.provision(claim, class)
	}
	candidates := storage.Candidates(b.env, claim)
	if i := slices.IndexFunc(candidates, func(volume *corev1.PersistentVolume) bool { return !b.taking[volume.Name] }); i >= 0 {
		return b.bind(claim, candidates[i])
	}
	if storage.Classless(claim) {
		if name := storage.DefaultClass(client.List[*storagev1.StorageClass](b.env, object.Query{})); name != nil {
			classed := object.Shallow(claim)
			classed.Spec.StorageClassName = name
			return loop.Do(loop.Write(client.Update(classed)))
		}
	}
	switch name := kinds.ClassOfClaim(claim); {
	case name == "":
		return b.tell(loop.Normal(claim, "FailedBinding", "no persistent volumes available for this claim and no storage class is set"))
	case class == nil:
		return b.tell(loop.Warning(claim, "ProvisioningFailed", "storageclass.storage.k8s.io %q not found", name))
	}
	return b.provision(claim, class)
}

func (b *binder) awaitConsumer(claim *corev1.PersistentVolumeClaim) loop.Plan {
	var waiting []string
	for _, pod := range client.List[*corev1.Pod](b.env, storage.Users(object.KeyOf(claim))) {
		if pod.Spec.NodeName == "" && !podstate.Finished(pod) {
			waiting = append(waiting, pod.Name)
		}
	}
	if len(waiting) == 0 {
		return b.tell(loop.Normal(claim, "WaitForFirstConsumer", "waiting for first consumer to be created before binding"))
	}
	noun := "pod"
	if len(waiting) > 1 {
		noun = "pods"
	}
	return b.tell(loop.Normal(claim, "WaitForPodScheduled", "waiting for %s %s to be scheduled", noun, strings.Join(waiting, ",")))
}

// provision hands a claim to its class's provisioner, which makes a volume that names it.
func (b *binder) provision(claim *corev1.PersistentVolumeClaim, class *storagev1.StorageClass) loop.Plan {
	driver := storage.DriverFor(class.Provisioner)
	provisioner := cmp.Or(driver, class.Provisioner)
	switch {
	case strings.HasPrefix(provisioner, "kubernetes.io/"):
		return b.tell(loop.Warning(claim, "ProvisioningFailed", "no volume plugin matched name: %s", provisioner))
	case claim.Annotations[storage.Provisioner] != provisioner:
		return loop.Do(loop.Write(client.Update(object.Annotated(claim, storage.Provisioner, provisioner, storage.BetaProvisioner, provisioner))))
	}
	return b.tell(loop.Normal(claim, "ExternalProvisioning", "Waiting for a volume to be created either by the external provisioner '%s' or "+
		"manually by the system administrator. If volume creation is delayed, please verify that the provisioner is running and correctly registered.", provisioner))
}

// bind takes the next step toward a claim and a volume that name each other and say so.
func (b *binder) bind(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) loop.Plan {
	delete(b.news, object.KeyOf(claim))
	if ref := volume.Spec.ClaimRef; ref == nil || ref.UID == "" {
		b.taking[volume.Name] = true
		return loop.Do(loop.Write(storage.Take(volume, claim)).Done(func(result client.Result) {
			if delete(b.taking, volume.Name); result.Err != nil {
				b.wake("=" + storage.ClassOfVolume(volume))
			}
		}))
	}
	if !storage.Bound(claim) {
		bound := object.Annotated(claim, storage.BindCompleted, "yes")
		if claim.Spec.VolumeName == "" {
			bound.Spec.VolumeName, bound.Annotations[storage.BoundByController] = volume.Name, "yes"
		}
		return loop.Do(loop.Write(client.Update(bound)))
	}
	if volume.Status.Phase != corev1.VolumeBound {
		return loop.Plan{}
	}
	reported := object.Shallow(claim)
	status := &reported.Status
	// From then on the capacity is for whoever grows the volume to report.
	if status.AccessModes = volume.Spec.AccessModes; status.Phase != corev1.ClaimBound {
		status.Phase, status.Capacity, status.CurrentVolumeAttributesClassName = corev1.ClaimBound, volume.Spec.Capacity, volume.Spec.VolumeAttributesClassName
	}
	if object.Equal(status, &claim.Status) {
		return loop.Plan{}
	}
	return loop.Do(loop.Write(client.UpdateStatus(reported)))
}
