package claims

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/dra"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

// Reservation keeps from other Pods what one was given with its node, until that is written.
type Reservation struct {
	*Ledger
	// Node is the one that was chosen, and Deadline when Next gives up.
	Node     string
	Deadline time.Time

	pod     *corev1.Pod
	volumes []binding
	claims  []*allocatedClaim
	// asked holds the claims whose provisioner has been told of the node.
	asked     map[types.UID]bool
	fulfilled bool
}

// ErrElsewhere says that a claim got a volume which the chosen node cannot reach. The Pod can
// follow it at once.
var ErrElsewhere = errors.New("the claim's volume is out of the node's reach")

// Reserve takes what the demand was found to need on a node. It returns nil if that is nothing.
func (d *Demand) Reserve(name string) *Reservation {
	r := &Reservation{Ledger: d.Ledger, Node: name, Deadline: d.now.Add(bindingPatience), pod: d.pod, claims: d.devices.allocated, asked: map[types.UID]bool{}}
	r.volumes = d.volumes.chosen[name]
	for i, claim := range d.devices.unallocated {
		allocation := &d.devices.outcomes[name].results[i]
		allocation.AllocationTimestamp = new(metav1.NewTime(d.now).Rfc3339Copy())
		for i, result := range allocation.Devices.Results {
			if result.ShareID != nil { // the allocator's own would differ between runs of one seed
				allocation.Devices.Results[i].ShareID = new(types.UID(uuid.NewSHA1(uuid.Nil, fmt.Append(nil, d.random.Uint64())).String())) //nolint:forbidigo // a hash of the loop's own chance
			}
		}
		r.claims = append(r.claims, &allocatedClaim{ResourceClaim: claim, allocation: allocation})
	}
	if len(r.volumes)+len(r.claims) == 0 {
		return nil
	}
	for _, b := range r.volumes {
		if hold(d.bindings, b.claim.UID, b); b.volume != "" {
			d.taken[b.volume] = true
		}
	}
	for _, claim := range r.claims {
		hold(d.allocations, claim.UID, claim.allocation)
		d.recount(claim.UID)
	}
	return r
}

// Release must be called once, when none of the reservation's writes is under way. It reports
// whether something may be free again that never was written.
func (r *Reservation) Release() (frees bool) {

	for _, b := range r.volumes {
		if letGo(r.bindings, b.claim.UID) {
			delete(r.taken, b.volume)
		}
	}
	for _, claim := range r.claims {
		letGo(r.allocations, claim.UID)
		r.recount(claim.UID)
	}
	return !r.fulfilled
}

// Next returns the steps that are due, and whether the Pod can be bound. It is worth asking again
// when one of the Pod's claims or their volumes changes.
func (r *Reservation) Next(now time.Time) (steps []loop.Step, done bool, err error) {
	node := client.Get[*corev1.Node](r.cluster, object.Key{Name: r.Node})
	if node == nil {
		return nil, false, fmt.Errorf("node %q not found", r.Node)
	}
	done = true
	settle := func(plugin string, more []loop.Step, settled bool, failure error) {
		if failure == nil && !settled && !now.Before(r.Deadline) {
			failure = errors.New("context deadline exceeded")
		}
		if steps, done = append(steps, more...), done && settled; failure != nil && err == nil {
			err = fmt.Errorf("running PreBind plugin %s: %w", plugin, failure)
		}
	}
	for _, b := range r.volumes {
		more, settled, failure := r.nextForVolume(b, node)
		settle(`"VolumeBinding": binding volumes`, more, settled, failure)
	}
	for _, claim := range r.claims {
		more, settled, failure := r.nextForDevices(claim, now)
		settle(`"DynamicResources"`, more, settled, failure)
	}
	r.fulfilled = done
	return steps, done, err
}

func (r *Reservation) nextForVolume(b binding, node *corev1.Node) (steps []loop.Step, settled bool, err error) {
	claim := client.Get[*corev1.PersistentVolumeClaim](r.cluster, object.KeyOf(b.claim))
	if claim == nil || claim.UID != b.claim.UID {
		return nil, false, fmt.Errorf("persistentvolumeclaim %q not found", b.claim.Name)
	}
	if volume := storage.VolumeOf(r.cluster, claim); volume != nil {
		if !storage.Reaches(node, migrated(volume)) {
			return nil, false, ErrElsewhere
		}
		return nil, true, nil
	}
	if claim.Spec.VolumeName != "" {
		return nil, false, nil
	}
	if b.volume != "" {
		switch volume := client.Get[*corev1.PersistentVolume](r.cluster, object.Key{Name: b.volume}); {
		case volume != nil && storage.Free(volume):
			return []loop.Step{loop.Write(storage.Take(volume, claim))}, false, nil
		case volume == nil || !storage.IsFor(volume, claim):
			return nil, false, fmt.Errorf("persistentvolume %q is no longer available", b.volume)
		}
		return nil, false, nil
	}
	// A provisioner that cannot serve the node takes the annotation away.
	switch selected := claim.Annotations[storage.SelectedNode]; {
	case selected == r.Node:
		r.asked[claim.UID] = true
		return nil, false, nil
	case selected != "" || r.asked[claim.UID]:
		return nil, false, fmt.Errorf("provisioning failed for PVC %q", claim.Name)
	}
	return []loop.Step{loop.Write(client.Update(object.Annotated(claim, storage.SelectedNode, r.Node))).Done(func(result client.Result) {
		r.asked[claim.UID] = result.Err == nil
	})}, false, nil
}

func (r *Reservation) nextForDevices(chosen *allocatedClaim, now time.Time) (steps []loop.Step, settled bool, err error) {
	claim := client.Get[*resourcev1.ResourceClaim](r.cluster, object.KeyOf(chosen))
	switch {
	case claim == nil || claim.UID != chosen.UID || claim.DeletionTimestamp != nil:
		return nil, false, fmt.Errorf("claim %s got deleted in the meantime", object.KeyOf(chosen))
	case claim.Status.Allocation != nil && !object.Equal(claim.Status.Allocation, chosen.allocation):
		return nil, false, fmt.Errorf("claim %s got allocated elsewhere in the meantime", object.KeyOf(chosen))
	case dra.ReservedFor(claim, r.pod):
		settled, err = readiness(claim, now)
		return nil, settled, err
	case dra.Full(claim):
		return nil, false, errors.New("resourceclaim in use")
	case claim.Status.Allocation == nil && !slices.Contains(claim.Finalizers, resourcev1.Finalizer):
		protected := object.Shallow(claim)
		protected.Finalizers, _ = object.Finalizers(claim, resourcev1.Finalizer, true)
		return []loop.Step{loop.Write(client.Update(protected))}, false, nil
	}
	reserved := dra.Reserve(claim, r.pod)
	reserved.Status.Allocation = chosen.allocation
	return []loop.Step{loop.Write(client.UpdateStatus(reserved))}, false, nil
}
