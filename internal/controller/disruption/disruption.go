// Package disruption keeps the status of each PodDisruptionBudget, which the Eviction API
// decides by, and withdraws DisruptionTarget conditions that came to nothing.
package disruption

import (
	"errors"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/selection"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// retryAfter is how soon a scale is looked for again, since its kind may be yet to be defined.
const retryAfter = 30 * time.Second

var budgetsByAnchor = &object.Index{Values: func(obj object.Object) []string {
	if selector := obj.(*policyv1.PodDisruptionBudget).Spec.Selector; selector != nil {
		return []string{selection.Anchor(selector.MatchLabels)}
	}
	return nil
}}

type controller struct {
	env     *loop.Env
	queue   *loop.Queue[object.Key]
	tallies map[object.Key]*tally
	scales  scales
}

// Run is the controller as a component.
func Run(env *loop.Env) {
	c := &controller{env: env, tallies: map[object.Key]*tally{}}
	c.queue = loop.NewQueue(env, c.decide)
	c.scales = scales{env: env, wake: c.queue.Add, watches: map[object.Resource]kindWatch{}, readers: map[types.UID][]object.Key{}}
	env.SetEventSource(corev1.EventSource{Component: "controllermanager"})
	stale := loop.NewQueue(env, func(key object.Key) loop.Plan { return withdraw(client.Get[*corev1.Pod](env, key), env.Now()) })
	loop.Watch(env, client.Scope{}, func(old, budget *policyv1.PodDisruptionBudget) {
		c.queue.Add(object.KeyOf(loop.Latest(old, budget)))
	})
	loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
		if announced(old) >= 0 || announced(pod) >= 0 {
			stale.Add(object.KeyOf(loop.Latest(old, pod)))
		}
		if len(c.tallies) > 0 {
			c.podChanged(old, pod)
		}
	})
}

func (c *controller) podChanged(old, pod *corev1.Pod) {
	relabelled := old != nil && pod != nil && !maps.Equal(old.Labels, pod.Labels)
	if old != nil && pod != nil && !relabelled && memberOf(old) == memberOf(pod) {
		return
	}
	latest := loop.Latest(old, pod)
	anchors := selection.Anchors(latest.Labels)
	if relabelled {
		anchors = append(anchors, selection.Anchors(old.Labels)...)
	}
	for _, anchor := range anchors {
		for _, budget := range client.List[*policyv1.PodDisruptionBudget](c.env, object.Query{Namespace: latest.Namespace, Index: budgetsByAnchor, Value: anchor}) {
			if t := c.tallies[object.KeyOf(budget)]; t != nil && c.reread(budget, t, latest.Name) {
				c.queue.Add(object.KeyOf(budget))
			}
		}
	}
}

// reread does not take the watch's version of a Pod, which may be older than the tally's.
func (c *controller) reread(budget *policyv1.PodDisruptionBudget, t *tally, name string) bool {
	return t.update(budget, name, client.Get[*corev1.Pod](c.env, object.Key{Namespace: budget.Namespace, Name: name}))
}

func (c *controller) tallyOf(budget *policyv1.PodDisruptionBudget) *tally {
	t := c.tallies[object.KeyOf(budget)]
	if t == nil || t.uid != budget.UID || t.generation != budget.Generation {
		t = newTally(budget)
		c.tallies[object.KeyOf(budget)] = t
		for _, pod := range client.List[*corev1.Pod](c.env, candidates(budget)) {
			t.update(budget, pod.Name, pod)
		}
	}
	for name := range budget.Status.DisruptedPods {
		c.reread(budget, t, name)
	}
	maps.DeleteFunc(t.carriedOut, func(name string, at metav1.Time) bool { return !budget.Status.DisruptedPods[name].Time.Equal(at.Time) })
	return t
}

func candidates(budget *policyv1.PodDisruptionBudget) object.Query {
	q := object.Query{Namespace: budget.Namespace}
	if selector := budget.Spec.Selector; selector != nil && len(selector.MatchLabels) > 0 {
		q.Index, q.Value = object.ByLabel, selection.Anchor(selector.MatchLabels)
	}
	return q
}

func (c *controller) decide(key object.Key) loop.Plan {
	if t := c.tallies[key]; t != nil {
		c.scales.forget(key, t)
	}
	budget, now := client.Get[*policyv1.PodDisruptionBudget](c.env, key), c.env.Now()
	if budget == nil {
		if delete(c.tallies, key); len(c.tallies) == 0 {
			c.scales.stopWatching()
		}
		return loop.Plan{}
	}
	t, scale := c.tallyOf(budget), 0
	if needsScale(&budget.Spec) {
		var err error
		if scale, err = c.scales.total(key, t); errors.Is(err, errNotSynced) {
			return loop.Plan{}
		} else if err != nil {
			return refuseAll(budget, err, now)
		}
	}
	status, stayed, next := statusOf(budget, t, scale, now)
	events := remarks(budget, t)
	for _, name := range stayed {
		if pod := client.Get[*corev1.Pod](c.env, object.Key{Namespace: key.Namespace, Name: name}); pod != nil {
			events = append(events, loop.Record(loop.Warning(pod, "NotDeleted", "Pod was expected by PDB %s to be deleted but it wasn't", key)))
		}
	}
	return report(budget, status, events...).WakeBy(next)
}

// refuseAll is for a budget whose numbers cannot be known.
func refuseAll(budget *policyv1.PodDisruptionBudget, cause error, now time.Time) loop.Plan {
	status := budget.Status
	status.DisruptionsAllowed = 0
	kinds.SetDisruptionAllowed(&status, cause, now)
	plan := report(budget, status,
		loop.Record(loop.Warning(budget, "CalculateExpectedPodCountFailed", "Failed to calculate the number of expected pods: %v", cause)))
	plan.WakeAt, plan.Routine = now.Add(retryAfter), true
	return plan
}

func remarks(budget *policyv1.PodDisruptionBudget, t *tally) []loop.Step {
	switch {
	case len(t.members) == 0:
		return []loop.Step{loop.Record(loop.Normal(budget, "NoPods", "No matching pods found"))}
	case t.controllers[reference{}] > 0 && needsScale(&budget.Spec):
		return []loop.Step{loop.Record(loop.Warning(budget, "UnmanagedPods",
			"Pods selected by this PodDisruptionBudget (selector: %v) were found to be unmanaged. As a result, the status of the PDB cannot be "+
				`calculated correctly, which may result in undefined behavior. To account for these pods please set ".spec.minAvailable" field `+
				"of the PDB to an integer value.", budget.Spec.Selector))}
	}
	return nil
}

// report writes over the very version that the status was worked out from, so that it
// cannot give back what an eviction has spent since.
func report(budget *policyv1.PodDisruptionBudget, status policyv1.PodDisruptionBudgetStatus, events ...loop.Step) loop.Plan {
	if object.Equal(&status, &budget.Status) {
		return loop.Plan{}
	}
	updated := object.Shallow(budget)
	updated.Status = status
	return loop.Do(loop.Write(client.UpdateStatus(updated))).Then(events...)
}
