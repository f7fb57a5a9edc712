package horizontal

import (
	"math"
	"slices"
	"time"

	v2 "k8s.io/api/autoscaling/v2"
	"k8s.io/utils/ptr"
)

const (
	defaultDownWindow = 300
	// longestPeriod is the most that validation allows a policy.
	longestPeriod = 1800
)

// count is a number of replicas, or a change of it, at some time.
type count struct {
	at       time.Time
	replicas int32
}

// memory is what an autoscaler has recommended and done of late.
type memory struct {
	recommendations, changes []count
}

// within returns those of the last seconds.
func within(all []count, seconds int32, now time.Time) []count {
	i := slices.IndexFunc(all, func(c count) bool { return now.Sub(c.at) < time.Duration(seconds)*time.Second })
	if i < 0 {
		return nil
	}
	return all[i:]
}

// temper turns what the metrics ask for into the size to take now, and reports what held it back.
func (m *memory) temper(r *report, current, proposed int32) int32 {
	spec := r.autoscaler.Spec
	m.changes = within(m.changes, longestPeriod, r.now)
	stable := m.stabilize(spec.Behavior, current, proposed, r.now)
	switch {
	case stable == proposed:
		r.set(v2.AbleToScale, true, "ReadyForNewScale", "recommended size matches current size")
	case stable < proposed:
		r.set(v2.AbleToScale, true, "ScaleUpStabilized", "recent recommendations were lower than current one, applying the lowest recent recommendation")
	default:
		r.set(v2.AbleToScale, true, "ScaleDownStabilized", "recent recommendations were higher than current one, applying the highest recent recommendation")
	}

	// Without a behavior, upstream keeps to its older rule: to double, or to reach four.
	least, most := int64(0), max(2*int64(current), 4)
	if spec.Behavior != nil {
		least, most = m.reach(spec.Behavior.ScaleDown, -1, current, r.now), m.reach(spec.Behavior.ScaleUp, 1, current, r.now)
	}
	limited := func(replicas int64, reason, message string) int32 {
		r.set(v2.ScalingLimited, true, reason, "the desired replica count is "+message)
		return int32(replicas)
	}
	switch wanted, floor, roof := int64(stable), int64(*spec.MinReplicas), int64(spec.MaxReplicas); {
	case wanted > most && most < roof:
		return limited(most, "ScaleUpLimit", "increasing faster than the maximum scale rate")
	case wanted > roof:
		return limited(roof, "TooManyReplicas", "more than the maximum replica count")
	case wanted < least && least > floor:
		return limited(least, "ScaleDownLimit", "decreasing faster than the maximum scale rate")
	case wanted < floor:
		return limited(floor, "TooFewReplicas", "less than the minimum replica count")
	}
	r.set(v2.ScalingLimited, false, "DesiredWithinRange", "the desired count is within the acceptable range")
	return stable
}

// stabilize moves only as far as every recommendation of a window agrees.
func (m *memory) stabilize(behavior *v2.HorizontalPodAutoscalerBehavior, current, proposed int32, now time.Time) int32 {
	up, down := int32(0), int32(defaultDownWindow)
	if behavior != nil {
		up, down = *behavior.ScaleUp.StabilizationWindowSeconds, ptr.Deref(behavior.ScaleDown.StabilizationWindowSeconds, down)
	}
	lowest, highest := proposed, proposed
	for _, earlier := range within(m.recommendations, up, now) {
		lowest = min(lowest, earlier.replicas)
	}
	for _, earlier := range within(m.recommendations, down, now) {
		highest = max(highest, earlier.replicas)
	}
	if m.recommendations = append(within(m.recommendations, max(up, down, defaultDownWindow), now), count{now, proposed}); behavior == nil {
		return highest // so a rise that the rate has cut short goes on
	}
	return min(max(current, lowest), highest)
}

// reach returns the farthest size that some policies allow in a direction, 1 or -1.
func (m *memory) reach(rules *v2.HPAScalingRules, direction int64, current int32, now time.Time) int64 {
	choice := ptr.Deref(rules.SelectPolicy, v2.MaxChangePolicySelect)
	if choice == v2.DisabledPolicySelect {
		return int64(current)
	}
	var steps []int64
	for _, policy := range rules.Policies {
		start := int64(current)
		for _, change := range within(m.changes, policy.PeriodSeconds, now) {
			start -= int64(change.replicas)
		}
		end := start + direction*int64(policy.Value)
		if policy.Type == v2.PercentScalingPolicy {
			exact := float64(start) * (1 + float64(direction)*float64(policy.Value)/100)
			if end = int64(exact); direction > 0 {
				end = int64(math.Ceil(exact))
			}
		}
		steps = append(steps, max(direction*(end-int64(current)), 0))
	}
	if choice == v2.MinChangePolicySelect {
		return int64(current) + direction*slices.Min(steps)
	}
	return int64(current) + direction*slices.Max(steps)
}
