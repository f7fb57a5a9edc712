package simulation

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/object"
)

// healthy counts the ready Pods of a budget that it has not let go. A budget has its workload's name.
func (r *run) healthy(b *policyv1.PodDisruptionBudget) int {
	return len(where(within[*corev1.Pod](r, b.Namespace), func(pod *corev1.Pod) bool {
		_, going := b.Status.DisruptedPods[pod.Name]
		return pod.Labels["app"] == b.Name && serving(pod) && !going
	}))
}

// budget lets no ready Pod be evicted unless its budget is charged first, and no charge leave fewer
// healthy Pods than are desired. Pods lost in other ways are excused until the controller can have seen it.
func budget() func(verdict, change) {
	type memory struct {
		created int64
		// recent counts the losses since the controller's last write, and unseen those before it that it did not show.
		recent, unseen int
	}
	memories := map[types.UID]*memory{}
	return func(v verdict, c change) {
		evicts := c.byUser() && c.request.Subresource == "eviction"
		if old, pod := sides[*corev1.Pod](c); serving(old) && !serving(pod) {
			switch b := get[*policyv1.PodDisruptionBudget](v.run, old.Namespace, old.Labels["app"]); {
			case b == nil:
			case evicts && memories[b.UID].created <= c.since:
				_, charged := b.Status.DisruptedPods[old.Name]
				v.require(charged, "%s was evicted without a charge to its budget", old)
			default:
				memories[b.UID].recent++
			}
		}
		switch old, b := sides[*policyv1.PodDisruptionBudget](c); {
		case b == nil:
		case old == nil:
			memories[b.UID] = &memory{created: v.log.revision()}
		case evicts:
			m := memories[b.UID]
			v.require(v.healthy(b)+m.recent+m.unseen >= int(b.Status.DesiredHealthy), "%s needs %d healthy Pods, and is left %d", b, b.Status.DesiredHealthy, v.healthy(b))
		case !c.byUser():
			m := memories[b.UID]
			m.recent, m.unseen = 0, min(m.recent, max(0, int(b.Status.CurrentHealthy)-v.healthy(b)))
		}
	}
}

// costOf returns what an object counts for in a quota, in thousandths.
func (r *run) costOf(obj object.Object) map[corev1.ResourceName]int64 {
	switch obj := obj.(type) {
	case *corev1.Pod:
		// As upstream, a Pod that a lost node never lets go stops counting a grace period past its deadline.
		overdue := obj.DeletionTimestamp != nil && r.clock.Now().Sub(obj.DeletionTimestamp.Time) > time.Duration(*obj.DeletionGracePeriodSeconds)*time.Second
		if unfinished(obj) && !overdue {
			return map[corev1.ResourceName]int64{corev1.ResourcePods: 1000, corev1.ResourceRequestsCPU: milliCPU(obj)}
		}
	case *corev1.Secret:
		return map[corev1.ResourceName]int64{corev1.ResourceSecrets: 1000}
	case *corev1.Service:
		return map[corev1.ResourceName]int64{corev1.ResourceServices: 1000}
	case *corev1.PersistentVolumeClaim:
		return map[corev1.ResourceName]int64{corev1.ResourcePersistentVolumeClaims: 1000}
	}
	return nil
}

// usage leaves out some objects.
func (r *run) usage(namespace string, without sets.Set[types.UID]) map[corev1.ResourceName]int64 {
	used := map[corev1.ResourceName]int64{}
	for _, resource := range []string{"pods", "secrets", "services", "persistentvolumeclaims"} {
		for _, record := range r.state.table(corev1.Resource(resource)).List(object.Query{Namespace: namespace}) {
			if obj := record.Object(); !without.Has(obj.GetUID()) {
				for name, cost := range r.costOf(obj) {
					used[name] += cost
				}
			}
		}
	}
	return used
}

func milli(list corev1.ResourceList, name corev1.ResourceName) int64 {
	quantity := list[name]
	return quantity.MilliValue()
}

// quota lets no new object take its namespace past the limits in a quota's status. What exists may
// exceed a limit that came later, as may an object from a server that had yet to see the quota.
func quota() func(verdict, change) {
	inForce, slipped := map[types.UID]int64{}, sets.New[types.UID]()
	return func(v verdict, c change) {
		if _, q := sides[*corev1.ResourceQuota](c); q != nil && len(q.Status.Hard) > 0 && inForce[q.UID] == 0 {
			inForce[q.UID] = v.log.revision()
		}
		if c.old != nil || v.costOf(c.obj) == nil {
			return
		}
		for _, q := range within[*corev1.ResourceQuota](v.run, c.obj.GetNamespace()) {
			if since := inForce[q.UID]; since == 0 {
				continue
			} else if since > c.view {
				slipped.Insert(c.obj.GetUID())
				continue
			}
			used := v.usage(q.Namespace, slipped)
			for _, name := range slices.Sorted(maps.Keys(v.costOf(c.obj))) {
				hard := milli(q.Status.Hard, name)
				if v.require(used[name] <= hard, "with %s, %dm of %s are used and %dm allowed", c.obj, used[name], name, hard); used[name] == hard {
					v.saw("quota full")
				}
			}
		}
	}
}
