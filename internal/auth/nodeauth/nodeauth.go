// Package nodeauth lets a node's agent read what its own Pods need, and no more. It looks at
// the Pods of that one node, so a decision does not grow with the cluster.
package nodeauth

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/rbac"
	"github.com/proa-project/proa/internal/object"
)

var (
	reads   = []string{"get", "list", "watch"}
	changes = []string{"update", "patch"}
	keeps   = []string{"get", "create", "update", "patch", "delete"}
)

func rule(group string, verbs []string, resources ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Verbs: verbs, Resources: resources}
}

// Rules are what any node may do. NodeRestriction narrows the writes to its own objects.
var Rules = []rbacv1.PolicyRule{
	rule("", []string{"create"}, "nodes", "pods", "pods/eviction", "events"),
	rule("", changes, "nodes", "nodes/status", "pods/status", "events"),
	rule("", []string{"delete"}, "pods"),
	rule("", reads, "services"),
	rule("", []string{"get"}, "endpoints"),
	rule("authentication.k8s.io", []string{"create"}, "tokenreviews"),
	rule("authorization.k8s.io", []string{"create"}, "subjectaccessreviews", "localsubjectaccessreviews"),
	rule("certificates.k8s.io", append([]string{"create"}, reads...), "certificatesigningrequests"),
	rule("node.k8s.io", reads, "runtimeclasses"),
	rule("resource.k8s.io", []string{"create"}, "resourceslices"),
	rule("storage.k8s.io", reads, "csidrivers"),
}

// question is an action of a node.
type question struct {
	auth.Action
	node    string
	cluster object.Reader
}

// right is what a node may do to those objects of one resource that concern it.
type right struct {
	verbs    []string
	concerns func(question) bool
	// refusal, if set, replaces the usual reason. It may hold the node's name.
	refusal string
}

type endpoint struct{ group, resource string }

var rights = map[endpoint]right{
	{"", "secrets"}:                         {verbs: reads, concerns: question.needsSecret},
	{"", "configmaps"}:                      {verbs: reads, concerns: question.referredTo},
	{"", "serviceaccounts"}:                 {verbs: []string{"get"}, concerns: question.referredTo},
	{"", "serviceaccounts/token"}:           {verbs: []string{"create"}, concerns: question.referredTo},
	{"", "persistentvolumeclaims"}:          {verbs: reads, concerns: question.referredTo},
	{"", "persistentvolumeclaims/status"}:   {verbs: changes, concerns: question.referredTo},
	{"", "persistentvolumes"}:               {verbs: reads, concerns: question.needsVolume},
	{"resource.k8s.io", "resourceclaims"}:   {verbs: reads, concerns: question.referredTo},
	{"storage.k8s.io", "volumeattachments"}: {verbs: reads, concerns: question.isOnNode},
	{"", "pods"}:                            {reads, question.isOnNode, "node '%s' can only read the Pods that are bound to it, by name or with a spec.nodeName field selector"},
	{"", "nodes"}:                           {reads, question.isNamedForNode, "node '%s' cannot read all nodes, only its own Node object"},
	{"storage.k8s.io", "csinodes"}:          {append([]string{"list", "watch"}, keeps...), question.isNamedForNode, "node '%s' can only access the CSINode with its own name"},
	{"resource.k8s.io", "resourceslices"}:   {append([]string{"update", "patch", "delete", "deletecollection"}, reads...), question.isOnNode, ""},
	{"coordination.k8s.io", "leases"}:       {append([]string{"list", "watch"}, keeps...), question.isOwnLease, "node '%s' can only access the lease with its own name in \"kube-node-lease\""},
}

// Authorizer has no opinion on anyone but nodes.
type Authorizer struct{ Cluster object.Reader }

// Authorize implements auth.Authorizer.
func (z Authorizer) Authorize(_ context.Context, a auth.Action) auth.Decision {
	node, is := a.User.AsNode()
	if !is || node == "" {
		return auth.Decision{}
	}
	if rbac.Allows(Rules, a) {
		return auth.Decision{Allowed: true}
	}
	switch right := rights[endpoint{a.Resource.Group, a.ResourcePath()}]; {
	case !slices.Contains(right.verbs, a.Verb):
		return auth.Decision{}
	case right.concerns(question{a, node, z.Cluster}):
		return auth.Decision{Allowed: true}
	case right.refusal != "":
		return auth.Decision{Reason: fmt.Sprintf(right.refusal, node)}
	case a.Key.Name == "":
		return auth.Decision{Reason: "No Object name found"}
	}
	return auth.Decision{Reason: fmt.Sprintf("no relationship found between node '%s' and this object", node)}
}

// anyReference searches what the node's Pods refer to, in one namespace or in all.
func (q question) anyReference(namespace string, matches func(namespace string, r Reference) bool) bool {
	pods := q.cluster.List(corev1.Resource("pods"), object.Query{Namespace: namespace, Index: object.ByNode, Value: q.node})
	return slices.ContainsFunc(pods, func(obj object.Object) bool {
		pod := obj.(*corev1.Pod)
		// A node makes its mirror Pods itself, so they must earn it nothing.
		_, mirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
		return !mirror && slices.ContainsFunc(References(pod), func(r Reference) bool { return matches(pod.Namespace, r) })
	})
}

func (q question) referredTo() bool {
	return q.Key.Namespace != "" && q.anyReference(q.Key.Namespace, func(_ string, r Reference) bool {
		return r == Reference{q.Resource.Resource, q.Key.Name}
	})
}

// volumeOf returns the volume that is bound to a claim. It believes the volume, since whoever
// writes a claim can name any.
func (q question) volumeOf(claimKey object.Key) *corev1.PersistentVolume {
	claim, _ := q.cluster.Get(corev1.Resource(Claims), claimKey).(*corev1.PersistentVolumeClaim)
	if claim == nil {
		return nil
	}
	volume, _ := q.cluster.Get(corev1.Resource("persistentvolumes"), object.Key{Name: claim.Spec.VolumeName}).(*corev1.PersistentVolume)
	if volume == nil || volume.Spec.ClaimRef == nil || volume.Spec.ClaimRef.Namespace != claim.Namespace || volume.Spec.ClaimRef.Name != claim.Name {
		return nil
	}
	return volume
}

func (q question) anyVolume(matches func(*corev1.PersistentVolume) bool) bool {
	return q.anyReference("", func(namespace string, r Reference) bool {
		if r.Resource != Claims {
			return false
		}
		volume := q.volumeOf(object.Key{Namespace: namespace, Name: r.Name})
		return volume != nil && matches(volume)
	})
}

func (q question) needsVolume() bool {
	return q.anyVolume(func(volume *corev1.PersistentVolume) bool { return volume.Name == q.Key.Name })
}

func (q question) needsSecret() bool {
	return q.referredTo() || q.Key.Namespace != "" && q.Key.Name != "" && q.anyVolume(func(volume *corev1.PersistentVolume) bool {
		return slices.Contains(slices.Collect(secretsOf(volume)), q.Key)
	})
}

// isOnNode reports whether the object that is named, or all that are selected, belong to the node.
func (q question) isOnNode() bool {
	if q.Verb == "list" || q.Verb == "watch" || q.Verb == "deletecollection" {
		selector, err := fields.ParseSelector(q.FieldSelector)
		if err != nil {
			return false
		}
		if node, exact := selector.RequiresExactMatch("spec.nodeName"); exact {
			return node == q.node
		}
	}
	switch obj := q.cluster.Get(q.Resource, q.Key).(type) {
	case *corev1.Pod:
		return obj.Spec.NodeName == q.node
	case *storagev1.VolumeAttachment:
		return obj.Spec.NodeName == q.node
	case *resourcev1.ResourceSlice:
		return obj.Spec.NodeName != nil && *obj.Spec.NodeName == q.node
	}
	return false
}

// isNamedForNode leaves a create, which has no name yet, to NodeRestriction.
func (q question) isNamedForNode() bool { return q.Key.Name == q.node || q.Verb == "create" }

func (q question) isOwnLease() bool {
	return q.Key.Namespace == corev1.NamespaceNodeLease && q.isNamedForNode()
}
