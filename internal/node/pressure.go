package node

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/eviction"
	"github.com/proa-project/proa/internal/runtime"
)

// pressureInterval is upstream's. The kernel announces neither a filling disk nor a Pod's share of it.
const pressureInterval = 10 * time.Second

type pressureState struct {
	monitor    eviction.Monitor
	conditions []corev1.NodeConditionType
	// usage is a reading that has yet to be judged.
	usage *runtime.NodeUsage
	// collected is set once unused images have gone for the present shortage.
	collected bool
	// victim is the Pod that is being evicted. They go one at a time.
	victim *podState
	// evictedAt is when the last one was, and present has the Pods of that time.
	evictedAt time.Time
	present   sets.Set[types.UID]
}

// reprieve returns until when a simulated node spares a Pod that may have replaced its last
// victim, as a real one would until its next look. Without that the two would take turns for ever, at one instant.
func (a *agent) reprieve(state *podState) (until time.Time, spared bool) {
	until = a.pressure.evictedAt.Add(pressureInterval)
	return until, a.Script != nil && a.env.Now().Before(until) && !a.pressure.present.Has(state.uid)
}

func (a *agent) noteEviction() {
	a.pressure.evictedAt, a.pressure.present = a.env.Now(), sets.KeySet(a.pods)
}

func (a *agent) readings(usage *runtime.NodeUsage) map[eviction.Signal]eviction.Reading {
	capacity := a.currentNode().Status.Capacity
	memory := cmp.Or(usage.MemoryCapacity, capacity.Memory().Value())
	forPods := capacity.Memory().Value() - a.Settings.Reserved.Memory().Value()
	disk := usage.Disk
	if a.Script != nil {
		disk.Capacity = capacity.StorageEphemeral().Value()
		disk.Available = disk.Capacity - disk.Used
	}
	return map[eviction.Signal]eviction.Reading{
		eviction.Memory:      {Available: memory - usage.WorkingSet, Capacity: memory},
		eviction.PodsMemory:  {Available: forPods - usage.Pods.WorkingSet, Capacity: forPods},
		eviction.Disk:        {Available: disk.Available, Capacity: disk.Capacity},
		eviction.Inodes:      {Available: disk.FreeInodes, Capacity: disk.Inodes},
		eviction.ImageDisk:   {Available: usage.ImageDisk.Available, Capacity: usage.ImageDisk.Capacity},
		eviction.ImageInodes: {Available: usage.ImageDisk.FreeInodes, Capacity: usage.ImageDisk.Inodes},
		eviction.Tasks:       {Available: usage.MaxTasks - usage.Tasks, Capacity: usage.MaxTasks},
	}
}

// decidePressure measures the node and, if it is short of something, frees images or evicts a Pod.
// A simulated node at ease is measured only when a script changes what it uses.
func (a *agent) decidePressure() (plan loop.Plan) {
	p, now := &a.pressure, a.env.Now()
	if p.usage == nil {
		var usage runtime.NodeUsage
		return loop.Do(loop.Effect(func(ctx context.Context) (err error) {
			usage, err = a.Runtime.NodeUsage(ctx)
			return err
		}).Done(func(result client.Result) {
			if result.Err == nil {
				p.usage = &usage
				a.chores.Add(watchingPressure)
			}
		}))
	}
	conditions, shortage := p.monitor.Observe(&a.Settings.Eviction, a.readings(p.usage), now)
	if p.usage = nil; !slices.Equal(conditions, p.conditions) {
		p.conditions = conditions
		a.chores.Add(reporting)
	}
	if a.Script == nil || len(conditions) > 0 {
		plan = loop.Plan{WakeAt: now.Add(pressureInterval), Routine: len(conditions) == 0}
	}
	switch {
	case shortage == nil:
		p.collected = false
		return plan
	case p.victim != nil:
		p.victim.doom.abrupt = p.victim.doom.abrupt || shortage.Grace == 0
		a.lifecycles.Add(p.victim.uid)
		return plan
	case shortage.Signal.Condition() == corev1.NodeDiskPressure && !p.collected:
		return plan.Then(loop.Effect(func(ctx context.Context) error { return a.Images.Collect(ctx, true) }).Optional().Done(func(client.Result) {
			p.collected = true
			a.chores.Add(tendingImages)
			a.chores.Add(watchingPressure)
		}))
	}
	p.collected = false
	a.recordOnNode(corev1.EventTypeWarning, "EvictionThresholdMet", "Attempting to reclaim "+string(shortage.Signal.Resource()))
	return plan.Then(a.evictOne(shortage))
}

func (a *agent) measure(ctx context.Context, pod *corev1.Pod, withDisk bool) (c eviction.Candidate, err error) {
	c.Pod = pod
	if c.PodUsage, err = a.Runtime.PodUsage(ctx, pod.UID, withDisk); err == nil && withDisk {
		c.Volumes, err = a.Volumes.Usage(ctx, pod.UID)
	}
	return c, err
}

func (s *podState) evictable() bool {
	return s.pod != nil && s.doom == nil && s.holdsRoom() && !s.critical() && s.sandboxUp && s.outcome(s.members()) == ""
}

func (a *agent) evictOne(shortage *eviction.Shortage) loop.Step {
	var candidates []eviction.Candidate
	for _, state := range a.podsWhere((*podState).evictable) {
		candidates = append(candidates, eviction.Candidate{Pod: state.pod})
	}
	return loop.Effect(func(ctx context.Context) error {
		for i, c := range candidates {
			// One that cannot be measured ranks as idle, rather than keep the others from going.
			candidates[i], _ = a.measure(ctx, c.Pod, shortage.Signal.Condition() == corev1.NodeDiskPressure)
		}
		return nil
	}).Done(func(client.Result) {
		first := eviction.First(candidates, shortage.Signal.Resource())
		if first == nil {
			return
		}
		if state := a.pods[first.Pod.UID]; state != nil && state.evictable() {
			if _, spared := a.reprieve(state); spared {
				return
			}
			d := doom{
				reason: evictedReason, message: shortage.Explain(first), disruption: true,
				graceSeconds: a.Settings.Eviction.MaxGraceSeconds, abrupt: shortage.Grace == 0,
			}
			if d.graceSeconds < 0 {
				d.graceSeconds = wholeGrace
			}
			a.condemn(state, d, loop.Warning(state.pod, d.reason, "%s", d.message))
			a.pressure.victim = state
			a.noteEviction()
		}
	})
}

// decideDisk evicts a Pod that has passed a storage limit of its own.
func (a *agent) decideDisk(uid types.UID) (plan loop.Plan) {
	state := a.pods[uid]
	if state == nil || !state.evictable() {
		return plan
	}
	if until, spared := a.reprieve(state); spared {
		return loop.Plan{WakeAt: until}
	}
	if a.Script == nil {
		plan.WakeAt = a.env.Now().Add(pressureInterval)
	}
	pod := state.pod
	var measured eviction.Candidate
	return plan.Then(loop.Effect(func(ctx context.Context) (err error) {
		measured, err = a.measure(ctx, pod, true)
		return err
	}).Optional().Done(func(client.Result) {
		if message := measured.Overrun(); message != "" && state.evictable() {
			a.noteEviction()
			a.condemn(state, doom{reason: evictedReason, message: message, abrupt: true}, loop.Warning(pod, evictedReason, "%s", message))
		}
	}))
}
