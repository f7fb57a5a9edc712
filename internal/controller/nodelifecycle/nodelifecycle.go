// Package nodelifecycle notices nodes that have gone silent, and taints each Node by its
// conditions, so that Pods stay away from an unhealthy one and in time leave it.
package nodelifecycle

import (
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// How long a node may be silent, and how long before its first word.
const (
	gracePeriod        = 50 * time.Second
	startupGracePeriod = time.Minute
)

type controller struct {
	env     *loop.Env
	beating func(*corev1.Node) bool
	queue   *loop.Queue[string]
	// heard is when each node last showed life, by this clock: its own may be wrong.
	heard map[string]time.Time
	zones zones
	// unready holds the nodes that are not Ready.
	unready map[string]bool
	// started keeps a restart from announcing every node again.
	started time.Time
}

// Component returns the controller. beating reports a node that is alive whatever its heartbeat says.
func Component(beating func(*corev1.Node) bool) loop.Component {
	return func(env *loop.Env) {
		c := &controller{env: env, beating: beating, heard: map[string]time.Time{}, zones: zones{byName: map[string]*zone{}}, unready: map[string]bool{}}
		c.started = env.Now().Truncate(time.Second)
		env.SetEventSource(corev1.EventSource{Component: "node-controller"})
		c.queue = loop.NewQueue(env, c.decide)
		loop.Watch(env, client.Scope{}, c.nodeChanged)
		loop.Watch(env, client.Scope{Namespace: corev1.NamespaceNodeLease}, func(old, lease *coordinationv1.Lease) {
			// The node's wake-up stands, and is put off when it comes.
			if _, known := c.heard[loop.Latest(old, lease).Name]; known && lease != nil && (old == nil || !old.Spec.RenewTime.Equal(lease.Spec.RenewTime)) {
				c.heard[lease.Name] = env.Now()
			}
		})
		loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
			if pod != nil && c.unready[pod.Spec.NodeName] && (old == nil || old.Spec.NodeName == "") {
				c.queue.Add(pod.Spec.NodeName)
			}
		})
	}
}

func (c *controller) nodeChanged(old, node *corev1.Node) {
	name := loop.Latest(old, node).Name
	if c.zones.count(old, node, c.env.Now()) {
		c.reconsiderUnready()
	}
	if old != nil && (node == nil || c.zones.of(old) != c.zones.of(node)) {
		c.leaveLine(old)
	}
	if delete(c.unready, name); node == nil {
		delete(c.heard, name)
		c.env.Record(loop.Normal(old, "RemovingNode", "Node %[1]s event: Removing Node %[1]s from Controller", name))
		return
	}
	if old == nil && !node.CreationTimestamp.Time.Before(c.started) {
		c.env.Record(loop.Normal(node, "RegisteredNode", "Node %[1]s event: Registered Node %[1]s in Controller", name))
	}
	if readiness(node).Status != corev1.ConditionTrue {
		c.unready[name] = true
	}
	if old == nil || old.UID != node.UID || c.beating(old) || !readiness(old).LastHeartbeatTime.Equal(new(readiness(node).LastHeartbeatTime)) {
		c.heard[name] = c.env.Now()
	}
	c.queue.Add(name)
}

func (c *controller) leaveLine(node *corev1.Node) {
	for _, name := range c.zones.of(node).forget(node.Name, c.env.Now()) {
		c.queue.Add(name)
	}
}

// reconsiderUnready follows a change in the state of a zone.
func (c *controller) reconsiderUnready() {
	for _, name := range slices.Sorted(maps.Keys(c.unready)) {
		c.queue.Add(name)
	}
}

// readiness returns a Node's Ready condition, which is empty if it has never said.
func readiness(node *corev1.Node) *corev1.NodeCondition {
	if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); i >= 0 {
		return &node.Status.Conditions[i]
	}
	return &corev1.NodeCondition{}
}

func (c *controller) decide(name string) loop.Plan {
	node, now := client.Get[*corev1.Node](c.env, object.Key{Name: name}), c.env.Now()
	heard, told := c.heard[name]
	if node == nil || !told {
		return loop.Plan{}
	}
	var plan loop.Plan
	ready := readiness(node).Status
	if ready != corev1.ConditionUnknown && !c.beating(node) {
		if plan.WakeAt = heard.Add(gracePeriod); ready == "" {
			plan.WakeAt = heard.Add(startupGracePeriod)
		}
		if !now.Before(plan.WakeAt) {
			plan = loop.Do(loop.Write(client.UpdateStatus(silenced(node, now))))
			if ready == corev1.ConditionTrue {
				plan = plan.Then(loop.Record(loop.Normal(node, "NodeNotReady", "Node %s status is now: NodeNotReady", name)))
			}
			return plan
		}
	}

	eviction, retryAt := c.eviction(node, now)
	var steps []loop.Step
	tainted := object.Shallow(node)
	if tainted.Spec.Taints = withEviction(conditionTaints(node, now), eviction, now); !object.Equal(tainted.Spec.Taints, node.Spec.Taints) {
		steps = append(steps, loop.Write(client.Update(tainted)))
	}
	if ready == corev1.ConditionFalse || ready == corev1.ConditionUnknown {
		steps = append(steps, c.markPodsUnready(name, now)...)
	}
	return plan.WakeBy(retryAt).Then(steps...)
}

// eviction returns the key of the NoExecute taint that a Node should have now, if any, and
// when to ask again if it must wait its turn.
func (c *controller) eviction(node *corev1.Node, now time.Time) (key string, retryAt time.Time) {
	key = map[corev1.ConditionStatus]string{corev1.ConditionFalse: corev1.TaintNodeNotReady, corev1.ConditionUnknown: corev1.TaintNodeUnreachable}[readiness(node).Status]
	switch {
	case key == "" || c.zones.allDown():
		c.leaveLine(node)
		return "", retryAt
	case slices.ContainsFunc(node.Spec.Taints, evicts):
		c.leaveLine(node)
		return key, retryAt
	default:
		if turn, comes := c.zones.of(node).turnOf(node.Name, now); !comes || turn.After(now) {
			return "", turn
		}
		return key, retryAt
	}
}

var reported = []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure}

// silenced returns a Node that says that nothing is known of it.
func silenced(node *corev1.Node, now time.Time) *corev1.Node {
	node = object.Shallow(node)
	conditions := slices.Clone(node.Status.Conditions)
	for _, kind := range reported {
		unknown := corev1.NodeCondition{
			Type: kind, Status: corev1.ConditionUnknown, Reason: "NodeStatusNeverUpdated", Message: "Kubelet never posted node status.",
			LastHeartbeatTime: node.CreationTimestamp, LastTransitionTime: metav1.NewTime(now),
		}
		switch i := slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); {
		case i < 0:
			conditions = append(conditions, unknown)
		case conditions[i].Status != corev1.ConditionUnknown:
			unknown.Reason, unknown.Message, unknown.LastHeartbeatTime = "NodeStatusUnknown", "Kubelet stopped posting node status.", conditions[i].LastHeartbeatTime
			conditions[i] = unknown
		}
	}
	node.Status.Conditions = conditions
	return node
}

// markPodsUnready takes a node's Pods out of their Services, since the node cannot.
func (c *controller) markPodsUnready(node string, now time.Time) (steps []loop.Step) {
	for _, pod := range client.List[*corev1.Pod](c.env, client.Scope{Node: node}.Query()) {
		i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status != corev1.ConditionFalse
		})
		if i < 0 {
			continue
		}
		marked := object.Shallow(pod)
		marked.Status.Conditions = slices.Clone(pod.Status.Conditions)
		marked.Status.Conditions[i].Status, marked.Status.Conditions[i].LastTransitionTime = corev1.ConditionFalse, metav1.NewTime(now)
		steps = append(steps, loop.Write(client.UpdateStatus(marked)).Done(func(result client.Result) {
			if result.Err == nil {
				c.env.Record(loop.Warning(pod, "NodeNotReady", "Node is not ready"))
			}
		}))
	}
	return steps
}
