package nodepool

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/daemonset"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/claims"
	"github.com/proa-project/proa/internal/scheduler/placement"
	"github.com/proa-project/proa/internal/simulator"
)

// trial is the scheduler's own picture of the cluster, in which nodes and Pods can be supposed.
type trial struct {
	client.Reader
	now     time.Time
	cluster *placement.Cluster
	claims  *claims.Ledger
	// supposed holds the ResourceSlices and DeviceClasses that would come with supposed nodes.
	supposed []object.Object
	undo     []func()
}

// newTrial leaves out the nodes for which absent is true, and their Pods.
func newTrial(env *loop.Env, absent func(node string) bool) *trial {
	t := &trial{Reader: env, now: env.Now(), cluster: placement.NewCluster(env.Rand)}
	t.claims = claims.NewLedger(t, env.Rand)
	for _, claim := range client.List[*resourcev1.ResourceClaim](env, object.Query{}) {
		t.claims.SetClaim(nil, claim)
	}
	for _, namespace := range client.List[*corev1.Namespace](env, object.Query{}) {
		t.cluster.SetNamespace(namespace.Name, namespace)
	}
	for _, node := range client.List[*corev1.Node](env, object.Query{}) {
		if !absent(node.Name) {
			t.cluster.SetNode(node.Name, node)
		}
	}
	for _, pod := range client.List[*corev1.Pod](env, object.Query{}) {
		// The room of a Pod that is ending counts as free: it will be before a node could come.
		if node := cmp.Or(pod.Spec.NodeName, pod.Status.NominatedNodeName); node != "" && podstate.Active(pod) && !absent(node) {
			t.cluster.Place(pod, node)
		}
	}
	return t
}

// Get implements client.Reader.
func (t *trial) Get(resource object.Resource, key object.Key) object.Object {
	if found := t.Reader.Get(resource, key); found != nil {
		return found
	}
	if supposed := t.List(resource, object.Query{Namespace: key.Namespace, Name: key.Name}); len(supposed) > 0 && key.Name != "" {
		return supposed[0]
	}
	return nil
}

// List implements client.Reader.
func (t *trial) List(resource object.Resource, q object.Query) []object.Object {
	found := slices.Clip(t.Reader.List(resource, q))
	for _, obj := range t.supposed {
		if client.Create(obj).Resource == resource && q.Matches(obj) && t.Reader.Get(resource, object.KeyOf(obj)) == nil {
			found = append(found, obj)
		}
	}
	return found
}

// mark returns a function that takes back all that is supposed from now on.
func (t *trial) mark() (rollBack func()) {
	n := len(t.undo)
	return func() {
		for _, undo := range slices.Backward(t.undo[n:]) {
			undo()
		}
		t.undo = t.undo[:n]
	}
}

// add supposes a node, with its devices and the Pods that DaemonSets would give it.
func (t *trial) add(node *corev1.Node) {
	t.cluster.SetNode(node.Name, node)
	before := len(t.supposed)
	devices, _ := simulator.SlicesOf(node) // the pool has been checked
	for _, slice := range devices {
		t.supposed = append(t.supposed, slice, simulator.ClassOf(slice.Spec.Driver))
	}
	t.claims.SlicesChanged()
	t.undo = append(t.undo, func() {
		t.cluster.SetNode(node.Name, nil)
		t.supposed = t.supposed[:before]
		t.claims.SlicesChanged()
	})
	for _, set := range client.List[*appsv1.DaemonSet](t, object.Query{}) {
		if pod := daemonset.PodOn(set, node); pod != nil {
			pod.UID = set.UID + types.UID(node.Name)
			t.schedule(pod)
		}
	}
}

// remove supposes that a node is gone with its Pods.
func (t *trial) remove(node *corev1.Node, pods []*corev1.Pod) {
	t.cluster.SetNode(node.Name, nil)
	for _, pod := range pods {
		t.cluster.Remove(pod.UID)
	}
	t.undo = append(t.undo, func() {
		t.cluster.SetNode(node.Name, node)
		for _, pod := range pods {
			t.cluster.Place(pod, node.Name)
		}
	})
}

// schedule asks the scheduler about a Pod as if it were new, and supposes the answer. No Pod is preempted.
func (t *trial) schedule(pod *corev1.Pod) placement.Decision {
	pod = object.Shallow(pod)
	pod.Spec.NodeName, pod.Spec.PreemptionPolicy = "", new(corev1.PreemptNever)
	var d placement.Decision
	if demand := t.claims.Demand(pod, t.now); demand == nil {
		d = t.cluster.Decide(pod, nil)
	} else if d = t.cluster.Decide(pod, demand); d.Node != "" {
		if reservation := demand.Reserve(d.Node); reservation != nil {
			t.undo = append(t.undo, func() { reservation.Release() })
		}
	}
	if d.Node != "" {
		t.cluster.Place(pod, d.Node)
		t.undo = append(t.undo, func() { t.cluster.Remove(pod.UID) })
	}
	return d
}

// rejection says why a Pod does not go to a node.
func (t *trial) rejection(pod *corev1.Pod, node string) string {
	var demand placement.Demand
	if claimed := t.claims.Demand(pod, t.now); claimed != nil {
		if demand = claimed; claimed.Obstacle() != "" {
			return claimed.Obstacle()
		}
	}
	for _, assessment := range t.cluster.Explain(pod, demand) {
		if assessment.Node == node && len(assessment.Rejections) > 0 {
			return assessment.Rejections[0].Reason
		}
	}
	return "it would not go to a new node"
}
