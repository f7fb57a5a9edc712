package kinds

import (
	"fmt"
	"reflect"
	"slices"

	"github.com/proa-project/proa/internal/object"
)

// Builtin lists the kinds that every cluster has. Discovery shows the groups in this order,
// and prefers the first version of each.
var Builtin = slices.Concat([]*Kind{
	ConfigMap, Endpoints, Event, LimitRange, Namespace, Node, PersistentVolumeClaim, PersistentVolume, Pod, PodTemplate,
	RangeAllocation, ReplicationController, ResourceQuota, Secret, ServiceAccount, Service,
	ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet,
	eventsV1,
	HorizontalPodAutoscaler, horizontalPodAutoscalerV1,
	CronJob, Job,
	CertificateSigningRequest,
	IngressClass, Ingress, IPAddress, NetworkPolicy, ServiceCIDR,
	PodDisruptionBudget,
	ClusterRoleBinding, ClusterRole, RoleBinding, Role,
	CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment, VolumeAttributesClass,
	CustomResourceDefinition,
	PriorityClass,
	Lease,
	RuntimeClass,
	EndpointSlice,
	DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice,
	FlowSchema, PriorityLevelConfiguration,
}, admissionKinds, serverKinds)

var byType = func() map[reflect.Type]*Kind {
	index := map[reflect.Type]*Kind{}
	for _, kind := range Builtin {
		index[reflect.TypeOf(kind.New())] = kind
	}
	return index
}()

// Of returns the built-in kind of obj, which may be a nil pointer of the right type.
// Asking about any other type is a bug, and panics.
func Of(obj object.Object) *Kind {
	kind := byType[reflect.TypeOf(obj)]
	if kind == nil {
		panic(fmt.Sprintf("%T is not a built-in kind", obj))
	}
	return kind
}

// ResourceOf returns the resource that obj belongs to, built in or custom.
func ResourceOf(obj object.Object) object.Resource {
	if custom, is := obj.(*object.Custom); is {
		return custom.Resource
	}
	return Of(obj).Resource()
}
