// Package resourceclaim makes the ResourceClaims that Pods ask for by template, and frees the
// devices of a claim once no Pod uses it.
package resourceclaim

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/controller/adoption"
	"github.com/proa-project/proa/internal/controller/podstate"
	"github.com/proa-project/proa/internal/controller/workload"
	"github.com/proa-project/proa/internal/dra"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

type controller struct {
	env          *loop.Env
	pods, claims *loop.Queue[object.Key]
}

var podsByTemplate = &object.Index{Values: func(obj object.Object) (names []string) {
	for _, entry := range obj.(*corev1.Pod).Spec.ResourceClaims {
		if name := entry.ResourceClaimTemplateName; name != nil && !slices.Contains(names, *name) {
			names = append(names, *name)
		}
	}
	return names
}}

var claimsByUser = &object.Index{Values: func(obj object.Object) (uids []string) {
	for _, user := range obj.(*resourcev1.ResourceClaim).Status.ReservedFor {
		uids = append(uids, string(user.UID))
	}
	return uids
}}

// Run is the controller as a component.
func Run(env *loop.Env) {
	env.SetEventSource(corev1.EventSource{Component: "resource_claim"})
	c := &controller{env: env}
	c.pods, c.claims = loop.NewQueue(env, c.decidePod), loop.NewQueue(env, c.decideClaim)
	wakePods := func(q object.Query) {
		for _, pod := range client.List[*corev1.Pod](env, q) {
			c.pods.Add(object.KeyOf(pod))
		}
	}
	loop.Watch(env, client.Scope{}, func(_, claim *resourcev1.ResourceClaim) {
		if claim != nil {
			c.claims.Add(object.KeyOf(claim))
			wakePods(dra.Users(claim))
		}
	})
	loop.Watch(env, client.Scope{}, func(_, template *resourcev1.ResourceClaimTemplate) {
		if template != nil {
			wakePods(object.Query{Namespace: template.Namespace, Index: podsByTemplate, Value: template.Name})
		}
	})
	loop.Watch(env, client.Scope{}, func(old, pod *corev1.Pod) {
		if pod != nil && len(pod.Spec.ResourceClaims) > 0 {
			c.pods.Add(object.KeyOf(pod))
		}
		if old == nil || len(old.Spec.ResourceClaims) == 0 || pod != nil && pod.UID == old.UID && !done(pod) {
			return
		}
		for _, q := range []object.Query{client.Owned(old), object.Where(claimsByUser, string(old.UID))} {
			for _, claim := range client.List[*resourcev1.ResourceClaim](env, q) {
				c.claims.Add(object.KeyOf(claim))
			}
		}
	})
}

// done reports whether a Pod can never again run a container.
func done(pod *corev1.Pod) bool {
	return podstate.Finished(pod) || pod.DeletionTimestamp != nil && pod.Spec.NodeName == ""
}

func (c *controller) decidePod(key object.Key) loop.Plan {
	pod := client.Get[*corev1.Pod](c.env, key)
	if pod == nil || !podstate.Active(pod) {
		return loop.Plan{}
	}
	var steps []loop.Step
	noted := object.Shallow(pod)
	for i := range pod.Spec.ResourceClaims {
		entry := &pod.Spec.ResourceClaims[i]
		if _, known := dra.ClaimName(pod, entry); known {
			continue
		}
		// One that was made before a crash is found by its owner.
		owned := client.List[*resourcev1.ResourceClaim](c.env, client.Owned(pod))
		if at := slices.IndexFunc(owned, func(claim *resourcev1.ResourceClaim) bool {
			return claim.Annotations[resourcev1.PodResourceClaimAnnotation] == entry.Name
		}); at >= 0 {
			status := corev1.PodResourceClaimStatus{Name: entry.Name, ResourceClaimName: &owned[at].Name}
			noted.Status.ResourceClaimStatuses = append(slices.Clip(noted.Status.ResourceClaimStatuses), status)
		} else {
			steps = append(steps, c.create(pod, entry))
		}
	}
	if len(noted.Status.ResourceClaimStatuses) > len(pod.Status.ResourceClaimStatuses) {
		steps = append(steps, loop.Write(client.UpdateStatus(noted)))
	}
	if pod.Spec.NodeName == "" {
		return loop.Do(steps...)
	}
	// A Pod that never met the scheduler can still share what that has allocated.
	for _, name := range dra.ClaimNames(pod) {
		claim := client.Get[*resourcev1.ResourceClaim](c.env, object.Key{Namespace: pod.Namespace, Name: name})
		if claim != nil && claim.Status.Allocation != nil && claim.DeletionTimestamp == nil && !dra.ReservedFor(claim, pod) && !dra.Full(claim) {
			steps = append(steps, loop.Write(client.UpdateStatus(dra.Reserve(claim, pod))))
		}
	}
	return loop.Do(steps...)
}

func (c *controller) create(pod *corev1.Pod, entry *corev1.PodResourceClaim) loop.Step {
	const reason = "FailedResourceClaimCreation"
	name := *entry.ResourceClaimTemplateName
	template := client.Get[*resourcev1.ResourceClaimTemplate](c.env, object.Key{Namespace: pod.Namespace, Name: name})
	if template == nil {
		return loop.Record(loop.Warning(pod, reason, "PodResourceClaim %s: resource claim template %q: resourceclaimtemplate.resource.k8s.io %[2]q not found", entry.Name, name))
	}
	claim := &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, GenerateName: prefixFor(pod.Name, entry.Name), OwnerReferences: []metav1.OwnerReference{adoption.Reference(pod)},
			Labels: template.Spec.Labels, Annotations: maps.Clone(template.Spec.Annotations),
		},
		Spec: template.Spec.Spec,
	}
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, resourcev1.PodResourceClaimAnnotation, entry.Name)
	return loop.Write(client.Create(claim)).Done(func(result client.Result) {
		if result.Err == nil {
			c.pods.Add(object.KeyOf(pod))
		} else if workload.Refused(result.Err) {
			c.env.Record(loop.Warning(pod, reason, "PodResourceClaim %s: create ResourceClaim %s: %v", entry.Name, claim.GenerateName, result.Err))
		}
	})
}

func (c *controller) decideClaim(key object.Key) loop.Plan {
	claim := client.Get[*resourcev1.ResourceClaim](c.env, key)
	if claim == nil {
		return loop.Plan{}
	}
	podOf := func(name string) *corev1.Pod {
		return client.Get[*corev1.Pod](c.env, object.Key{Namespace: key.Namespace, Name: name})
	}
	next := object.Shallow(claim)
	next.Status.ReservedFor = slices.DeleteFunc(slices.Clone(claim.Status.ReservedFor), func(user resourcev1.ResourceClaimConsumerReference) bool {
		pod := podOf(user.Name)
		return dra.IsPod(user) && (pod == nil || pod.UID != user.UID || done(pod))
	})
	// The finalizer says that the scheduler made the allocation. Another's is for them to undo.
	finalizers, ours := object.Finalizers(claim, resourcev1.Finalizer, false)
	left, unused := len(next.Status.ReservedFor) < len(claim.Status.ReservedFor), len(next.Status.ReservedFor) == 0
	switch {
	case unused && ours && claim.Status.Allocation != nil && (left || claim.DeletionTimestamp != nil):
		next.Status.Allocation = nil
		return loop.Do(loop.Write(client.UpdateStatus(next)))
	case left:
		return loop.Do(loop.Write(client.UpdateStatus(next)))
	case !unused:
		return loop.Plan{}
	case ours && claim.Status.Allocation == nil && (claim.DeletionTimestamp != nil || !c.awaited(claim)):
		next.Finalizers = finalizers
		return loop.Do(loop.Write(client.Update(next)))
	}
	// A deleted Pod's claims are the garbage collector's, but a finished one may stay for long.
	if owner := metav1.GetControllerOfNoCopy(claim); owner != nil && owner.Kind == "Pod" && claim.DeletionTimestamp == nil {
		if pod := podOf(owner.Name); pod != nil && pod.UID == owner.UID && done(pod) {
			return loop.Do(loop.Write(client.Delete(claim)))
		}
	}
	return loop.Plan{}
}

// awaited reports whether the scheduler may be about to allocate a claim, for which it sets the
// finalizer first.
func (c *controller) awaited(claim *resourcev1.ResourceClaim) bool {
	return slices.ContainsFunc(client.List[*corev1.Pod](c.env, dra.Users(claim)), func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName == "" && !done(pod)
	})
}

// prefixFor shortens both names alike, so that the generated one fits a label.
func prefixFor(pod, claim string) string {
	const room = 55
	if total := len(pod) + len(claim); total > room {
		pod, claim = strings.TrimRight(pod[:max(len(pod)*room/total, 1)], ".-"), claim[:max(len(claim)*room/total, 1)]
	}
	return pod + "-" + claim + "-"
}
