package simulation

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/wire"
)

const (
	// patience allows for a few of the longest back-offs, one after another.
	patience = 90 * time.Minute
	// stillness is how long a cluster must leave everything as it is to count as converged.
	stillness = 30 * time.Second
)

// restChecks hold once a cluster has converged. They are given no change.
var restChecks = []check{
	{"rest-nodes", nodesAtRest}, {"rest-pods", podsAtRest}, {"rest-replicas", replicasAtRest}, {"rest-stateful", statefulAtRest},
	{"rest-daemons", daemonsAtRest}, {"rest-jobs", jobsAtRest}, {"rest-services", servicesAtRest}, {"rest-limits", limitsAtRest},
	{"rest-volumes", volumesAtRest}, {"orphans", noOrphans},
}

// converge waits until the cluster is as it should be, and stays so.
func (r *run) converge() {
	for waited := time.Duration(0); r.failure == nil; {
		wait, before := max(stillness, waited/4), r.log.revision()
		r.advance(wait)
		for _, pod := range where(all[*corev1.Pod](r), failsForEver) {
			r.delete(pod, metav1.DeleteOptions{})
		}
		unmet := r.unmet(r.lastChange(before))
		if unmet == nil {
			r.checkMirrors()
			return
		}
		if waited += wait; waited > patience {
			r.fail(unmet.check, "%s", unmet.detail)
		}
	}
}

// failsForEver reports whether a Pod crashes, and has no Job that would give up on it.
func failsForEver(pod *corev1.Pod) bool {
	return active(pod) && len(pod.OwnerReferences) == 0 && pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure && pod.Annotations["sim.proa/exit-code"] == "1"
}

// lastChange returns a key that was written after a revision, other than by a heartbeat or as an event.
func (r *run) lastChange(after int64) string {
	for revision := r.log.revision(); revision > after; revision-- {
		key := r.log.at(revision).Key
		if !slices.ContainsFunc([]string{"leases", "events", "minions"}, func(name string) bool { return strings.HasPrefix(key, "/registry/"+name+"/") }) {
			return key
		}
	}
	return ""
}

func (r *run) unmet(changed string) (first *failure) {
	if changed != "" {
		return &failure{"settles", changed + " still changes"}
	}
	for _, each := range restChecks {
		each.test(verdict{r, each.name, func(why string) { first = cmp.Or(first, &failure{each.name, why}) }}, change{})
	}
	return first
}

// clearOut deletes all that users made for their workloads: by namespace, or one by one.
func (r *run) clearOut() {
	if r.chance(0.5) {
		for _, name := range namespaces {
			r.delete(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.DeleteOptions{})
		}
		return
	}
	for _, obj := range r.everything() {
		if inWorkload(obj) && len(obj.GetOwnerReferences()) == 0 {
			r.delete(obj, metav1.DeleteOptions{PropagationPolicy: new(pick(r, metav1.DeletePropagationBackground, metav1.DeletePropagationForeground))})
		}
	}
}

// clearLateClaims deletes those that a StatefulSet made as it was being deleted. They are kept by design.
func (r *run) clearLateClaims() {
	late := where(all[*corev1.PersistentVolumeClaim](r), func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.DeletionTimestamp == nil && len(claim.OwnerReferences) == 0 && inWorkload(claim)
	})
	for _, claim := range late {
		r.delete(claim, metav1.DeleteOptions{})
	}
	if len(late) > 0 {
		r.converge()
	}
}

// inWorkload leaves out what every namespace has.
func inWorkload(obj object.Object) bool {
	switch obj.(type) {
	case *corev1.ServiceAccount, *corev1.ConfigMap, *corev1.Event:
		return false
	}
	return slices.Contains(namespaces, obj.GetNamespace())
}

// checkEmpty finds nothing left of the workloads.
func (r *run) checkEmpty() {
	r.count("check leftovers")
	for _, obj := range where(r.everything(), inWorkload) {
		r.fail("leftovers", "%s is left", nameOf(obj))
	}
}

// noOrphans has every deletion finish, and nothing outlive what it is for.
func noOrphans(v verdict, _ change) {
	services := all[*corev1.Service](v.run)
	held := func(of func(*corev1.Service) []string, thing string) bool {
		return slices.ContainsFunc(services, func(service *corev1.Service) bool { return slices.Contains(of(service), thing) })
	}
	for _, obj := range v.everything() {
		for _, ref := range obj.GetOwnerReferences() {
			v.require(v.state.byUID[ref.UID] != nil || v.inUse(obj), "%s has outlived its %s", obj, ref.Kind)
		}
		if obj.GetDeletionTimestamp() != nil {
			v.require(v.inUse(obj) || v.awaitsClaim(obj), "%s is still being deleted, with the finalizers %v", obj, obj.GetFinalizers())
		}
		switch obj := obj.(type) {
		case *networkingv1.IPAddress:
			v.require(held(clusterIPs, obj.Name), "%s is no Service's", obj)
		case *corev1.RangeAllocation:
			v.require(held(nodePorts, strings.TrimPrefix(obj.Name, "nodeport-")), "%s is no Service's", obj)
		case *corev1.Endpoints: //nolint:staticcheck // they are still kept
			v.require(get[*corev1.Service](v.run, obj.Namespace, obj.Name) != nil, "%s has outlived its Service", obj)
		case *coordinationv1.Lease:
			v.require(obj.Namespace != corev1.NamespaceNodeLease || get[*corev1.Node](v.run, "", obj.Name) != nil, "%s has outlived its node", obj)
		case *corev1.Pod:
			v.require(obj.Spec.NodeName == "" || get[*corev1.Node](v.run, "", obj.Spec.NodeName) != nil, "%s has outlived its node", obj)
		case *storagev1.VolumeAttachment:
			v.require(slices.ContainsFunc(v.occupants(obj.Spec.NodeName), func(pod *corev1.Pod) bool {
				return v.claimOf(pod) != nil && v.claimOf(pod).Spec.VolumeName == *obj.Spec.Source.PersistentVolumeName
			}), "%s is for no Pod", obj)
		case *resourcev1.ResourceClaim:
			v.require(obj.Status.Allocation == nil || v.inUse(obj), "%s keeps a device for no Pod", obj)
		}
	}
	for _, pod := range v.departed {
		v.require(!v.runs(pod), "%s has gone, but still runs", pod)
	}
}

// inUse reports whether a claim is one that must stay for the sake of a Pod.
func (r *run) inUse(obj object.Object) bool {
	return slices.ContainsFunc(within[*corev1.Pod](r, obj.GetNamespace()), func(pod *corev1.Pod) bool {
		switch claim := obj.(type) {
		case *corev1.PersistentVolumeClaim: // as upstream, even a finished Pod holds it
			return pod.Spec.NodeName != "" && claimName(pod) == claim.Name
		case *resourcev1.ResourceClaim:
			return unfinished(pod) && reservedFor(claim, pod.UID)
		}
		return false
	})
}

// awaitsClaim reports whether a deletion in the foreground has come to a claim that another's Pod uses.
func (r *run) awaitsClaim(owner object.Object) bool {
	return slices.Contains(owner.GetFinalizers(), metav1.FinalizerDeleteDependents) &&
		slices.ContainsFunc(owned[*corev1.PersistentVolumeClaim](r, owner), func(claim *corev1.PersistentVolumeClaim) bool { return r.inUse(claim) })
}

// checkMirrors has every server hold just what the log does, with nothing changed in place.
func (r *run) checkMirrors() {
	for _, s := range r.servers {
		r.count("check mirrors")
		if err := s.cluster.API.Barrier(context.Background()); err != nil {
			r.fail("mirrors", "%s: %v", s.name, err)
		}
		for _, kind := range s.cluster.API.Catalog().Stored {
			if have, want := s.cluster.API.View(kind.Resource()).Len(), r.state.table(kind.Resource()).Len(); have != want {
				r.fail("mirrors", "%s has %d %s, and the log %d", s.name, have, kind.Plural, want)
			}
		}
		for _, entry := range r.log.snapshot() {
			obj := r.state.byPath[entry.Key]
			if !matches(s.cluster.API.View(kinds.ResourceOf(obj)).Get(object.KeyOf(obj)), entry) {
				r.fail("mirrors", "%s has another %s than the log", s.name, nameOf(obj))
			}
		}
	}
}

func matches(record *store.Record, entry store.Entry) bool {
	if record == nil || record.Revision != entry.Revision {
		return false
	}
	obj := object.Shallow(record.Object())
	obj.SetResourceVersion("")
	return bytes.Equal(must(wire.AppendProtobuf(nil, obj)), entry.Value)
}
