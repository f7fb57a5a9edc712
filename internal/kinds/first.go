package kinds

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"
	"github.com/proa-project/proa/internal/object"
)

func basic[S any, T pointerTo[S]](i Info, r Rules[T]) *Kind {
	r.ValidateCreate = func(o T) field.ErrorList {
		return apivalidation.ValidateObjectMetaAccessor(o, i.Namespaced, func(string, bool) []string { return nil }, field.NewPath("metadata"))
	}
	r.ValidateUpdate = func(o, _ T) field.ErrorList { return r.ValidateCreate(o) }
	for n, s := range r.Subresources {
		s.Validate = r.ValidateUpdate
		r.Subresources[n] = s
	}
	r.Columns = []metav1.TableColumnDefinition{{Name: "Name", Type: "string", Format: "name"}}
	r.Row = func(o T, _ time.Time) metav1.TableRow { return metav1.TableRow{Cells: []any{o.GetName()}} }
	return define(i, r)
}

func st[T object.Object](p func(o, old T)) map[string]Subresource[T] {
	return map[string]Subresource[T]{"status": {Prepare: p, Ignores: []string{"spec"}}}
}

// The built-in kinds, with metadata checks only.
var (
	Namespace = basic(Info{Version: "v1", Kind: "Namespace", Plural: "namespaces", ShortNames: []string{"ns"}, ReturnsDeleted: true, NoDeleteCollection: true}, Rules[*corev1.Namespace]{
		PrepareCreate: func(o *corev1.Namespace, _ time.Time) {
			o.Status = corev1.NamespaceStatus{Phase: "Active"}
			o.Spec.Finalizers = []corev1.FinalizerName{"kubernetes"}
			metav1.SetMetaDataLabel(&o.ObjectMeta, corev1.LabelMetadataName, o.Name)
		},
		PrepareUpdate: func(o, old *corev1.Namespace) { o.Spec, o.Status = old.Spec, old.Status },
		Subresources: map[string]Subresource[*corev1.Namespace]{"status": {Prepare: func(o, old *corev1.Namespace) { o.Spec = old.Spec }, Ignores: []string{"spec"}},
			"finalize": {Prepare: func(o, old *corev1.Namespace) { o.Status = old.Status }, Ignores: []string{"status"}}}})
	Node = basic(Info{Version: "v1", Kind: "Node", Plural: "nodes", StorageName: "minions", ShortNames: []string{"no"}}, Rules[*corev1.Node]{
		PrepareUpdate: func(o, old *corev1.Node) { o.Status = old.Status }, Subresources: st(func(o, old *corev1.Node) { o.Spec = old.Spec })})
	Lease = basic(Info{Group: "coordination.k8s.io", Version: "v1", Kind: "Lease", Plural: "leases", Namespaced: true, CreateOnUpdate: true, NeedsResourceVersion: true}, Rules[*coordinationv1.Lease]{})
	Pod   = basic(Info{Version: "v1", Kind: "Pod", Plural: "pods", Namespaced: true, ShortNames: []string{"po"}, ReturnsDeleted: true}, Rules[*corev1.Pod]{
		Default: func(o *corev1.Pod) { podspec.DefaultPod(&o.Spec) },
		PrepareCreate: func(o *corev1.Pod, _ time.Time) {
			o.Generation, o.Status = 1, corev1.PodStatus{Phase: "Pending", QOSClass: podspec.QOSClass(&o.Spec)}
		},
		PrepareUpdate: func(o, old *corev1.Pod) { o.Status = old.Status }, Subresources: st(func(o, old *corev1.Pod) { o.Spec = old.Spec }),
		Fields: map[string]func(*corev1.Pod) string{"spec.nodeName": func(o *corev1.Pod) string { return o.Spec.NodeName }},
		GracePeriod: func(o *corev1.Pod, r *int64) int64 {
			if o.Spec.NodeName == "" || o.Status.Phase == "Failed" || o.Status.Phase == "Succeeded" {
				return 0
			}
			fill.Zero(&r, o.Spec.TerminationGracePeriodSeconds)
			return *r
		}})
	Event          = basic(Info{Version: "v1", Kind: "Event", Plural: "events", Namespaced: true, KeepEncoded: true, CreateOnUpdate: true}, Rules[*corev1.Event]{})
	ConfigMap      = basic(Info{Version: "v1", Kind: "ConfigMap", Plural: "configmaps", Namespaced: true, ShortNames: []string{"cm"}}, Rules[*corev1.ConfigMap]{})
	Secret         = basic(Info{Version: "v1", Kind: "Secret", Plural: "secrets", Namespaced: true}, Rules[*corev1.Secret]{})
	ServiceAccount = basic(Info{Version: "v1", Kind: "ServiceAccount", Plural: "serviceaccounts", Namespaced: true, ReturnsDeleted: true}, Rules[*corev1.ServiceAccount]{})
	Service        = basic(Info{Version: "v1", Kind: "Service", Plural: "services", StorageName: "services/specs", Namespaced: true, CreateOnUpdate: true, ReturnsDeleted: true}, Rules[*corev1.Service]{
		Default: func(o *corev1.Service) {
			fill.Zero(&o.Spec.Type, "ClusterIP")
			for i := range o.Spec.Ports {
				fill.Zero(&o.Spec.Ports[i].Protocol, "TCP")
				fill.Zero(&o.Spec.Ports[i].TargetPort, intstr.FromInt32(o.Spec.Ports[i].Port))
			}
		},
		PrepareUpdate: func(o, old *corev1.Service) { o.Status = old.Status }, Subresources: st(func(o, old *corev1.Service) { o.Spec = old.Spec })})
	EndpointSlice = basic(Info{Group: "discovery.k8s.io", Version: "v1", Kind: "EndpointSlice", Plural: "endpointslices", Namespaced: true}, Rules[*discoveryv1.EndpointSlice]{})
	ReplicaSet    = basic(Info{Group: "apps", Version: "v1", Kind: "ReplicaSet", Plural: "replicasets", Namespaced: true}, Rules[*appsv1.ReplicaSet]{
		Default:       func(o *appsv1.ReplicaSet) { fill.Nil(&o.Spec.Replicas, 1); podspec.Default(&o.Spec.Template.Spec) },
		PrepareCreate: func(o *appsv1.ReplicaSet, _ time.Time) { o.Generation, o.Status = 1, appsv1.ReplicaSetStatus{} },
		PrepareUpdate: func(o, old *appsv1.ReplicaSet) {
			if o.Status = old.Status; !equality.Semantic.DeepEqual(o.Spec, old.Spec) {
				o.Generation++
			}
		}, Subresources: st(func(o, old *appsv1.ReplicaSet) { o.Spec = old.Spec })})
	Deployment = basic(Info{Group: "apps", Version: "v1", Kind: "Deployment", Plural: "deployments", Namespaced: true, ShortNames: []string{"deploy"}}, Rules[*appsv1.Deployment]{
		Default: func(o *appsv1.Deployment) {
			s := &o.Spec
			fill.Nil(&s.Replicas, 1)
			fill.Nil(&s.RevisionHistoryLimit, 10)
			fill.Nil(&s.ProgressDeadlineSeconds, 600)
			if fill.Zero(&s.Strategy.Type, "RollingUpdate"); s.Strategy.Type == "RollingUpdate" {
				fill.Nil(&s.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
				fill.Nil(&s.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
				fill.Nil(&s.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
			}
			podspec.Default(&s.Template.Spec)
		},
		Scale: func(o *appsv1.Deployment) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
			return autoscalingv1.ScaleSpec{Replicas: *o.Spec.Replicas}, autoscalingv1.ScaleStatus{Replicas: o.Status.Replicas}
		},
		SetReplicas:   func(o *appsv1.Deployment, n int32) { o.Spec.Replicas = &n },
		PrepareCreate: func(o *appsv1.Deployment, _ time.Time) { o.Generation, o.Status = 1, appsv1.DeploymentStatus{} },
		PrepareUpdate: func(o, old *appsv1.Deployment) {
			if o.Status = old.Status; !equality.Semantic.DeepEqual(o.Spec, old.Spec) {
				o.Generation++
			}
		}, Subresources: st(func(o, old *appsv1.Deployment) { o.Spec = old.Spec })})
	IPAddress       = basic(Info{Group: "networking.k8s.io", Version: "v1", Kind: "IPAddress", Plural: "ipaddresses"}, Rules[*networkingv1.IPAddress]{})
	RangeAllocation = basic(Info{Version: "v1", Kind: "RangeAllocation", Plural: "rangeallocations", StorageName: "ranges", Internal: true}, Rules[*corev1.RangeAllocation]{})
)
