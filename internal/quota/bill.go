package quota

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	helpers "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/object"
)

// Bill is a write that its namespace's quotas must allow.
type Bill struct {
	Collection object.Resource
	// Old is nil for a create.
	Object, Old object.Object
}

// Counted reports whether a quota has anything to say about the write.
func (b *Bill) Counted(q *corev1.ResourceQuota) bool {
	for name := range q.Status.Hard {
		if collection, used := Collection(name); used && collection == b.Collection {
			return InScope(&q.Spec, b.Object)
		}
	}
	return false
}

// charge is what one write adds to one quota.
type charge struct {
	names   []corev1.ResourceName
	amounts corev1.ResourceList
}

// price returns what the write adds to a quota that counts it, or why that cannot be known.
func (b *Bill) price(q *corev1.ResourceQuota, now time.Time) (charge, error) {
	names := Names(q.Status.Hard)[b.Collection]
	if pod, is := b.Object.(*corev1.Pod); is {
		if unstated := unstated(pod, names); unstated != "" {
			return charge{}, fmt.Errorf("failed quota: %s: must specify %s", q.Name, unstated)
		}
	}
	if slices.ContainsFunc(names, func(name corev1.ResourceName) bool { _, known := q.Status.Used[name]; return !known }) {
		return charge{}, fmt.Errorf("status unknown for quota: %s, resources: %s", q.Name, joined(names, nil))
	}
	amounts := Usage(b.Collection, b.Object, now)
	if b.Old != nil && InScope(&q.Spec, b.Old) {
		Subtract(amounts, Usage(b.Collection, b.Old, now), names)
	}
	return charge{slices.DeleteFunc(names, func(name corev1.ResourceName) bool { return !Exceeds(amounts[name], count(0)) }), amounts}, nil
}

// unstated says which containers leave out the CPU or memory that a quota limits.
func unstated(pod *corev1.Pod, names []corev1.ResourceName) string {
	if helpers.IsPodLevelResourcesSet(pod) {
		return ""
	}
	var gaps []string
	for _, name := range names {
		bare, ofLimits := strings.CutPrefix(strings.TrimPrefix(string(name), requestsPrefix), limitsPrefix)
		if bare != "cpu" && bare != "memory" {
			continue
		}
		var silent []string
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			amounts := c.Resources.Requests
			if ofLimits {
				amounts = c.Resources.Limits
			}
			if _, stated := amounts[corev1.ResourceName(bare)]; !stated {
				silent = append(silent, c.Name)
			}
		}
		if slices.Sort(silent); len(silent) > 0 {
			gaps = append(gaps, fmt.Sprintf("%s for: %s", name, strings.Join(silent, ",")))
		}
	}
	return strings.Join(gaps, "; ")
}

// fits returns an error if the charge would take a quota past a limit.
func (c charge) fits(q *corev1.ResourceQuota) error {
	after := corev1.ResourceList{}
	Add(after, q.Status.Used, c.names)
	Add(after, c.amounts, c.names)
	over := slices.DeleteFunc(slices.Clone(c.names), func(name corev1.ResourceName) bool { return !Exceeds(after[name], q.Status.Hard[name]) })
	if len(over) == 0 {
		return nil
	}
	return fmt.Errorf("exceeded quota: %s, requested: %s, used: %s, limited: %s",
		q.Name, joined(over, c.amounts), joined(over, q.Status.Used), joined(over, q.Status.Hard))
}

// joined lists names, each with its amount if there is one.
func joined(names []corev1.ResourceName, amounts corev1.ResourceList) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = string(name)
		if amount, known := amounts[name]; known {
			parts[i] += "=" + amount.String()
		}
	}
	return strings.Join(parts, ",")
}
