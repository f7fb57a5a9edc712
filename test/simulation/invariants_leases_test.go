package simulation

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// leased lets a component's commit land only while its server holds the Lease that it works under.
func leased(v verdict, c change) {
	if old, lease := sides[*coordinationv1.Lease](c); old != nil && old.Namespace == metav1.NamespaceSystem && holderOf(lease) != holderOf(old) && holderOf(lease) != "" {
		v.saw("Lease moved")
	}
	if leases := leasesFor(c); len(v.servers) > 1 && len(leases) > 0 && c.author == (author{}) {
		v.require(slices.ContainsFunc(leases, func(name string) bool {
			return holderOf(get[*coordinationv1.Lease](v.run, metav1.NamespaceSystem, name)) == c.server.name
		}), "%s wrote %s without holding any of %v", c.server.name, c.path, leases)
	}
}

// holderOf returns the name of a server.
func holderOf(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	name, _, _ := strings.Cut(ptr.Deref(lease.Spec.HolderIdentity, ""), "_")
	return name
}

// leasesFor returns those under which a component can have made a commit. It goes by what the commit
// does, since its guards are what is in question.
func leasesFor(c change) []string {
	const controllers, scheduler, rest = "kube-controller-manager", "kube-scheduler", "proa-server"
	switch obj := c.latest().(type) {
	case *corev1.ResourceQuota, *networkingv1.IPAddress, *corev1.RangeAllocation:
		return nil // the API keeps these books for a write, which is what needs the Lease
	case *coordinationv1.Lease:
		if obj.Namespace == metav1.NamespaceSystem {
			return nil
		}
	case *appsv1.Deployment, *appsv1.ReplicaSet, *appsv1.StatefulSet, *appsv1.DaemonSet, *batchv1.Job, *batchv1.CronJob,
		*discoveryv1.EndpointSlice, *policyv1.PodDisruptionBudget, *corev1.Namespace:
		return []string{controllers}
	case *corev1.Pod:
		old, _ := sides[*corev1.Pod](c)
		switch {
		case old == nil:
			return []string{controllers}
		case placed(c) != nil:
			return []string{scheduler}
		case old.Status.PodIP != obj.Status.PodIP:
			return []string{rest}
		}
	}
	return []string{controllers, scheduler, rest}
}
