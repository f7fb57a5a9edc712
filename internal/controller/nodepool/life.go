package nodepool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const (
	leavingTaint = "ToBeDeletedByClusterAutoscaler"
	// A drain is given up if a Pod cannot be evicted in evictionPatience. Pods that have been
	// get up to gracePatience to end.
	evictionPatience, gracePatience = 2 * time.Minute, 10 * time.Minute
	// recheck is how long a node is left alone after its drain or its removal has failed.
	recheck = 5 * time.Minute
)

// decideLife takes one member from stage to stage.
func (c *controller) decideLife(name string) loop.Plan {
	m, found := c.member(name)
	if !found {
		return loop.Plan{}
	}
	node := client.Get[*corev1.Node](c.env, object.Key{Name: name})
	if node != nil && m.stage != leaving {
		if marked := m.mark(node); marked != nil {
			return loop.Do(loop.Write(client.Update(marked)))
		}
	}
	switch {
	case m.stage == ordered:
		return c.provide(m, node)
	case m.stage == booting && takesPods(node):
		m.pool.backOff = 0
		return loop.Do(c.move(m, serving))
	case m.stage == booting && c.env.Now().Before(m.since.Add(provisionPatience)):
		return loop.Plan{WakeAt: m.since.Add(provisionPatience)}
	case m.stage == booting:
		c.fail(m.pool, fmt.Errorf("node %s was not Ready after %v", name, provisionPatience))
		return loop.Do(c.move(m, leaving))
	case m.stage == leaving:
		return c.remove(m, node)
	case node == nil: // someone has deleted it, and its machine must follow
		return loop.Do(c.move(m, leaving))
	case m.stage == draining:
		return c.drain(m, node)
	}
	return loop.Plan{}
}

func takesPods(node *corev1.Node) bool {
	return node != nil && podstate.NodeReady(node) && !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == corev1.TaintNodeNotReady && t.Effect == corev1.TaintEffectNoSchedule
	})
}

// mark returns a Node with the labels and taints that it should have, or nil if it has them. Once
// it serves, those of the pool are the user's to change.
func (m member) mark(node *corev1.Node) *corev1.Node {
	marked, wanted := object.Shallow(node), &corev1.Node{}
	if m.coming() || node.Labels[Label] == "" {
		wanted = m.node()
	}
	marked.Labels = labels.Merge(node.Labels, wanted.Labels)
	marked.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return t.Key == leavingTaint && m.stage != draining })
	changed := len(marked.Spec.Taints) != len(node.Spec.Taints) || !maps.Equal(marked.Labels, node.Labels)
	if m.stage == draining {
		wanted.Spec.Taints = append(wanted.Spec.Taints, corev1.Taint{Key: leavingTaint, Value: strconv.FormatInt(m.since.Unix(), 10), Effect: corev1.TaintEffectNoSchedule})
	}
	for _, taint := range wanted.Spec.Taints {
		if !slices.ContainsFunc(marked.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			marked.Spec.Taints, changed = append(marked.Spec.Taints, taint), true
		}
	}
	if !changed {
		return nil
	}
	return marked
}

// provide makes the Node first where it can, so that it never takes Pods without its taints.
func (c *controller) provide(m member, node *corev1.Node) (plan loop.Plan) {
	if up := m.since.Add(m.pool.Boot); c.env.Now().Before(up) {
		return loop.Plan{WakeAt: up}
	}
	giveUp := func(err error) {
		c.fail(m.pool, err)
		c.abandoned[m.name] = true
	}
	if c.abandoned[m.name] {
		return loop.Do(c.move(m, leaving))
	}
	if node == nil && m.pool.Command == "" {
		wanted := m.node()
		if m.pool.Real {
			wanted.Status = corev1.NodeStatus{}
		}
		plan = plan.Then(loop.Write(client.Create(wanted)).Done(func(result client.Result) {
			if apierrors.IsInvalid(result.Err) || apierrors.IsForbidden(result.Err) || apierrors.IsBadRequest(result.Err) {
				giveUp(result.Err)
			}
		}))
	}
	if m.pool.provider != nil {
		plan = plan.Then(loop.Effect(func(ctx context.Context) error { return m.pool.provider.Add(ctx, m.node()) }).Done(func(result client.Result) {
			if result.Err != nil && !errors.Is(result.Err, loop.ErrSkipped) {
				giveUp(result.Err)
			}
		}))
	}
	return plan.Then(c.move(m, booting))
}

func (c *controller) drain(m member, node *corev1.Node) loop.Plan {
	var evictions []loop.Step
	var obstacle string
	now, ending := c.env.Now(), false
	for _, pod := range client.List[*corev1.Pod](c.env, client.Scope{Node: m.name}.Query()) {
		switch {
		case podstate.Finished(pod) || ofTheNode(pod):
		case pod.DeletionTimestamp != nil:
			ending = podstate.NodeReady(node)
		case pinned(pod) != "": // it has come, or changed, since the scan
			obstacle = "Pod " + object.KeyOf(pod).String() + " " + pinned(pod)
		case !now.Before(m.since.Add(evictionPatience)):
			obstacle = fmt.Sprintf("Pod %s could not be evicted in %v", object.KeyOf(pod), evictionPatience)
		default:
			evictions = append(evictions, c.env.Announce(loop.Write(client.Evict(pod)), loop.Normal(pod, "ScaleDown", "deleting pod for node scale down")).Optional())
		}
	}
	switch {
	case obstacle != "":
		c.spared[m.name] = now.Add(recheck)
		return loop.Do(c.env.Announce(c.move(m, serving), loop.Warning(node, "ScaleDownFailed", "failed to drain the node: %s", obstacle)))
	case len(evictions) > 0:
		return loop.Do(evictions...).WakeBy(now.Add(scanInterval))
	case ending && now.Before(m.since.Add(gracePatience)):
		return loop.Plan{WakeAt: m.since.Add(gracePatience)}
	}
	return loop.Do(c.move(m, leaving))
}

// remove ends the machine first, or it would register again.
func (c *controller) remove(m member, node *corev1.Node) (plan loop.Plan) {
	if delete(c.abandoned, m.name); m.pool.provider != nil {
		if at := c.removeAt[m.name]; c.env.Now().Before(at) {
			return loop.Plan{WakeAt: at}
		}
		plan = plan.Then(loop.Effect(func(ctx context.Context) error { return m.pool.provider.Remove(ctx, m.node()) }).Done(func(result client.Result) {
			if delete(c.removeAt, m.name); result.Err != nil && c.ledger() != nil {
				c.removeAt[m.name] = c.env.Now().Add(recheck)
				c.env.Record(loop.Warning(c.ledger(), "ScaleDownFailed", "failed to delete node %s: %v", m.name, result.Err))
			}
		}))
	}
	if node != nil {
		plan = plan.Then(loop.Write(client.Delete(node)))
	}
	return plan.Then(c.note(map[string]any{m.name: nil}))
}
