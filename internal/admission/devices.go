package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/auth"

	"github.com/proa-project/proa/internal/object"
)

// guardDevices keeps other tenants' devices, and the parts of a claim's status, for those with the right to them.
func guardDevices(ctx context.Context, r *Request) error {
	var problem *field.Error
	switch obj := r.Object.(type) {
	case *resourcev1.ResourceClaimTemplate:
		problem = checkAdminRequests(r, field.NewPath("spec", "spec"), &obj.Spec.Spec)
	case *resourcev1.ResourceClaim:
		if problem = checkAdminRequests(r, field.NewPath("spec"), &obj.Spec); r.Subresource == "status" {
			problem = checkClaimStatus(ctx, r, &obj.Status, &r.Old.(*resourcev1.ResourceClaim).Status)
		}
	}
	if problem == nil {
		return nil
	}
	return apierrors.NewInvalid(r.Kind.GroupVersionKind().GroupKind(), r.Object.GetName(), field.ErrorList{problem})
}

func checkAdminRequests(r *Request, spec *field.Path, claim *resourcev1.ResourceClaimSpec) *field.Error {
	for i, request := range claim.Devices.Requests {
		if r.Operation == Create && request.Exactly != nil && isTrue(request.Exactly.AdminAccess) {
			return checkAdminAccess(r, spec.Child("devices", "requests").Index(i).Child("adminAccess"))
		}
	}
	return nil
}

func checkAdminAccess(r *Request, at *field.Path) *field.Error {
	if namespace := get[*corev1.Namespace](r, "", r.Key.Namespace); namespace != nil && namespace.Labels[resourcev1.DRAAdminNamespaceLabelKey] == "true" {
		return nil
	}
	return field.Forbidden(at, "admin access to devices requires the `"+resourcev1.DRAAdminNamespaceLabelKey+": true` label on the containing namespace")
}

func checkClaimStatus(ctx context.Context, r *Request, status, old *resourcev1.ResourceClaimStatus) *field.Error {
	at := field.NewPath("status")
	may := func(prefix, subresource, name string) bool {
		return slices.ContainsFunc([]string{"update", "patch"}, func(verb string) bool {
			action := auth.Action{User: r.User, Verb: prefix + verb, Resource: r.Resource, Version: "v1", Subresource: subresource, Key: r.Key}
			action.Key.Name = name
			return r.Cluster.Authorize(ctx, action).Allowed
		})
	}
	bound := object.Equal(status.Allocation, old.Allocation) && slices.Equal(status.ReservedFor, old.ReservedFor)
	if !bound && !may("", resourcev1.SubresourceBinding, r.Key.Name) {
		return field.Forbidden(at.Child("allocation"), "changing status.allocation or status.reservedFor requires the right to update resourceclaims/binding")
	}
	if status.Allocation == nil {
		return nil // what drivers reported goes with their devices
	}
	for i, result := range status.Allocation.Devices.Results {
		if old.Allocation == nil && isTrue(result.AdminAccess) {
			if problem := checkAdminAccess(r, at.Child("allocation", "devices", "results").Index(i).Child("adminAccess")); problem != nil {
				return problem
			}
		}
		reports := func(of *resourcev1.ResourceClaimStatus) []resourcev1.AllocatedDeviceStatus {
			return slices.DeleteFunc(slices.Clone(of.Devices), func(d resourcev1.AllocatedDeviceStatus) bool { return d.Driver != result.Driver })
		}
		if object.Equal(reports(status), reports(old)) {
			continue
		}
		local := runsOnNodeOf(r.User, status.Allocation) && may(resourcev1.VerbPrefixAssociatedNode, resourcev1.SubresourceDriver, result.Driver)
		if !local && !may(resourcev1.VerbPrefixArbitraryNode, resourcev1.SubresourceDriver, result.Driver) {
			return field.Forbidden(at.Child("devices"), "changing the status of the devices of "+result.Driver+
				" requires the right to associated-node:update or arbitrary-node:update resourceclaims/driver")
		}
	}
	return nil
}

// runsOnNodeOf reports whether a user has the token of a Pod on the one node that has some devices.
func runsOnNodeOf(user *auth.User, allocation *resourcev1.AllocationResult) bool {
	_, isAccount := auth.AccountOf(user.Name)
	own := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{
		Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: user.Extra["authentication.kubernetes.io/node-name"],
	}}}}}
	return isAccount && object.Equal(allocation.NodeSelector, own)
}
