package podspec

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/wire"
)

// requirements checks requests, limits and claims. Which names it allows is up to checkName.
func (v *validator) requirements(at *field.Path, r *corev1.ResourceRequirements, checkName func(*field.Path, corev1.ResourceName)) {
	if len(r.Limits)+len(r.Requests)+len(r.Claims) == 0 {
		return
	}
	var hugePages, cpuOrMemory bool
	amounts := func(list *field.Path, resources corev1.ResourceList) {
		for name, amount := range resources {
			at := list.Key(string(name))
			checkName(at, name)
			v.Quantity(at, name, amount)
			cpuOrMemory = cpuOrMemory || name == corev1.ResourceCPU || name == corev1.ResourceMemory
			if check.IsHugePages(name) {
				hugePages = true
				v.wholePages(at, name, amount)
			}
		}
	}
	limits, requests := at.Child("limits"), at.Child("requests")
	amounts(limits, r.Limits)
	amounts(requests, r.Requests)
	for name, request := range r.Requests {
		limit, limited := r.Limits[name]
		switch overcommittable := check.IsNativeResource(name) && !check.IsHugePages(name); {
		case !overcommittable && !limited:
			v.Required(limits, "Limit must be set for non overcommitable resources")
		case !overcommittable && check.Compare(request, limit) != 0:
			v.Invalid(requests, check.Amount(request), fmt.Sprintf("must be equal to %s limit of %s", name, check.Amount(limit)))
		case limited && check.Compare(request, limit) > 0:
			v.Invalid(requests, check.Amount(request), fmt.Sprintf("must be less than or equal to %s limit of %s", name, check.Amount(limit)))
		}
	}
	if hugePages && !cpuOrMemory {
		v.Forbidden(at, "HugePages require cpu or memory")
	}
	v.claimUses(at, r.Claims)
}

func (v *validator) wholePages(at *field.Path, name corev1.ResourceName, amount resource.Quantity) {
	size, err := wire.ParseQuantity(strings.TrimPrefix(string(name), corev1.ResourceHugePagesPrefix))
	if err != nil || size.Sign() <= 0 || size.MilliValue()%1000 != 0 || amount.Value()%size.Value() != 0 {
		v.Invalid(at, check.Amount(amount), fmt.Sprintf("%s is not positive integer multiple of %s", check.Amount(amount), name))
	}
}

// resourceName checks that a name is well formed and, without a domain, one of Kubernetes' own.
func (v *validator) resourceName(at *field.Path, name corev1.ResourceName) bool {
	if reasons := content.IsLabelKey(string(name)); len(reasons) > 0 {
		v.Invalid(at, name, reasons...)
		return false
	}
	if !strings.Contains(string(name), "/") && !isStandardResource(name) {
		v.Invalid(at, name, "must be a standard resource type or fully qualified")
		return false
	}
	return true
}

func isStandardResource(name corev1.ResourceName) bool {
	requested := corev1.ResourceName(strings.TrimPrefix(string(name), "requests."))
	return isComputeResource(requested) || check.IsHugePages(requested) || requested == corev1.ResourceStorage ||
		isComputeResource(corev1.ResourceName(strings.TrimPrefix(string(name), "limits."))) || check.IsObjectCount(name)
}

func isComputeResource(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage
}

func (v *validator) containerResourceName(at *field.Path, name corev1.ResourceName) {
	if isComputeResource(name) {
		return
	}
	v.resourceName(at, name)
	switch qualified := strings.Contains(string(name), "/"); {
	case !qualified && !check.IsHugePages(name):
		v.Invalid(at, name, "must be a standard resource for containers")
	case !check.IsNativeResource(name) && !check.IsExtendedResource(name):
		v.Invalid(at, name, "doesn't follow extended resource name standard")
	}
}

func (v *validator) podResourceName(at *field.Path, name corev1.ResourceName) {
	if v.resourceName(at, name) && !resourcehelper.IsSupportedPodLevelResource(name) {
		v.Add(field.NotSupported(at, name, sets.List(resourcehelper.SupportedPodLevelResources())))
	}
}

// podResources checks Pod-level resources, and that the containers fit within them.
func (v *validator) podResources(spec *field.Path) {
	if v.spec.Resources == nil {
		return
	}
	pod, at := *v.spec.Resources, spec.Child("resources")
	if isWindows(v.spec) {
		v.Forbidden(at, "may not be set for a windows pod")
		return
	}
	if pod.Claims != nil {
		v.Forbidden(at.Child("claims"), "claims may not be set for Resources at pod-level")
	}
	v.requirements(at, &pod, v.podResourceName)

	requests, limits := containerTotals(v.spec)
	for name, total := range requests {
		if request, set := pod.Requests[name]; set && check.Compare(total, request) > 0 {
			v.Invalid(at.Child("requests").Key(string(name)), check.Amount(request),
				"must be greater than or equal to aggregate container requests of "+check.Amount(total))
		}
	}
	for name, total := range limits {
		if limit, set := pod.Limits[name]; set && check.IsHugePages(name) && check.Compare(total, limit) > 0 {
			v.Invalid(at.Child("limits").Key(string(name)), check.Amount(limit),
				"must be greater than or equal to aggregate container limits of "+check.Amount(total))
		}
	}
	for i := range v.spec.Containers {
		for name, own := range v.spec.Containers[i].Resources.Limits {
			if limit, set := pod.Limits[name]; set && check.Compare(own, limit) > 0 {
				v.Invalid(at.Child(regularList).Index(i).Key(string(name)).Child("limits"), check.Amount(own),
					"must be less than or equal to pod limits of "+check.Amount(limit))
			}
		}
	}
}

func (v *validator) resizePolicy(container *field.Path, policies []corev1.ContainerResizePolicy) {
	seen := sets.Set[corev1.ResourceName]{}
	for i, policy := range policies {
		at := container.Child("resizePolicy")
		if check.Repeats(seen, policy.ResourceName) {
			v.Duplicate(at.Index(i), policy.ResourceName)
		}
		check.RequiredOneOf(&v.Errors, at, policy.ResourceName, corev1.ResourceCPU, corev1.ResourceMemory)
		check.RequiredOneOf(&v.Errors, at, policy.RestartPolicy, corev1.NotRequired, corev1.RestartContainer)
		if v.spec.RestartPolicy == corev1.RestartPolicyNever && policy.RestartPolicy != corev1.NotRequired {
			v.Invalid(at, policy.RestartPolicy, "must be 'NotRequired' when `restartPolicy` is 'Never'")
		}
	}
}

func (v *validator) resourceClaims(list *field.Path) {
	names := sets.Set[string]{}
	for i, claim := range v.spec.ResourceClaims {
		at := list.Index(i)
		if claim.Name != "" && check.Repeats(names, claim.Name) {
			v.Duplicate(at.Child("name"), claim.Name)
		} else {
			v.RequiredText(at.Child("name"), claim.Name, content.IsDNS1123Label)
		}
		switch check.Count(claim.ResourceClaimName != nil, claim.ResourceClaimTemplateName != nil) {
		case 0:
			v.Invalid(at, claim, "must specify one of: `resourceClaimName`, `resourceClaimTemplateName`")
		case 2:
			v.Invalid(at, claim, "at most one of `resourceClaimName` or `resourceClaimTemplateName` may be specified")
		}
		if claim.ResourceClaimName != nil {
			v.Text(at.Child("resourceClaimName"), *claim.ResourceClaimName, content.IsDNS1123Subdomain)
		}
		if claim.ResourceClaimTemplateName != nil {
			v.Text(at.Child("resourceClaimTemplateName"), *claim.ResourceClaimTemplateName, content.IsDNS1123Subdomain)
		}
	}
}

// claimUses checks a container's references to the Pod's resource claims.
func (v *validator) claimUses(resources *field.Path, uses []corev1.ResourceClaim) {
	if len(uses) == 0 {
		return
	}
	declared := sets.Set[string]{}
	for _, claim := range v.spec.ResourceClaims {
		declared.Insert(claim.Name)
	}
	declared.Delete("")
	for i, use := range uses {
		at := resources.Child("claims").Index(i)
		if !v.Present(at, use.Name) {
			continue
		}
		v.OptionalText(at.Child("request"), use.Request, content.IsDNS1123Label)
		if j := slices.IndexFunc(uses[:i], func(earlier corev1.ResourceClaim) bool {
			return earlier.Name == use.Name && (earlier.Request == use.Request || earlier.Request == "" || use.Request == "")
		}); j >= 0 {
			v.Duplicate(at, strings.TrimSuffix(use.Name+"/"+min(use.Request, uses[j].Request), "/"))
		}
		if !declared.Has(use.Name) {
			missing := field.NotFound(at, use.Name)
			missing.Detail = "must be one of the names in pod.spec.resourceClaims which is empty"
			if len(declared) > 0 {
				missing.Detail = "must be one of the names in pod.spec.resourceClaims: " + strings.Join(sets.List(declared), ", ")
			}
			v.Add(missing)
		}
	}
}
