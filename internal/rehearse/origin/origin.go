// Package origin gets what a rehearsal starts from: manifests, and copies of clusters. A copy
// holds no value of a Secret, and nothing that would make a call out of the process.
package origin

import (
	"cmp"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	storagev1 "k8s.io/api/storage/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/node/disks"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/rehearse/standin"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/internal/store"
)

// Manager owns the fields that a rehearsal applies.
const Manager = "kubectl"

// Copy is the state of a cluster, made fit for simulated nodes. Many runs can share one.
type Copy struct {
	// Taken is the time at which a run begins.
	Taken time.Time
	// ServiceRanges is empty if the cluster does not say.
	ServiceRanges []netip.Prefix
	// KnowsSecrets is false if not even their names could be read.
	KnowsSecrets bool
	// HasLocalStorage is true of a Proa with its built-in storage.
	HasLocalStorage bool
	// LeftOut says what the cluster has and the copy lacks.
	LeftOut []string

	entries []store.Entry
	uids    sets.Set[types.UID]
}

// Has reports whether an object is one of the copy's.
func (c *Copy) Has(uid types.UID) bool { return c.uids.Has(uid) }

// Backend returns a new one in memory that holds the copy.
func (c *Copy) Backend() store.Backend { return store.Journaled(journal(c.entries)) }

type journal []store.Entry

func (j journal) Load(each func(store.Entry) error) (int64, error) {
	for i, entry := range j {
		entry.Revision = int64(i) + 2 // 1 is that of an empty store
		if err := each(entry); err != nil {
			return 0, err
		}
	}
	return int64(len(j)) + 1, nil
}

func (journal) Append([]store.Entry) error { return nil }

func (journal) Close() error { return nil }

// bears reports whether the objects of a built-in kind can change what becomes of Pods.
func bears(kind *kinds.Kind) bool {
	switch kind {
	case kinds.Event, kinds.Lease, kinds.ComponentStatus, kinds.IPAddress, kinds.CertificateSigningRequest, kinds.FlowSchema,
		kinds.PriorityLevelConfiguration, kinds.Role, kinds.RoleBinding, kinds.ClusterRole, kinds.ClusterRoleBinding:
		return false
	}
	return kind.Stored == nil && !kind.Transient && !kind.Internal
}

// build takes over the objects. whole says of which kinds they are all that there are.
func (c *Copy) build(objects []object.Object, whole sets.Set[schema.GroupKind]) error {
	layout := api.NewLayout()
	c.uids = sets.New[types.UID]()
	builtin := sets.New[schema.GroupKind]()
	for _, kind := range kinds.Builtin {
		builtin.Insert(kind.GroupVersionKind().GroupKind())
	}
	for _, obj := range objects {
		if why, skip := callsOut(obj); skip {
			if why != "" {
				c.LeftOut = append(c.LeftOut, why)
			}
			continue
		}
		// The garbage collector would take an owner that was not copied for one that is gone.
		obj.SetOwnerReferences(slices.DeleteFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
			return builtin.Has(kindOf(ref)) && !whole.Has(kindOf(ref))
		}))
		if _, isNode := obj.(*corev1.Node); isNode || metav1.GetControllerOfNoCopy(obj) != nil {
			obj.SetManagedFields(nil) // nobody applies these, and they are most of a cluster
		}
		// As at kubectl's first apply on the server, so that a field which a manifest drops goes.
		_ = csaupgrade.UpgradeManagedFields(obj, sets.New("kubectl-client-side-apply", "helm", "argocd-controller"), Manager) // if not, it stays
		if obj = c.adapt(obj); obj == nil {
			continue
		}
		entry, err := layout.Entry(obj)
		if err != nil {
			return fmt.Errorf("copying %s %s: %w", obj.GetObjectKind().GroupVersionKind().Kind, object.KeyOf(obj), err)
		}
		c.entries = append(c.entries, entry)
		c.uids.Insert(obj.GetUID())
	}
	slices.SortFunc(c.entries, func(a, b store.Entry) int { return cmp.Compare(a.Key, b.Key) })
	return nil
}

func kindOf(ref metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind()
}

// adapt returns nil for an object that a cluster makes for itself.
func (c *Copy) adapt(obj object.Object) object.Object {
	switch obj := obj.(type) {
	case *corev1.Node:
		simulate(obj)
		c.keepPressure(obj)
	case *corev1.Pod:
		// No file backs a static Pod here, and nobody would remove another's finalizer.
		delete(obj.Annotations, corev1.MirrorPodAnnotationKey)
		obj.Finalizers = slices.DeleteFunc(obj.Finalizers, func(name string) bool {
			return name != batchv1.JobTrackingFinalizer && name != metav1.FinalizerDeleteDependents && name != metav1.FinalizerOrphanDependents
		})
	case *storagev1.CSIDriver:
		c.HasLocalStorage = c.HasLocalStorage || obj.Name == disks.Driver
	case *corev1.Secret:
		return standin.Blank(obj.ObjectMeta)
	case *apiextensionsv1.CustomResourceDefinition:
		obj.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.NoneConverter}
	case *networkingv1.ServiceCIDR:
		for _, text := range obj.Spec.CIDRs {
			if prefix, err := netip.ParsePrefix(text); err == nil && obj.Name == "kubernetes" {
				c.ServiceRanges = append(c.ServiceRanges, prefix)
			}
		}
		return nil
	}
	return obj
}

// simulate gives a Node to the simulator, which offers Pods all of its capacity.
func simulate(node *corev1.Node) {
	metav1.SetMetaDataLabel(&node.ObjectMeta, simulator.Label, "true")
	if !podstate.NodeReady(node) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, simulator.FailedAnnotation, "true")
	}
	if node.Spec.PodCIDR, node.Spec.PodCIDRs = "", nil; len(node.Status.Allocatable) > 0 {
		node.Status.Capacity = node.Status.Allocatable
	}
	node.Status.Images = nil
}

// keepPressure closes a node that was short of something. Its simulated agent would find nothing amiss, and open it.
func (c *Copy) keepPressure(node *corev1.Node) {
	for _, taint := range node.Spec.Taints {
		if slices.Contains([]string{corev1.TaintNodeMemoryPressure, corev1.TaintNodeDiskPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeNetworkUnavailable}, taint.Key) {
			taint.Key = "sim.proa/" + path.Base(taint.Key)
			node.Spec.Taints = append(slices.Clip(node.Spec.Taints), taint)
			c.LeftOut = append(c.LeftOut, fmt.Sprintf("node/%s does not recover: it keeps the taint %s.", node.Name, taint.Key))
		}
	}
}

// essential reports whether a copy without a kind would mislead more than it tells.
func essential(kind *kinds.Kind) bool {
	return kind == kinds.Node || kind == kinds.Pod || kind == kinds.Namespace || kind.Group == appsv1.GroupName || kind.Group == batchv1.GroupName ||
		kind == kinds.PodDisruptionBudget || kind == kinds.ConfigMap
}
