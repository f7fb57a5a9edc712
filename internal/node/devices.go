package node

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/dra"
	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/plugins"
	"github.com/proa-project/proa/internal/object"
)

type deviceState struct {
	// held is set from when a driver is first asked until all is given back, and ready once all is there.
	held, ready bool
	assigned    plugins.Assignment
	retryAt     time.Time
}

func (d *deviceState) wanted() bool { return d.held || !d.retryAt.IsZero() }

func wantsExtendedResources(pod *corev1.Pod) bool {
	return slices.ContainsFunc(slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers), func(c corev1.Container) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(c.Resources.Limits)), check.IsExtendedResource)
	})
}

// obtainDevices takes the next step toward a Pod's devices, which it needs before its sandbox.
func (a *agent) obtainDevices(state *podState) (plan loop.Plan, ready bool) {
	pod, d := state.pod, &state.devices
	switch {
	case d.ready, len(pod.Spec.ResourceClaims) == 0 && (a.Drivers == nil || !wantsExtendedResources(pod)):
		return plan, true
	case a.env.Now().Before(d.retryAt):
		return loop.Plan{WakeAt: d.retryAt}, false
	}
	fail := func(reason, format string, err error) {
		d.retryAt = a.env.Now().Add(state.nextRetry())
		a.env.Record(loop.Warning(pod, reason, format, err))
		a.lifecycles.Add(state.uid)
	}
	unprepared := func(err error) {
		fail("FailedPrepareDynamicResources", "Failed to prepare dynamic resources: prepare dynamic resources: %v", err)
	}
	claims, err := a.claimsOf(state)
	switch {
	case errors.Is(err, errUnsynced):
		return plan, false
	case err != nil:
		unprepared(err)
		return plan, false
	case a.Drivers == nil:
		d.ready = true
		return plan, true
	}
	d.held = true
	var assigned plugins.Assignment
	var unassigned error
	return loop.Do(a.step(state, func(ctx context.Context) error {
		if assigned, unassigned = a.Drivers.Assign(ctx, pod); unassigned != nil || len(claims) == 0 {
			return unassigned
		}
		return a.Drivers.Prepare(ctx, pod, claims)
	}, func(err error) {
		switch d.assigned, d.ready = assigned, err == nil; {
		case errors.Is(unassigned, plugins.ErrNotYet):
			fail("FailedAllocate", "%v", err)
		case unassigned != nil:
			const reason = "UnexpectedAdmissionError"
			message := fmt.Sprintf("Allocate failed due to %v, which is unexpected", err)
			a.condemn(state, doom{reason: reason, message: podstate.RejectedPrefix + message, graceSeconds: wholeGrace}, loop.Warning(pod, reason, "%s", message))
		case err != nil:
			unprepared(err)
		}
	}).Optional()), false
}

// claimsOf returns a Pod's ResourceClaims by its own names for them, if all are reserved for it.
func (a *agent) claimsOf(state *podState) (map[string]*resourcev1.ResourceClaim, error) {
	pod, claims := state.pod, map[string]*resourcev1.ResourceClaim{}
	for i := range pod.Spec.ResourceClaims {
		entry := &pod.Spec.ResourceClaims[i]
		name, known := dra.ClaimName(pod, entry)
		if !known {
			return nil, fmt.Errorf("pod %q: ResourceClaim not created yet", object.KeyOf(pod))
		} else if name == "" {
			continue
		}
		claim, err := fetch[*resourcev1.ResourceClaim](a, state, object.Key{Namespace: pod.Namespace, Name: name})
		switch {
		case err != nil:
			return nil, err
		case claim == nil:
			return nil, fmt.Errorf("fetch ResourceClaim %s: resourceclaims.resource.k8s.io %[1]q not found", name)
		case dra.Foreign(claim, pod) != nil:
			return nil, dra.Foreign(claim, pod)
		case !dra.ReservedFor(claim, pod):
			return nil, fmt.Errorf("pod %s (%s) is not allowed to use ResourceClaim %s (%s)", pod.Name, pod.UID, claim.Name, claim.UID)
		}
		claims[entry.Name] = claim
	}
	return claims, nil
}

func (a *agent) releaseDevices(state *podState) loop.Plan {
	return a.release(state, "FailedUnprepareDynamicResources", func(ctx context.Context) error { return a.Drivers.ReleaseDevices(ctx, state.uid) }, func() {
		state.devices = deviceState{}
		a.wakeDriven()
	})
}

// deviceHealth tells how the devices that plugins have given a container are.
func (a *agent) deviceHealth(m member) (statuses []corev1.ResourceStatus) {
	assigned := m.of.devices.assigned[m.name]
	if len(assigned) == 0 {
		return nil
	}
	for _, name := range slices.Sorted(maps.Keys(assigned)) {
		status, offered := corev1.ResourceStatus{Name: name}, a.drivers.offer.Resources[name]
		for _, id := range assigned[name] {
			health := corev1.ResourceHealthStatusUnhealthy
			if offered.Healthy[id] {
				health = corev1.ResourceHealthStatusHealthy
			} else if !offered.Connected {
				health = corev1.ResourceHealthStatusUnknown
			}
			status.Resources = append(status.Resources, corev1.ResourceHealth{ResourceID: corev1.ResourceID(id), Health: health})
		}
		statuses = append(statuses, status)
	}
	return statuses
}
