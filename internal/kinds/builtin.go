package kinds

import (
	"fmt"
	"reflect"

	"github.com/proa-project/proa/internal/object"
)

// Builtin lists the kinds that every cluster has. Discovery shows the groups in this order.
var Builtin = []*Kind{
	Binding, ComponentStatus, ConfigMap, Endpoints, Event, LimitRange, Namespace, Node, PersistentVolumeClaim, PersistentVolume, Pod, PodTemplate,
	RangeAllocation, ReplicationController, ResourceQuota, Secret, ServiceAccount, Service,
	APIService,
	ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet,
	eventsV1,
	SelfSubjectReview, TokenReview,
	LocalSubjectAccessReview, SelfSubjectAccessReview, SelfSubjectRulesReview, SubjectAccessReview,
	HorizontalPodAutoscaler, horizontalPodAutoscalerV1,
	CronJob, Job,
	CertificateSigningRequest,
	IngressClass, Ingress, IPAddress, NetworkPolicy, ServiceCIDR,
	PodDisruptionBudget,
	ClusterRoleBinding, ClusterRole, RoleBinding, Role,
	CSIDriver, CSINode, CSIStorageCapacity, StorageClass, VolumeAttachment, VolumeAttributesClass,
	MutatingAdmissionPolicy, MutatingAdmissionPolicyBinding, MutatingWebhookConfiguration,
	ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding, ValidatingWebhookConfiguration,
	CustomResourceDefinition,
	PriorityClass,
	Lease,
	RuntimeClass,
	EndpointSlice,
	DeviceClass, ResourceClaim, ResourceClaimTemplate, ResourceSlice,
	FlowSchema, PriorityLevelConfiguration,
}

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
