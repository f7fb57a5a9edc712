package vertical

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/vpa"
)

// The defaults of upstream's updater.
const (
	defaultMinReplicas = 2
	defaultQuickKill   = 600
	// A Pod within the bounds is updated if it is this old and this far from the target.
	settledAge, worthwhile = 12 * time.Hour, 0.1
	// A resize that has not come about in such a time gives way to an eviction.
	deferredPatience, progressPatience = 5 * time.Minute, time.Hour
)

// candidate is a Pod, and how it compares with the recommendation.
type candidate struct {
	pod   *corev1.Pod
	sized []corev1.Container
	// distance adds up the relative changes of the resources.
	distance       float64
	grows, shrinks map[corev1.ResourceName]bool
	due            bool
}

func compare(a *vpa.Autoscaler, pod *corev1.Pod, sized []corev1.Container, now time.Time) candidate {
	c := candidate{pod: pod, sized: sized, grows: map[corev1.ResourceName]bool{}, shrinks: map[corev1.ResourceName]bool{}}
	quickly := time.Duration(ptr.Deref(a.Spec.UpdatePolicy.EvictAfterOOMSeconds, defaultQuickKill)) * time.Second
	for _, name := range (vpa.Policy{}).Resources() {
		var before, after int64
		for i, container := range pod.Spec.Containers {
			has, gets := vpa.Amount(container.Resources.Requests, name), vpa.Amount(sized[i].Resources.Requests, name)
			if before, after = before+has, after+gets; has == gets {
				continue
			}
			c.grows[name], c.shrinks[name] = c.grows[name] || gets > has, c.shrinks[name] || gets < has
			bounds, kill := a.RecommendationFor(container.Name), lastKill(pod, container.Name)
			most := vpa.Amount(bounds.UpperBound, name)
			c.due = c.due || has == 0 || has < vpa.Amount(bounds.LowerBound, name) || most > 0 && has > most ||
				kill != nil && kill.FinishedAt.Sub(kill.StartedAt.Time) < quickly && name == corev1.ResourceMemory && gets > has
		}
		c.distance += math.Abs(float64(after-before)) / float64(max(before, 1))
	}
	c.due = c.due || c.distance >= worthwhile && pod.Status.StartTime != nil && now.Sub(pod.Status.StartTime.Time) >= settledAge
	return c
}

// wish tells one set of sizes from another.
func (c candidate) wish() (text string) {
	for _, container := range c.sized {
		text += fmt.Sprint(vpa.Amount(container.Resources.Requests, corev1.ResourceCPU), vpa.Amount(container.Resources.Requests, corev1.ResourceMemory), " ")
	}
	return text
}

// urgency puts those first that need more.
func (c candidate) urgency() float64 {
	if c.grows[corev1.ResourceCPU] || c.grows[corev1.ResourceMemory] {
		return c.distance
	}
	return c.distance - math.MaxInt32
}

func (c candidate) meets(policy vpa.UpdatePolicy) bool {
	for _, requirement := range policy.EvictionRequirements {
		changes := c.grows
		if requirement.ChangeRequirement == "TargetLowerThanRequests" {
			changes = c.shrinks
		}
		if !slices.ContainsFunc(requirement.Resources, func(name corev1.ResourceName) bool { return changes[name] }) {
			return false
		}
	}
	return true
}

// resizing reports whether a Pod is in the middle of a resize, and whether that has failed.
func resizing(pod *corev1.Pod, now time.Time) (underWay, stuck bool) {
	for _, condition := range pod.Status.Conditions {
		age := now.Sub(condition.LastTransitionTime.Time)
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == corev1.PodResizePending:
			underWay, stuck = true, stuck || condition.Reason == corev1.PodReasonInfeasible || age > deferredPatience
		case condition.Type == corev1.PodResizeInProgress:
			underWay, stuck = true, stuck || condition.Reason == corev1.PodReasonError || age > progressPatience
		}
	}
	return underWay, stuck
}

// family is the Pods of one controller.
type family struct{ wanted, live, running, resizing, disturbed int }

// spares reports whether one more Pod may be disturbed: half must stay, or all but one of a whole family.
func (f *family) spares() bool {
	calm := f.running - f.resizing - f.disturbed
	return calm > f.wanted-f.wanted/2 || f.wanted/2 == 0 && calm == f.wanted
}

func (c *controller) families(pods []*corev1.Pod) map[types.UID]*family {
	families := map[types.UID]*family{}
	for _, pod := range pods {
		owner := metav1.GetControllerOfNoCopy(pod)
		if families[owner.UID] == nil {
			families[owner.UID] = &family{wanted: c.sizeOf(pod.Namespace, owner)}
		}
		f := families[owner.UID]
		if f.live++; pod.Status.Phase == corev1.PodRunning {
			f.running++
		}
		if underWay, stuck := resizing(pod, c.env.Now()); underWay && !stuck {
			f.resizing++
		}
	}
	for _, f := range families {
		f.wanted = cmp.Or(f.wanted, f.live)
	}
	return families
}

// sizeOf returns 0 for a controller that states none.
func (c *controller) sizeOf(namespace string, owner *metav1.OwnerReference) int {
	kind, err := client.KindNamed(c.env, owner.APIVersion, owner.Kind)
	if err != nil {
		return 0
	}
	key := object.Key{Namespace: namespace, Name: owner.Name}
	if kind.Resource() == client.ResourceOf[*appsv1.DaemonSet]() {
		return int(cmp.Or(client.Get[*appsv1.DaemonSet](c.env, key), &appsv1.DaemonSet{}).Status.DesiredNumberScheduled)
	}
	if scale, err := c.scale(kind, key); err == nil {
		return int(scale.Spec.Replicas)
	}
	return 0
}

// update leaves a write that fails to the next round.
func (c *controller) update(s *state, a *vpa.Autoscaler, stored object.Object) loop.Plan {
	mode, now, policy := a.Mode(), c.env.Now(), a.Spec.UpdatePolicy
	pods, _ := c.podsOf(a) // the status tells of a failure
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !podstate.Active(pod) })
	if mode == vpa.Off || mode == vpa.Initial || len(pods) == 0 {
		return loop.Plan{}
	}
	// The Pod that follows an evicted one must be sized by the same autoscaler, or that never ends.
	if chosen := vpa.For(c.env, pods[0]); chosen == nil {
		return loop.Plan{}
	} else if chosen.UID != a.UID {
		return loop.Do(s.remind("rival", loop.Warning(stored, "ConflictingAutoscalers", "VerticalPodAutoscaler %s sizes these Pods, so this one only recommends", chosen.Name), now)...)
	}
	candidates := make([]candidate, len(pods))
	for i, pod := range pods {
		candidates[i] = compare(a, pod, a.Size(c.env, pod), now)
	}
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Compare(b.urgency(), a.urgency()) })
	maps.DeleteFunc(s.infeasible, func(uid types.UID, _ string) bool {
		return !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return pod.UID == uid })
	})

	var steps []loop.Step
	families, least := c.families(pods), int(ptr.Deref(policy.MinReplicas, defaultMinReplicas))
	for _, each := range candidates {
		f, pending := families[metav1.GetControllerOfNoCopy(each.pod).UID], each.pod.Status.Phase == corev1.PodPending
		underWay, stuck := resizing(each.pod, now)
		inPlace := mode != vpa.Recreate && !stuck && !pending && s.infeasible[each.pod.UID] == ""
		if mode == vpa.InPlace {
			inPlace = !pending && s.infeasible[each.pod.UID] != each.wish()
		}
		switch {
		case underWay && !stuck, !each.due && (!stuck || mode != vpa.InPlaceOrRecreate), !inPlace && mode == vpa.InPlace:
		case !stuck && !each.meets(policy):
		case f.live < least:
			steps = append(steps, s.remind("few", loop.Normal(stored, "TooFewReplicas",
				"Pods are left as they are while there are fewer than %d: set updatePolicy.minReplicas to allow it", least), now)...)
		case pending:
			steps = append(steps, c.evict(s, stored, each.pod))
		case !f.spares():
		case inPlace:
			steps, f.disturbed = append(steps, c.resize(s, each)), f.disturbed+1
		default:
			steps, f.disturbed = append(steps, c.evict(s, stored, each.pod)), f.disturbed+1
		}
	}
	return loop.Do(steps...)
}

func (c *controller) evict(s *state, autoscaler object.Object, pod *corev1.Pod) loop.Step {
	return loop.Write(client.Evict(pod)).Optional().Done(func(result client.Result) {
		if result.Err == nil {
			c.env.Record(loop.Normal(pod, "EvictedByVPA", "Evicted so that it comes back with the recommended requests"))
			c.env.Record(loop.Normal(autoscaler, "EvictedPod", "Evicted Pod %s to give it the recommended requests", pod.Name))
		} else if event := loop.Warning(autoscaler, "FailedEviction", "%v", result.Err); s.news.Is("eviction", event) {
			c.env.Record(event)
		}
	})
}

func (c *controller) resize(s *state, each candidate) loop.Step {
	var containers []map[string]any
	for _, container := range each.sized {
		containers = append(containers, map[string]any{"name": container.Name, "resources": container.Resources.DeepCopy()})
	}
	patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"uid": each.pod.UID}, "spec": map[string]any{"containers": containers}}) // these types always encode
	write := client.Patch(each.pod, types.StrategicMergePatchType, patch)
	write.Subresource = "resize"
	return loop.Write(write).Optional().Done(func(result client.Result) {
		if result.Err == nil {
			c.env.Record(loop.Normal(each.pod, "InPlaceResizedByVPA", "Resized in place to the recommended requests"))
		} else if apierrors.IsInvalid(result.Err) || apierrors.IsForbidden(result.Err) {
			s.infeasible[each.pod.UID] = each.wish()
			c.env.Record(loop.Warning(each.pod, "FailedResize", "%v", result.Err))
		}
	})
}
