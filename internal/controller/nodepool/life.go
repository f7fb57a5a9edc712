package nodepool

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	agent "github.com/proa-project/proa/internal/node"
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
	if _, waits := c.unwritten[name]; waits || c.ledger() == nil {
		return loop.Plan{}
	}
	m, found := c.read(name, c.ledger().Data[name])
	if !found {
		return loop.Plan{}
	}
	node := client.Get[*corev1.Node](c.env, object.Key{Name: name})
	if node != nil {
		if marked := m.mark(node); marked != nil {
			return loop.Do(loop.Write(client.Update(marked)))
		}
	}
	switch {
	case m.stage == ordered:
		return c.provide(m, node)
	case m.stage == booting && m.unready(node) == "":
		m.pool.backOff = 0
		c.move(m, serving)
	case m.stage == booting && c.env.Now().Before(m.since.Add(provisionPatience)):
		return loop.Plan{WakeAt: m.since.Add(provisionPatience)}
	case m.stage == booting:
		c.fail(m.pool, fmt.Errorf("node %s %s after %v", name, m.unready(node), provisionPatience))
		c.move(m, leaving)
	case m.stage == leaving:
		return c.remove(m, node)
	case node == nil: // someone has deleted it, and its machine must follow
		c.move(m, leaving)
	case m.stage == draining:
		return c.drain(m, node)
	}
	return loop.Plan{}
}

// startingTaints begin those that go by themselves once a new node is fit for Pods.
var startingTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeNetworkUnavailable, "node.cloudprovider.kubernetes.io/uninitialized", "startup-taint." + prefix, "ignore-taint." + prefix,
}

// unready says why a new node cannot yet take the Pods that it was added for, which would else add another.
func (m member) unready(node *corev1.Node) string {
	if node == nil || !podstate.NodeReady(node) {
		return "was not Ready"
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect == corev1.TaintEffectNoSchedule && slices.ContainsFunc(startingTaints, func(start string) bool { return strings.HasPrefix(taint.Key, start) }) {
			return "still had the taint " + taint.Key
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.pool.Capacity)) {
		if !m.pool.Capacity.Name(name, "").IsZero() && node.Status.Capacity.Name(name, "").IsZero() {
			return "had no " + string(name)
		}
	}
	return ""
}

// Spared returns a Node of a pool without the taint of a drain, or nil if it has none. A start
// may have no pool to finish that drain.
func Spared(node *corev1.Node) *corev1.Node {
	if node.Labels[Label] == "" {
		return nil
	}
	return member{stage: serving}.mark(node)
}

// mark returns a Node with the labels and taints that it should have, or nil if it has them. Once
// it serves, those of the pool are the user's to change.
func (m member) mark(node *corev1.Node) *corev1.Node {
	marked, wanted := object.Shallow(node), &corev1.Node{}
	if m.coming() || m.stage == serving && node.Labels[Label] == "" {
		wanted = m.node()
	}
	marked.Labels = labels.Merge(node.Labels, wanted.Labels)
	marked.Spec.Taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool { return t.Key == leavingTaint && !m.going() })
	changed := len(marked.Spec.Taints) != len(node.Spec.Taints) || !maps.Equal(marked.Labels, node.Labels)
	if m.going() {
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
		c.move(m, leaving)
	}
	if node == nil && m.pool.Command == "" {
		wanted := m.node()
		if m.pool.Real {
			wanted.Labels, wanted.Annotations, wanted.Status = labels.Merge(ownLabels(m.name), wanted.Labels), agent.OwnAnnotations(), corev1.NodeStatus{}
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
	return plan.Then(afterwards(func() { c.move(m, booting) }))
}

func (c *controller) drain(m member, node *corev1.Node) loop.Plan {
	var evictions []loop.Step
	now, ending, obstacle := c.env.Now(), false, c.anchor(node)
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
		c.move(m, serving)
		return loop.Do(loop.Record(loop.Warning(node, "ScaleDownFailed", "failed to drain the node: %s", obstacle)))
	case len(evictions) > 0:
		return loop.Do(evictions...).WakeBy(now.Add(scanInterval))
	case ending && now.Before(m.since.Add(gracePatience)):
		return loop.Plan{WakeAt: m.since.Add(gracePatience)}
	}
	c.move(m, leaving)
	return loop.Plan{}
}

// remove ends the machine first, or it would register again.
func (c *controller) remove(m member, node *corev1.Node) (plan loop.Plan) {
	if m.pool.provider != nil {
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
	return plan.Then(afterwards(func() { c.note(m.name, "") }))
}

// afterwards returns a step that calls fn within the component, if the stages before it have succeeded.
func afterwards(fn func()) loop.Step {
	return loop.Effect(func(context.Context) error { return nil }).Done(func(result client.Result) {
		if result.Err == nil {
			fn()
		}
	})
}
