package claims

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/dra"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/placement"
)

type deviceDemand struct {
	allocated   []*allocatedClaim
	unallocated []*resourcev1.ResourceClaim
	// mistaken holds the claims that the obstacle is about.
	mistaken []*resourcev1.ResourceClaim
	// outcomes is by node.
	outcomes map[string]outcome
	budget   *budget
}

type allocatedClaim struct {
	*resourcev1.ResourceClaim
	// allocation may be promised only.
	allocation *resourcev1.AllocationResult
	// inTheWay is set once it has ruled out a node.
	inTheWay bool
}

// outcome has a result for each unallocated claim, or the reason why not.
type outcome struct {
	results []resourcev1.AllocationResult
	reason  string
}

// surveyDevices returns an obstacle, or none.
func (d *Demand) surveyDevices() string {
	for i := range d.pod.Spec.ResourceClaims {
		if _, known := dra.ClaimName(d.pod, &d.pod.Spec.ResourceClaims[i]); !known {
			d.Early = true
			return "ResourceClaim not created yet"
		}
	}
	for _, name := range dra.ClaimNames(d.pod) {
		key := object.Key{Namespace: d.pod.Namespace, Name: name}
		claim := client.Get[*resourcev1.ResourceClaim](d.cluster, key)
		switch {
		case claim == nil:
			return fmt.Sprintf("could not find ResourceClaim %q", key)
		case claim.DeletionTimestamp != nil:
			return fmt.Sprintf("resourceclaim %q is being deleted", name)
		case dra.Foreign(claim, d.pod) != nil:
			return dra.Foreign(claim, d.pod).Error()
		case dra.Full(claim) && !dra.ReservedFor(claim, d.pod):
			return "resourceclaim in use"
		}
		allocation := claim.Status.Allocation
		if promised := d.allocations[claim.UID]; allocation == nil && promised != nil {
			allocation = promised.value
		}
		if allocation != nil {
			d.devices.allocated = append(d.devices.allocated, &allocatedClaim{ResourceClaim: claim, allocation: allocation})
			d.describe(string(d.pod.UID))
			continue
		}
		for _, request := range choicesOf(claim) {
			if _, err := (classLister{d.cluster}).Get(request.DeviceClassName); err != nil {
				d.devices.mistaken = []*resourcev1.ResourceClaim{claim}
				return fmt.Sprintf("request %s: %v", request.Name, err)
			}
		}
		d.devices.unallocated = append(d.devices.unallocated, claim)
		d.describe(encoded(&claim.Spec))
	}
	return ""
}

// choicesOf lists a claim's requests, and the choices of those that have several, in one form.
func choicesOf(claim *resourcev1.ResourceClaim) (choices []resourcev1.DeviceSubRequest) {
	for _, request := range claim.Spec.Devices.Requests {
		if exact := request.Exactly; exact != nil {
			choices = append(choices, resourcev1.DeviceSubRequest{Name: request.Name, DeviceClassName: exact.DeviceClassName, Selectors: exact.Selectors, Count: exact.Count})
		}
		for _, choice := range request.FirstAvailable {
			choice.Name = resourceclaim.CreateSubRequestRef(request.Name, choice.Name)
			choices = append(choices, choice)
		}
	}
	return choices
}

func (d *Demand) checkDevices(node *corev1.Node) []placement.Rejection {
	unavailable := false
	for _, claim := range d.devices.allocated {
		_, fault := readiness(claim.ResourceClaim, d.now)
		if !available(claim.allocation, node) || fault != nil {
			unavailable, claim.inTheWay = true, true
		}
	}
	if unavailable {
		return hopeless(placement.DynamicResources, "resourceclaim not available on the node")
	}
	if reason := d.outcomeOn(node).reason; reason != "" {
		return hopeless(placement.DynamicResources, reason)
	}
	return nil
}

func available(allocation *resourcev1.AllocationResult, node *corev1.Node) bool {
	if allocation.NodeSelector == nil {
		return true
	}
	matches, _ := helpers.MatchNodeSelectorTerms(node, allocation.NodeSelector) // one that does not parse matches nothing
	return matches
}

func (d *Demand) outcomeOn(node *corev1.Node) outcome {
	known, tried := d.devices.outcomes[node.Name]
	if tried || len(d.devices.unallocated) == 0 {
		return known
	}
	if d.devices.outcomes == nil {
		d.devices.outcomes, d.devices.budget = map[string]outcome{}, newBudget()
	}
	d.devices.budget.left = max(d.devices.budget.left, 0) + stepsPerNode
	results, err := d.allocate(d.devices.budget, node, d.devices.unallocated)
	switch known.results = results; {
	case d.devices.budget.left < 0:
		known.reason = errSearchTooLong.Error()
	case errors.Is(err, structured.ErrFailedAllocationOnNode):
		known.reason = err.Error()
	case err != nil: // such as a selector that fails on some device, which no other node makes up for
		known.reason, d.obstacle, d.devices.mistaken = err.Error(), err.Error(), d.devices.unallocated
	case len(results) != len(d.devices.unallocated):
		known.reason = notAllClaims
	}
	d.devices.outcomes[node.Name] = known
	return known
}

// Preference implements placement.Demand. An earlier choice in a list counts for more.
func (d *Demand) Preference(node *corev1.Node) (points int64) {
	for i, claim := range d.devices.unallocated {
		for _, request := range claim.Spec.Devices.Requests {
			for rank, choice := range request.FirstAvailable {
				name, found := resourceclaim.CreateSubRequestRef(request.Name, choice.Name), d.outcomeOn(node)
				if found.reason == "" && slices.ContainsFunc(found.results[i].Devices.Results, func(r resourcev1.DeviceRequestAllocationResult) bool { return r.Request == name }) {
					points += int64(resourcev1.FirstAvailableDeviceRequestMaxSize - rank)
				}
			}
		}
	}
	return points
}

// bindingPatience is how long volumes and devices have to get ready, once a node is chosen.
const bindingPatience = 10 * time.Minute

// readiness reports whether a claim's devices meet their binding conditions, or why they never will.
func readiness(claim *resourcev1.ResourceClaim, now time.Time) (ready bool, fault error) {
	allocation := claim.Status.Allocation
	if allocation == nil {
		return false, nil
	}
	ready = true
	for _, result := range allocation.Devices.Results {
		holds := func(condition string) bool {
			return slices.ContainsFunc(claim.Status.Devices, func(report resourcev1.AllocatedDeviceStatus) bool {
				return report.Driver == result.Driver && report.Pool == result.Pool && report.Device == result.Device && meta.IsStatusConditionTrue(report.Conditions, condition)
			})
		}
		if i := slices.IndexFunc(result.BindingFailureConditions, holds); i >= 0 {
			return false, fmt.Errorf("claim %s binding failed: device %s has the condition %s", claim.Name, result.Device, result.BindingFailureConditions[i])
		}
		ready = ready && !slices.ContainsFunc(result.BindingConditions, func(condition string) bool { return !holds(condition) })
	}
	if since := allocation.AllocationTimestamp; !ready && since != nil && !now.Before(since.Add(bindingPatience)) {
		return false, fmt.Errorf("claim %s binding timeout", claim.Name)
	}
	return ready, nil
}

// Retreat returns the write that gives up one claim's devices, if they have kept the Pod from a
// node and no other Pod has them. It is for a demand that could not be met.
func (d *Demand) Retreat() (writes []client.Write) {
	for _, claim := range d.devices.allocated {
		users := claim.Status.ReservedFor
		if claim.inTheWay && d.allocations[claim.UID] == nil && (len(users) == 0 || len(users) == 1 && users[0].UID == d.pod.UID) {
			freed := object.Shallow(claim.ResourceClaim)
			freed.Status = resourcev1.ResourceClaimStatus{}
			return append(writes, client.UpdateStatus(freed))
		}
	}
	return nil
}
