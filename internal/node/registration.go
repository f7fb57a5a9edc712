package node

import (
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/version"
)

// Upstream's heartbeat.
const (
	leaseInterval  = 10 * time.Second
	leaseSeconds   = 40
	statusInterval = 5 * time.Minute
)

var healthy = []corev1.NodeCondition{
	{Type: corev1.NodeMemoryPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientMemory", Message: "kubelet has sufficient memory available"},
	{Type: corev1.NodeDiskPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasNoDiskPressure", Message: "kubelet has no disk pressure"},
	{Type: corev1.NodePIDPressure, Status: corev1.ConditionFalse, Reason: "KubeletHasSufficientPID", Message: "kubelet has sufficient PID available"},
	{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", Message: "kubelet is posting ready status"},
}

// registration keeps a node's own Node and Lease.
type registration struct {
	*agent
	// registered keeps a Node that someone deleted from coming back before the next start.
	registered bool
}

func (a *agent) register() {
	r := &registration{agent: a, registered: a.Registered}
	nodes, leases := newQueue(a.env, r.decideNode), newQueue(a.env, r.decideLease)
	loop.Watch(a.env, client.Scope{Name: a.Name}, func(old, _ *corev1.Node) {
		if nodes.Add(struct{}{}); old == nil {
			r.registered = true
			leases.Add(struct{}{})
		}
	})
	loop.Watch(a.env, client.Scope{Namespace: corev1.NamespaceNodeLease, Name: a.Name}, func(_, _ *coordinationv1.Lease) {
		leases.Add(struct{}{})
	})
	nodes.Add(struct{}{})
}

func (r *registration) decideNode(struct{}) loop.Plan {
	now := r.env.Now()
	node := client.Get[*corev1.Node](r.env, object.Key{Name: r.Name})
	if node == nil {
		if r.registered {
			return loop.Plan{}
		}
		return loop.Do(loop.Write(client.Create(r.newNode(now))))
	}

	status := r.nodeStatus(node.Status, now)
	heard := status.Conditions[slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady })]
	if due := heard.LastHeartbeatTime.Add(statusInterval); now.Before(due) && equality.Semantic.DeepEqual(&status, &node.Status) {
		return loop.Plan{WakeAt: due, Routine: true}
	}
	for i, condition := range status.Conditions {
		if slices.ContainsFunc(healthy, func(c corev1.NodeCondition) bool { return c.Type == condition.Type }) {
			status.Conditions[i].LastHeartbeatTime = stamp(now)
		}
	}
	reported := object.Shallow(node)
	reported.Status = status
	return loop.Do(loop.Write(client.UpdateStatus(reported)))
}

// OwnLabels returns the labels that every node registers with.
func OwnLabels(name string, info corev1.NodeSystemInfo) map[string]string {
	return map[string]string{
		corev1.LabelHostname: name, corev1.LabelOSStable: info.OperatingSystem, corev1.LabelArchStable: info.Architecture,
		"beta.kubernetes.io/os": info.OperatingSystem, "beta.kubernetes.io/arch": info.Architecture,
	}
}

func (r *registration) newNode(now time.Time) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: r.Name, Labels: OwnLabels(r.Name, r.Info)},
		Spec:       corev1.NodeSpec{PodCIDR: r.PodRange.String(), PodCIDRs: []string{r.PodRange.String()}},
		Status:     r.nodeStatus(corev1.NodeStatus{}, now),
	}
}

// nodeStatus keeps what others have put in the status, such as extended resources.
func (r *registration) nodeStatus(status corev1.NodeStatus, now time.Time) corev1.NodeStatus {
	capacity := corev1.ResourceList{}
	maps.Copy(capacity, status.Capacity)
	maps.Copy(capacity, r.Capacity)
	status.Capacity, status.Allocatable = capacity, capacity
	status.Addresses = []corev1.NodeAddress{
		{Type: corev1.NodeInternalIP, Address: r.Address.String()},
		{Type: corev1.NodeHostName, Address: r.Name},
	}
	status.NodeInfo = r.Info
	status.NodeInfo.KubeletVersion, status.NodeInfo.ContainerRuntimeVersion = version.Kubernetes, r.Runtime.Version()

	status.Conditions = slices.Clone(status.Conditions)
	for _, condition := range healthy {
		condition.LastHeartbeatTime, condition.LastTransitionTime = stamp(now), stamp(now)
		switch i := slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == condition.Type }); {
		case i < 0:
			status.Conditions = append(status.Conditions, condition)
		case status.Conditions[i].Status != condition.Status:
			status.Conditions[i] = condition
		}
	}
	return status
}

func (r *registration) decideLease(struct{}) loop.Plan {
	node := client.Get[*corev1.Node](r.env, object.Key{Name: r.Name})
	if node == nil {
		return loop.Plan{}
	}
	now, key := r.env.Now(), object.Key{Namespace: corev1.NamespaceNodeLease, Name: r.Name}
	lease, write := client.Get[*coordinationv1.Lease](r.env, key), client.Update
	if lease == nil {
		lease, write = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}, client.Create
	} else if renewed := lease.Spec.RenewTime; renewed != nil && !now.Before(renewed.Time) && now.Sub(renewed.Time) < leaseInterval {
		return loop.Plan{WakeAt: renewed.Add(leaseInterval), Routine: true}
	}
	lease = object.Shallow(lease)
	lease.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}}
	lease.Spec = coordinationv1.LeaseSpec{
		HolderIdentity: &node.Name, LeaseDurationSeconds: new(int32(leaseSeconds)), RenewTime: new(metav1.NewMicroTime(now)),
	}
	return loop.Do(loop.Write(write(lease)))
}
