package nodepool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/storage"
)

const (
	prefix            = "cluster-autoscaler.kubernetes.io/"
	safeToEvict       = prefix + "safe-to-evict"
	safeVolumes       = prefix + "safe-to-evict-local-volumes"
	scaleDownDisabled = prefix + "scale-down-disabled"

	// littleUsed is the share of its CPU and of its memory that a node must be asked less than to go.
	littleUsed = 0.5
)

// ofTheNode reports whether a Pod is there only because its node is.
func ofTheNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return pod.Annotations[corev1.MirrorPodAnnotationKey] != "" || owner != nil && owner.Kind == "DaemonSet"
}

// pinned says what an eviction would lose of a Pod, or is empty.
func pinned(pod *corev1.Pod) string {
	switch {
	case pod.Annotations[safeToEvict] == "false":
		return "is marked as not safe to evict"
	case pod.Annotations[safeToEvict] == "true" || isExpendable(pod):
		return ""
	case metav1.GetControllerOfNoCopy(pod) == nil:
		return "has no controller"
	}
	for _, volume := range pod.Spec.Volumes {
		local := volume.HostPath != nil || volume.EmptyDir != nil && volume.EmptyDir.Medium != corev1.StorageMediumMemory
		if local && !slices.Contains(strings.Split(pod.Annotations[safeVolumes], ","), volume.Name) {
			return "has the local volume " + volume.Name
		}
	}
	return ""
}

type candidate struct {
	member
	node *corev1.Node
	pods []*corev1.Pod
	use  float64
}

// shrink finds the nodes that could all go together. Of those that have been so for long enough,
// it removes the empty ones at once, and drains the others one at a time.
func (s *scan) shrink() {
	var candidates []candidate
	sizes, drains := map[*pool]int{}, false
	for _, m := range s.members {
		if m.coming() {
			s.grewAt = s.now
		}
		if drains = drains || m.stage == draining; m.stage == serving && s.nodeOf(m) != nil {
			c := candidate{member: m, node: s.nodeOf(m), pods: s.podsOn(m)}
			cpu, memory := shares(slices.DeleteFunc(slices.Clone(c.pods), isExpendable), c.node.Status.Allocatable)
			if c.use, sizes[m.pool] = max(cpu, memory), sizes[m.pool]+1; c.use < littleUsed && !s.awaited[m.name] {
				candidates = append(candidates, c)
			}
		}
	}
	// Those that have waited longest stay first, so that their wait does not begin again.
	since := func(c candidate) time.Time { return cmp.Or(s.unneeded[c.name], s.now) }
	slices.SortStableFunc(candidates, func(a, b candidate) int { return cmp.Or(since(a).Compare(since(b)), cmp.Compare(a.use, b.use)) })

	unneeded, moved := map[string]time.Time{}, map[string][]*corev1.Pod{}
	for _, c := range candidates {
		if sizes[c.pool] <= c.pool.Count {
			continue
		}
		if s.kept[c.name] = s.holder(c); s.kept[c.name] == "" {
			s.kept[c.name] = s.vacate(c, moved)
		}
		if s.kept[c.name] != "" {
			continue
		}
		unneeded[c.name], sizes[c.pool] = since(c), sizes[c.pool]-1
		due, empty := slices.MaxFunc([]time.Time{since(c), s.grewAt}, time.Time.Compare).Add(c.pool.Linger), !slices.ContainsFunc(c.pods, needsEviction)
		if s.now.Before(due) || drains && !empty {
			s.kept[c.name] = "not needed since " + since(c).UTC().Format(time.RFC3339)
			s.reviewBy(due)
			continue
		}
		drains = drains || !empty
		s.move(c.member, draining)
		s.events = append(s.events, loop.Record(loop.Normal(c.node, "ScaleDown", "removing the node, of which %.0f%% is requested", 100*c.use)))
	}
	s.unneeded = unneeded
}

func needsEviction(pod *corev1.Pod) bool { return !ofTheNode(pod) }

// anchor says what keeps a node whatever its Pods are.
func (c *controller) anchor(node *corev1.Node) string {
	if node.Annotations[scaleDownDisabled] == "true" {
		return "it is marked as not to be removed"
	}
	for _, volume := range client.List[*corev1.PersistentVolume](c.env, storage.VolumesOn(node.Name)) {
		if volume.Spec.ClaimRef != nil {
			return "it holds the data of PersistentVolume " + volume.Name
		}
	}
	return ""
}

// holder says what keeps a node, other than a want of room elsewhere.
func (s *scan) holder(c candidate) string {
	if why := s.anchor(c.node); why != "" {
		return why
	}
	if until := s.spared[c.name]; s.now.Before(until) {
		s.reviewBy(until)
		return "its last drain failed"
	}
	delete(s.spared, c.name)
	for _, pod := range c.pods {
		if why := cmp.Or(pinned(pod), s.budgetFor(pod)); why != "" && needsEviction(pod) {
			return fmt.Sprintf("Pod %s %s", object.KeyOf(pod), why)
		}
	}
	return ""
}

// budgetFor says how disruption budgets stand in the way of an eviction.
func (s *scan) budgetFor(pod *corev1.Pod) string {
	covered := false
	for _, budget := range client.List[*policyv1.PodDisruptionBudget](s.env, object.Query{Namespace: pod.Namespace}) {
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil && selector.Matches(labels.Set(pod.Labels)) {
			if covered = true; budget.Status.DisruptionsAllowed < 1 {
				return "is held by PodDisruptionBudget " + budget.Name
			}
		}
	}
	if !covered && pod.Namespace == metav1.NamespaceSystem && pod.Annotations[safeToEvict] != "true" {
		return "is a system Pod without a PodDisruptionBudget"
	}
	return ""
}

// vacate supposes that a node is gone, and its Pods elsewhere, with those that were supposed to
// have moved to it. If one has no place, it says so and supposes nothing.
func (s *scan) vacate(c candidate, moved map[string][]*corev1.Pod) string {
	rollBack, pods := s.trial.mark(), slices.Concat(c.pods, moved[c.name])
	s.trial.remove(c.node, pods)
	places := make([]string, len(pods))
	for i, pod := range pods {
		if ofTheNode(pod) || isExpendable(pod) {
			continue
		}
		if places[i] = s.trial.schedule(pod).Node; places[i] == "" {
			rollBack()
			return fmt.Sprintf("Pod %s fits nowhere else", object.KeyOf(pod))
		}
	}
	for i, pod := range pods {
		moved[places[i]] = append(moved[places[i]], pod)
	}
	return ""
}
