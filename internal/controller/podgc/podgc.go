// Package podgc removes the Pods that no node ever will: those of a node that is gone or out
// of service, those deleted before they had one, and the oldest of very many finished ones.
package podgc

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Upstream's numbers.
const (
	// quarantine gives a Node time to register, or to come back.
	quarantine   = 40 * time.Second
	keptFinished = 12_500
	trimInterval = 20 * time.Second
)

type collector struct {
	env *loop.Env
	// missing holds since when each absent Node has had Pods.
	missing   map[string]time.Time
	finished  int
	trimmedAt time.Time
	// orphans takes Pods one by one, so that one whose writes are refused holds up no other.
	orphans *loop.Queue[object.Key]
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &collector{env: env, missing: map[string]time.Time{}}
	c.orphans = loop.NewQueue(env, c.decideOrphan)
	absent, stuck, surplus := loop.NewQueue(env, c.decideAbsent), loop.NewQueue(env, c.decideStuck), loop.NewQueue(env, c.decideSurplus)
	loop.Watch(env, client.Scope{}, func(old, node *corev1.Node) {
		name := loop.Latest(old, node).Name
		if _, awaited := c.missing[name]; awaited || node == nil {
			absent.Add(name)
		}
		if outOfService(node) && !outOfService(old) {
			for _, pod := range c.podsOn(name) {
				stuck.Add(object.KeyOf(pod))
			}
		}
	})
	loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
		if isFinished(old) {
			c.finished--
		}
		if isFinished(pod) {
			if c.finished++; c.finished > keptFinished {
				surplus.Add(struct{}{})
			}
		}
		if name := loop.Latest(old, pod).Spec.NodeName; !c.missing[name].IsZero() && (pod == nil || collected(pod)) {
			absent.Add(name) // to forget the node with its last Pod
		}
		if pod == nil {
			return
		}
		if name := pod.Spec.NodeName; name != "" && (old == nil || old.Spec.NodeName != name) && c.node(name) == nil {
			absent.Add(name)
		}
		if pod.DeletionTimestamp != nil && (old == nil || old.DeletionTimestamp == nil) {
			stuck.Add(object.KeyOf(pod))
		}
	})
}

func (c *collector) node(name string) *corev1.Node {
	return client.Get[*corev1.Node](c.env, object.Key{Name: name})
}

func (c *collector) podsOn(node string) []*corev1.Pod {
	return client.List[*corev1.Pod](c.env, client.Scope{Node: node}.Query())
}

func isFinished(pod *corev1.Pod) bool {
	return pod != nil && podstate.Finished(pod)
}

// outOfService reports whether an administrator has vouched that a silent node is really off.
func outOfService(node *corev1.Node) bool {
	return node != nil &&
		slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == corev1.TaintNodeOutOfService }) &&
		!podstate.NodeReady(node)
}

func (c *collector) decideAbsent(node string) loop.Plan {
	pods, now := slices.DeleteFunc(c.podsOn(node), collected), c.env.Now()
	if c.node(node) != nil || len(pods) == 0 {
		delete(c.missing, node)
		return loop.Plan{}
	}
	if c.missing[node].IsZero() {
		c.missing[node] = now
	}
	if due := c.missing[node].Add(quarantine); now.Before(due) {
		return loop.Plan{WakeAt: due}
	}
	for _, pod := range pods {
		c.orphans.Add(object.KeyOf(pod))
	}
	return loop.Plan{}
}

func (c *collector) decideOrphan(key object.Key) loop.Plan {
	pod, now := client.Get[*corev1.Pod](c.env, key), c.env.Now()
	if pod == nil || collected(pod) || c.node(pod.Spec.NodeName) != nil {
		return loop.Plan{}
	}
	if since := c.missing[pod.Spec.NodeName]; since.IsZero() || now.Before(since.Add(quarantine)) {
		return loop.Plan{}
	}
	if isFinished(pod) {
		return collect(loop.Plan{}, pod)
	}
	return collect(loop.Do(loop.Write(client.MarkDisrupted(pod, "DeletionByPodGC", "PodGC: node no longer exists", now))), pod)
}

func (c *collector) decideStuck(key object.Key) loop.Plan {
	pod := client.Get[*corev1.Pod](c.env, key)
	if pod == nil || pod.DeletionTimestamp == nil || collected(pod) || pod.Spec.NodeName != "" && !outOfService(c.node(pod.Spec.NodeName)) {
		return loop.Plan{}
	}
	return collect(loop.Plan{}, pod)
}

func (c *collector) decideSurplus(struct{}) loop.Plan {
	if due := c.trimmedAt.Add(trimInterval); c.env.Now().Before(due) {
		return loop.Plan{WakeAt: due}
	}
	c.trimmedAt = c.env.Now()
	return collect(loop.Plan{}, surplusOf(client.List[*corev1.Pod](c.env, object.Query{}), keptFinished)...)
}

// surplusOf returns the finished Pods beyond a number: the evicted first, and then the oldest.
func surplusOf(pods []*corev1.Pod, kept int) []*corev1.Pod {
	pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !isFinished(pod) })
	rank := func(pod *corev1.Pod) int { return map[bool]int{false: 1}[pod.Status.Reason == "Evicted"] }
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
	})
	return pods[:max(0, len(pods)-kept)]
}

// collected reports whether only finalizers keep a Pod.
func collected(pod *corev1.Pod) bool {
	return isFinished(pod) && pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
}

// collect fails Pods before it deletes them, so that their Jobs count them.
func collect(plan loop.Plan, pods ...*corev1.Pod) loop.Plan {
	var failures, deletions []loop.Step
	for _, pod := range pods {
		if !isFinished(pod) {
			patch := fmt.Appendf(nil, `{"metadata": {"uid": %q}, "status": {"phase": "Failed"}}`, pod.UID)
			failure := client.Patch(pod, types.MergePatchType, patch)
			failure.Subresource = "status"
			failures = append(failures, loop.Write(failure))
		}
		deletions = append(deletions, loop.Write(client.DeleteWith(pod, metav1.DeleteOptions{GracePeriodSeconds: new(int64(0))})))
	}
	return plan.Then(failures...).Then(deletions...)
}
