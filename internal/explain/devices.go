package explain

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/dra"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/scheduler/claims"
)

var deviceClasses = resourcev1.Resource("deviceclasses")

// deviceClaimsOf returns the problems that a Pod's ResourceClaims have whatever the node.
func (q *inquiry) deviceClaimsOf(pod *corev1.Pod) (problems []Problem) {
	for i := range pod.Spec.ResourceClaims {
		entry := &pod.Spec.ResourceClaims[i]
		name, known := dra.ClaimName(pod, entry)
		kind, resource, key := "ResourceClaim", resourcev1.Resource("resourceclaims"), object.Key{Namespace: pod.Namespace, Name: name}
		if !known && entry.ResourceClaimTemplateName != nil {
			kind, resource, key.Name = "ResourceClaimTemplate", resourcev1.Resource("resourceclaimtemplates"), *entry.ResourceClaimTemplateName
		}
		if claim, is := q.Get(resource, key).(*resourcev1.ResourceClaim); is {
			problems = append(problems, q.missingDeviceClasses(claim)...)
		} else if key.Name != "" && q.lacks(resource, key) {
			problem := Problem{Cause: MissingClaim, Chain: absent(resourcev1.GroupName, kind, key), Summary: fmt.Sprintf("The %s %s does not exist.", kind, key.Name)}
			for _, near := range nearest.Matches(key.Name, q.names(resource, key.Namespace)) {
				problem.Fixes = append(problem.Fixes, q.change(pod, "If "+near+" was meant, name that.", func(spec *corev1.PodSpec) {
					for _, other := range spec.ResourceClaims {
						if other.Name == entry.Name {
							*cmp.Or(other.ResourceClaimName, other.ResourceClaimTemplateName) = near
						}
					}
				}))
			}
			problem.Fixes = append(problem.Fixes, fix("Create it."))
			problems = append(problems, problem)
		}
	}
	return problems
}

func classesOf(claim *resourcev1.ResourceClaim) (names []string) {
	for _, request := range claim.Spec.Devices.Requests {
		if request.Exactly != nil {
			names = append(names, request.Exactly.DeviceClassName)
		}
		for _, choice := range request.FirstAvailable {
			names = append(names, choice.DeviceClassName)
		}
	}
	return names
}

func (q *inquiry) missingDeviceClasses(claim *resourcev1.ResourceClaim) (problems []Problem) {
	for _, name := range classesOf(claim) {
		key := object.Key{Name: name}
		if claim.Status.Allocation != nil || !q.lacks(deviceClasses, key) {
			continue
		}
		names := q.names(deviceClasses, "")
		problem := Problem{
			Cause: MissingDeviceClass, Chain: absent(resourcev1.GroupName, "DeviceClass", key), Summary: fmt.Sprintf("The DeviceClass %s does not exist.", name),
			Evidence: []string{fmt.Sprintf("The cluster has [%s].", some(names))},
		}
		for _, near := range nearest.Matches(name, names) {
			like := tree{"spec": client.Get[*resourcev1.DeviceClass](q, object.Key{Name: near}).Spec}
			problem.Fixes = append(problem.Fixes, fix("If "+near+" was meant, give it this name too, since a claim cannot change.", create("resource.k8s.io/v1", "DeviceClass", key, like)))
		}
		problem.Fixes = append(problem.Fixes, fix("Install the driver that brings that class."))
		problems = append(problems, problem)
	}
	return via(claim, "not allocated", problems)
}

func (q *inquiry) deviceClaim(claim *resourcev1.ResourceClaim) []Problem {
	if problems := q.missingDeviceClasses(claim); problems != nil || claim.Status.Allocation != nil || claim.UID != q.subject {
		return problems
	}
	users := client.List[*corev1.Pod](q, dra.Users(claim))
	if len(users) == 0 {
		q.note("%v gets its devices once a Pod uses it.", refTo(claim))
	}
	problems := q.pods(users)
	for i, problem := range problems {
		// The chain may lead back here.
		if at := slices.IndexFunc(problem.Chain, func(link Link) bool { return link.Ref == refTo(claim) }); at >= 0 {
			problems[i].Chain = problem.Chain[at+1:]
		}
	}
	return via(claim, "not allocated", problems)
}

// shortOfDevices is for a demand that has been checked on the nodes.
func (q *inquiry) shortOfDevices(demand *claims.Demand) (problems []Problem) {
	for _, shortage := range demand.Shortages() {
		problem := Problem{Cause: NoFreeDevice, Summary: "No node has devices free that meet the claim.", Evidence: []string{shortage.Message}}
		var holders []*corev1.Pod
		for _, other := range client.List[*resourcev1.ResourceClaim](q, object.Query{}) {
			if other.Status.Allocation != nil && slices.ContainsFunc(classesOf(other), func(name string) bool { return slices.Contains(classesOf(shortage.Claim), name) }) {
				holders = append(holders, client.List[*corev1.Pod](q, dra.Users(other))...)
			}
		}
		if len(holders) > 0 {
			var names []object.Key
			for _, holder := range holders {
				names = append(names, object.KeyOf(holder))
			}
			problem.Evidence = append(problem.Evidence, "Devices of that class are held by "+some(names)+".")
			problem.Fixes = []Fix{fix("Stop one that holds some.", q.stop(holders[0]))}
		}
		problem.Fixes = append(problem.Fixes, fix("Add a node with such devices, or ask for fewer or others."))
		problems = append(problems, at(shortage.Claim, "not allocated", problem)...)
	}
	return problems
}
