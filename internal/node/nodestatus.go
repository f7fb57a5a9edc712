package node

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/version"
)

// ownConditions gives each of the node's conditions when all is well, and when it is not.
var ownConditions = []struct {
	name                corev1.NodeConditionType
	well, ill           verdict
	wellEvent, illEvent string
}{
	{
		corev1.NodeMemoryPressure, verdict{true, "KubeletHasSufficientMemory", "kubelet has sufficient memory available"},
		verdict{false, "KubeletHasInsufficientMemory", "kubelet has insufficient memory available"}, "NodeHasSufficientMemory", "NodeHasInsufficientMemory",
	},
	{
		corev1.NodeDiskPressure, verdict{true, "KubeletHasNoDiskPressure", "kubelet has no disk pressure"},
		verdict{false, "KubeletHasDiskPressure", "kubelet has disk pressure"}, "NodeHasNoDiskPressure", "NodeHasDiskPressure",
	},
	{
		corev1.NodePIDPressure, verdict{true, "KubeletHasSufficientPID", "kubelet has sufficient PID available"},
		verdict{false, "KubeletHasInsufficientPID", "kubelet has insufficient PID available"}, "NodeHasSufficientPID", "NodeHasInsufficientPID",
	},
	{
		corev1.NodeReady, verdict{false, "KubeletReady", "kubelet is posting ready status"},
		verdict{true, "KubeletNotReady", "node is shutting down"}, "NodeReady", "NodeNotReady",
	},
}

// declaredFeatures lets upstream's scheduler place the Pods that need them.
var declaredFeatures = []string{
	"InPlacePodLevelResourcesVerticalScaling", "InPlacePodVerticalScalingInitContainers", "RestartAllContainersOnContainerExits",
}

// nodeStatus keeps what others have put in the status, such as extended resources.
func (a *agent) nodeStatus(status corev1.NodeStatus) corev1.NodeStatus {
	capacity := corev1.ResourceList{}
	maps.Copy(capacity, status.Capacity)
	maps.Copy(capacity, a.Capacity)
	status.Capacity, status.Allocatable = capacity, a.Settings.Allocatable(capacity)
	if a.addResources(&status); a.adopted {
		status.VolumesInUse = a.volumesInUse()
	}
	status.Addresses = nil
	for _, address := range a.Addresses {
		status.Addresses = append(status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: address.String()})
	}
	status.Addresses = append(status.Addresses, corev1.NodeAddress{Type: corev1.NodeHostName, Address: a.Name})
	status.NodeInfo, status.DaemonEndpoints.KubeletEndpoint.Port = a.Info, a.Port
	status.NodeInfo.KubeletVersion, status.NodeInfo.ContainerRuntimeVersion = version.Kubernetes, a.Runtime.Version()
	features := a.Runtime.Features()
	status.RuntimeHandlers, status.DeclaredFeatures = features.Handlers, declaredFeatures
	if status.Features = (&corev1.NodeFeatures{SupplementalGroupsPolicy: &features.StrictGroups}); a.Script == nil {
		status.Images = a.self.images
	}

	status.Conditions = slices.Clone(status.Conditions)
	for _, own := range ownConditions {
		v, now := own.well, stamp(a.env.Now())
		if slices.Contains(a.pressure.conditions, own.name) || own.name == corev1.NodeReady && a.shutdown.underWay {
			v = own.ill
		} else if own.name == corev1.NodeReady && a.self.networkFault != nil {
			v = own.ill
			v.message = NetworkNotReady + a.self.networkFault.Error()
		}
		condition := corev1.NodeCondition{
			Type: own.name, Status: v.status(), Reason: v.reason, Message: v.message, LastHeartbeatTime: now, LastTransitionTime: now,
		}
		if before := conditionOf(&status, own.name); before == nil {
			status.Conditions = append(status.Conditions, condition)
		} else if before.Status != condition.Status || before.Status == corev1.ConditionFalse && own.name == corev1.NodeReady && before.Message != v.message {
			*before = condition
		}
	}
	return status
}

func conditionOf(status *corev1.NodeStatus, name corev1.NodeConditionType) *corev1.NodeCondition {
	if i := slices.IndexFunc(status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == name }); i >= 0 {
		return &status.Conditions[i]
	}
	return nil
}
