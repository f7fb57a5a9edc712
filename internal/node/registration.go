package node

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// statusInterval is how often upstream writes a status that has not changed.
const statusInterval = 5 * time.Minute

// selfState is what the node knows of itself.
type selfState struct {
	// registered keeps a Node that someone deleted from coming back before the next start.
	registered  bool
	allocatable corev1.ResourceList
	// inUse counts the Pods of each volume that needs an attachment.
	inUse map[corev1.UniqueVolumeName]int
	// unchecked is true until CheckNetwork has answered, and networkFault is its last answer.
	unchecked    bool
	networkFault error

	images []corev1.ContainerImage
	// lastImage is the last that a Pod used and images lacked.
	lastImage string
	collectAt time.Time
}

func (a *agent) register() {
	a.self.registered, a.self.allocatable = a.Registered, a.Settings.Allocatable(a.Capacity)
	loop.Watch(a.env, client.Scope{Name: a.Name}, func(old, node *corev1.Node) {
		if a.chores.Add(reporting); old == nil {
			a.self.registered = true
			a.chores.Add(renewing)
		}
		if node == nil {
			if a.Script == nil {
				a.env.Log.Warn("this node has been deleted, and another may get its Pods' addresses: run `proa down` here, and start it again if it is to come back")
			}
			return
		}
		if a.self.allocatable = a.nodeStatus(node.Status).Allocatable; a.Script != nil {
			if a.powerChanged(a.Script.ShuttingDown(node)); a.Script.Burden(node) {
				a.chores.Add(watchingPressure)
			}
		}
		if a.wakeWaiting(); len(a.self.inUse) > 0 {
			a.wakeUnattached()
		}
		if a.drivers.csiNode != nil {
			a.chores.Add(announcingDrivers)
		}
	})
	loop.Watch(a.env, client.Scope{Namespace: corev1.NamespaceNodeLease, Name: a.Name}, func(_, _ *coordinationv1.Lease) {
		a.chores.Add(renewing)
	})
	if a.self.unchecked = a.CheckNetwork != nil; a.self.unchecked {
		a.chores.Add(awaitingNetwork)
	}
	a.chores.Add(reporting)
}

// NetworkNotReady begins the message of a node that is not Ready for want of a network plugin.
const NetworkNotReady = "container runtime network not ready: NetworkReady=false reason:NetworkPluginNotReady message:"

// decideNetwork asks until there is a network. One that breaks later shows in its Pods' events.
func (a *agent) decideNetwork() loop.Plan {
	if !a.self.unchecked && a.self.networkFault == nil {
		return loop.Plan{}
	}
	var fault error
	plan := loop.Do(loop.Effect(func(ctx context.Context) error {
		fault = a.CheckNetwork(ctx)
		return nil
	}).Done(func(client.Result) {
		if fault != nil && a.self.unchecked {
			a.env.Log.Warn("the node is not Ready until it has a network plugin", "reason", fault)
		}
		a.self.unchecked, a.self.networkFault = false, fault
		a.chores.Add(reporting)
	}))
	plan.WakeAt = a.env.Now().Add(time.Second)
	return plan
}

func (a *agent) recordOnNode(kind, reason, message string) {
	event := loop.Normal(a.currentNode(), reason, "%s", message)
	if kind == corev1.EventTypeWarning {
		event = loop.Warning(a.currentNode(), reason, "%s", message)
	}
	a.env.Record(event)
}

func (a *agent) decideNode() loop.Plan {
	if a.self.unchecked {
		return loop.Plan{}
	}
	now := a.env.Now()
	node := client.Get[*corev1.Node](a.env, object.Key{Name: a.Name})
	if node == nil {
		if a.self.registered {
			return loop.Plan{}
		}
		return loop.Do(loop.Write(client.Create(a.currentNode())))
	}

	reported := a.currentNode()
	status := &reported.Status
	if due := conditionOf(status, corev1.NodeReady).LastHeartbeatTime.Add(statusInterval); now.Before(due) && object.Equal(status, &node.Status) {
		plan := loop.Plan{WakeAt: due, Routine: true}
		for _, since := range a.drivers.unplugged {
			if now.Before(since.Add(capacityGrace)) {
				plan = plan.WakeBy(since.Add(capacityGrace))
			}
		}
		return plan
	}
	var events []loop.Step
	for _, own := range ownConditions {
		condition, before := conditionOf(status, own.name), conditionOf(&node.Status, own.name)
		if condition.LastHeartbeatTime = stamp(now); before == nil || before.Status == condition.Status || before.Status == corev1.ConditionUnknown {
			continue
		}
		reason := own.illEvent
		if condition.Reason == own.well.reason {
			reason = own.wellEvent
		}
		events = append(events, loop.Record(loop.Normal(node, reason, "Node %s status is now: %s", a.Name, reason)))
	}
	return loop.Do(loop.Write(client.UpdateStatus(reported))).Then(events...)
}

// OwnLabels returns the labels that every node registers with.
func OwnLabels(name string, info corev1.NodeSystemInfo) map[string]string {
	return map[string]string{
		corev1.LabelHostname: name, corev1.LabelOSStable: info.OperatingSystem, corev1.LabelArchStable: info.Architecture,
		"beta.kubernetes.io/os": info.OperatingSystem, "beta.kubernetes.io/arch": info.Architecture,
	}
}

// OwnAnnotations returns those that a real node registers with. Upstream's controller attaches
// volumes to no other.
func OwnAnnotations() map[string]string {
	return map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
}

// currentNode returns the Node as it should be, which may not have been written yet.
func (a *agent) currentNode() *corev1.Node {
	node := client.Get[*corev1.Node](a.env, object.Key{Name: a.Name})
	if node != nil {
		node = object.Shallow(node)
	} else {
		node = &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: a.Name, Labels: OwnLabels(a.Name, a.Info), Annotations: OwnAnnotations()},
			Spec:       corev1.NodeSpec{PodCIDR: a.PodRanges[0].String(), Taints: a.Settings.Taints},
		}
		for _, podRange := range a.PodRanges {
			node.Spec.PodCIDRs = append(node.Spec.PodCIDRs, podRange.String())
		}
	}
	node.Status = a.nodeStatus(node.Status)
	return node
}
