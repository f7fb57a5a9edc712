// Package tainteviction deletes the Pods that do not, or no longer, tolerate a NoExecute
// taint of their node.
package tainteviction

import (
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const reason = "TaintManagerEviction"

// countdown is since when a Pod has been living on a toleration with a time limit.
type countdown struct {
	pod   types.UID
	since time.Time
	// earliest is set for a Pod that came to a node that was tainted already.
	earliest time.Time
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	env.SetEventSource(corev1.EventSource{Component: "taint-eviction-controller"})
	countdowns, taints := map[object.Key]countdown{}, map[string][]corev1.Taint{}
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
		pod, running := client.Get[*corev1.Pod](env, key), countdowns[key]
		if delete(countdowns, key); pod == nil || pod.DeletionTimestamp != nil {
			return loop.Plan{}
		}
		allowed, limited := Allowance(pod.Spec.Tolerations, taints[pod.Spec.NodeName])
		switch {
		case !limited && running.pod == pod.UID:
			return loop.Do(loop.Record(loop.Normal(pod, reason, "Cancelling deletion of Pod %s", key)))
		case !limited:
			return loop.Plan{}
		case running.pod != pod.UID:
			running = countdown{pod: pod.UID, since: env.Now()}
		}
		countdowns[key] = running
		for _, due := range [...]time.Time{running.since.Add(allowed), running.earliest} {
			if env.Now().Before(due) {
				return loop.Plan{WakeAt: due}
			}
		}
		return loop.Do(loop.Write(client.MarkDisrupted(pod, "DeletionByTaintManager", "Taint manager: deleting due to NoExecute taint", env.Now()))).
			Then(loop.Record(loop.Normal(pod, reason, "Marking for deletion Pod %s", key)), loop.Write(client.Delete(pod)))
	})
	loop.Watch(env, client.Scope{}, func(old, node *corev1.Node) {
		name, evicting := loop.Latest(old, node).Name, evictingTaints(node)
		if object.Equal(evicting, taints[name]) {
			return
		}
		if taints[name] = evicting; len(evicting) == 0 {
			delete(taints, name)
		}
		for _, pod := range client.List[*corev1.Pod](env, client.Scope{Node: name}.Query()) {
			queue.Add(object.KeyOf(pod))
		}
	})
	loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
		if latest := loop.Latest(old, pod); taints[latest.Spec.NodeName] != nil {
			key := object.KeyOf(latest)
			if arrived := pod != nil && (old == nil || old.UID != pod.UID || old.Spec.NodeName == ""); arrived {
				if _, limited := Allowance(pod.Spec.Tolerations, taints[pod.Spec.NodeName]); limited {
					countdowns[key] = countdown{pod.UID, env.Now(), podstate.Turnover(pod)}
				}
			}
			queue.Add(key)
		}
	})
}

func evictingTaints(node *corev1.Node) (evicting []corev1.Taint) {
	if node == nil {
		return nil
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect == corev1.TaintEffectNoExecute {
			evicting = append(evicting, taint)
		}
	}
	return evicting
}

// Allowance returns how long a Pod may stay under some NoExecute taints, if there is a limit.
// For each taint, the first toleration that matches counts.
func Allowance(tolerations []corev1.Toleration, taints []corev1.Taint) (allowed time.Duration, limited bool) {
	const longest = 1 << 33 // seconds; more would overflow
	for _, taint := range taints {
		i := slices.IndexFunc(tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, false) })
		if i < 0 {
			return 0, true
		}
		if seconds := tolerations[i].TolerationSeconds; seconds != nil {
			if own := time.Duration(min(max(*seconds, 0), longest)) * time.Second; !limited || own < allowed {
				allowed, limited = own, true
			}
		}
	}
	return allowed, limited
}
