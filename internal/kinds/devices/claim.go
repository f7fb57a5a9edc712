// Package devices holds the rules of resource.k8s.io: what drivers offer, what claims ask for, and what they get.
package devices

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/cel/environment"
	devicecel "k8s.io/dynamic-resource-allocation/cel"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// each checks the length of a list, and then its items.
func each[T any](errs *check.Errors, list *field.Path, items []T, limit int, visit func(at *field.Path, item T)) {
	if errs.AtMost(list, len(items), limit) {
		for i, item := range items {
			visit(list.Index(i), item)
		}
	}
}

// eachNamed is each for items whose names are unique labels. It returns the names.
func eachNamed[T any](errs *check.Errors, list *field.Path, items []T, limit int, visit func(at *field.Path, item T) (name string)) sets.Set[string] {
	names := sets.Set[string]{}
	each(errs, list, items, limit, func(at *field.Path, item T) {
		name := visit(at, item)
		errs.Text(at.Child("name"), name, content.IsDNS1123Label)
		if check.Repeats(names, name) {
			errs.Duplicate(at.Child("name"), name)
		}
	})
	return names
}

// DefaultClaim fills in a claim's spec.
func DefaultClaim(spec *resourcev1.ResourceClaimSpec) {
	fill.NilIfEmpty(&spec.Devices.Requests)
	amount := func(mode *resourcev1.DeviceAllocationMode, count *int64, tolerations []resourcev1.DeviceToleration) {
		if fill.Zero(mode, resourcev1.DeviceAllocationModeExactCount); *mode == resourcev1.DeviceAllocationModeExactCount {
			fill.Zero(count, 1)
		}
		for i := range tolerations {
			fill.Zero(&tolerations[i].Operator, resourcev1.DeviceTolerationOpEqual)
		}
	}
	for _, request := range spec.Devices.Requests {
		if r := request.Exactly; r != nil {
			amount(&r.AllocationMode, &r.Count, r.Tolerations)
		}
		for i := range request.FirstAvailable {
			r := &request.FirstAvailable[i]
			amount(&r.AllocationMode, &r.Count, r.Tolerations)
		}
	}
}

// CheckClass checks the spec of a DeviceClass.
func CheckClass(errs *check.Errors, at *field.Path, spec *resourcev1.DeviceClassSpec) {
	checkSelectors(errs, at, spec.Selectors)
	each(errs, at.Child("config"), spec.Config, resourcev1.DeviceConfigMaxSize, func(at *field.Path, c resourcev1.DeviceClassConfiguration) {
		checkConfig(errs, at, c.DeviceConfiguration)
	})
	if name := spec.ExtendedResourceName; name != nil && !check.IsExtendedResource(corev1.ResourceName(*name)) {
		errs.Invalid(at.Child("extendedResourceName"), *name, "must be a valid extended resource name")
	}
}

// CheckClaim checks a claim's defaulted spec.
func CheckClaim(errs *check.Errors, spec *field.Path, claim *resourcev1.ResourceClaimSpec) {
	at, known := spec.Child("devices"), requestNames(claim)
	eachNamed(errs, at.Child("requests"), claim.Devices.Requests, resourcev1.DeviceRequestsMaxSize, func(at *field.Path, r resourcev1.DeviceRequest) string {
		switch e := r.Exactly; {
		case e == nil && len(r.FirstAvailable) == 0:
			errs.Required(at, "exactly one of `exactly` or `firstAvailable` is required")
		case e != nil && len(r.FirstAvailable) > 0:
			errs.Invalid(at, nil, "exactly one of `exactly` or `firstAvailable` is required, but multiple fields are set")
		case e != nil:
			checkRequest(errs, at.Child("exactly"), resourcev1.DeviceSubRequest{
				DeviceClassName: e.DeviceClassName, Selectors: e.Selectors, AllocationMode: e.AllocationMode, Count: e.Count, Tolerations: e.Tolerations, Capacity: e.Capacity,
			})
		default:
			eachNamed(errs, at.Child("firstAvailable"), r.FirstAvailable, resourcev1.FirstAvailableDeviceRequestMaxSize, func(at *field.Path, sub resourcev1.DeviceSubRequest) string {
				checkRequest(errs, at, sub)
				return sub.Name
			})
		}
		return r.Name
	})
	each(errs, at.Child("constraints"), claim.Devices.Constraints, resourcev1.DeviceConstraintsMaxSize, func(at *field.Path, c resourcev1.DeviceConstraint) {
		checkReferences(errs, at, c.Requests, known)
		switch {
		case c.MatchAttribute != nil && c.DistinctAttribute != nil:
			errs.Invalid(at, nil, `exactly one of "matchAttribute" or "distinctAttribute" is required, but multiple fields are set`)
		case c.MatchAttribute != nil:
			checkFullName(errs, at.Child("matchAttribute"), string(*c.MatchAttribute))
		case c.DistinctAttribute != nil:
			checkFullName(errs, at.Child("distinctAttribute"), string(*c.DistinctAttribute))
		default:
			errs.Required(at, `exactly one of "matchAttribute" or "distinctAttribute" is required`)
		}
	})
	each(errs, at.Child("config"), claim.Devices.Config, resourcev1.DeviceConfigMaxSize, func(at *field.Path, c resourcev1.DeviceClaimConfiguration) {
		checkReferences(errs, at, c.Requests, known)
		checkConfig(errs, at, c.DeviceConfiguration)
	})
}

func requestNames(claim *resourcev1.ResourceClaimSpec) sets.Set[string] {
	names := sets.Set[string]{}
	for _, request := range claim.Devices.Requests {
		names.Insert(request.Name)
		for _, sub := range request.FirstAvailable {
			names.Insert(request.Name + "/" + sub.Name)
		}
	}
	return names
}

func checkReferences(errs *check.Errors, owner *field.Path, names []string, known sets.Set[string]) {
	seen := sets.Set[string]{}
	each(errs, owner.Child("requests"), names, resourcev1.DeviceRequestsMaxSize, func(at *field.Path, name string) {
		checkReference(errs, at, name, known)
		if check.Repeats(seen, name) {
			errs.Duplicate(at, name)
		}
	})
}

func checkReference(errs *check.Errors, at *field.Path, name string, known sets.Set[string]) {
	if !known.Has(name) {
		errs.Invalid(at, name, "must be the name of a request in the claim or the name of a request and a subrequest separated by '/'")
	}
}

func checkRequest(errs *check.Errors, at *field.Path, r resourcev1.DeviceSubRequest) {
	errs.RequiredText(at.Child("deviceClassName"), r.DeviceClassName, content.IsDNS1123Subdomain)
	checkSelectors(errs, at, r.Selectors)
	check.OneOf(errs, at.Child("allocationMode"), r.AllocationMode, resourcev1.DeviceAllocationModeAll, resourcev1.DeviceAllocationModeExactCount)
	if r.AllocationMode == resourcev1.DeviceAllocationModeAll && r.Count != 0 {
		errs.Invalid(at.Child("count"), r.Count, "must not be specified when allocationMode is 'All'")
	} else if r.AllocationMode == resourcev1.DeviceAllocationModeExactCount && r.Count <= 0 {
		errs.Invalid(at.Child("count"), r.Count, "must be greater than zero")
	}
	each(errs, at.Child("tolerations"), r.Tolerations, resourcev1.DeviceTolerationsMaxLength, func(at *field.Path, t resourcev1.DeviceToleration) {
		errs.OptionalText(at.Child("key"), t.Key, content.IsLabelKey)
		check.OneOf(errs, at.Child("operator"), t.Operator, resourcev1.DeviceTolerationOpEqual, resourcev1.DeviceTolerationOpExists)
		if t.Operator == resourcev1.DeviceTolerationOpExists && t.Value != "" {
			errs.Invalid(at.Child("value"), t.Value, "must be empty for operator `Exists`")
		}
		errs.Text(at.Child("value"), t.Value, content.IsLabelValue)
		if t.Effect != "" {
			check.OneOf(errs, at.Child("effect"), t.Effect, "NoExecute", "NoSchedule", "None")
		}
	})
	if r.Capacity != nil {
		for name := range r.Capacity.Requests {
			checkName(errs, at.Child("capacity", "requests").Key(string(name)), string(name))
		}
	}
}

// checkSelectors builds the CEL environment the first time that it meets an expression.
func checkSelectors(errs *check.Errors, owner *field.Path, selectors []resourcev1.DeviceSelector) {
	each(errs, owner.Child("selectors"), selectors, resourcev1.DeviceSelectorsMaxSize, func(selector *field.Path, s resourcev1.DeviceSelector) {
		at := selector.Child("cel", "expression")
		switch {
		case s.CEL == nil:
			errs.Required(selector.Child("cel"), "")
			return
		case len(s.CEL.Expression) > resourcev1.CELSelectorExpressionMaxLength:
			errs.MaxLength(at, s.CEL.Expression, resourcev1.CELSelectorExpressionMaxLength)
			return
		}
		compiler := devicecel.GetCompiler(devicecel.Features{EnableConsumableCapacity: true})
		compiled := compiler.CompileCELExpression(s.CEL.Expression, devicecel.Options{EnvType: new(environment.NewExpressions)})
		if compiled.Error != nil {
			errs.Invalid(at, s.CEL.Expression, compiled.Error.Detail)
		} else if compiled.MaxCost > resourcev1.CELSelectorExpressionMaxCost {
			errs.Forbidden(at, "too complex, exceeds cost limit")
		}
	})
}

func checkConfig(errs *check.Errors, config *field.Path, c resourcev1.DeviceConfiguration) {
	at := config.Child("opaque")
	if c.Opaque == nil {
		errs.Required(at, "")
		return
	}
	errs.DriverName(at.Child("driver"), c.Opaque.Driver)
	checkOpaque(errs, at.Child("parameters"), c.Opaque.Parameters.Raw)
}

func checkOpaque(errs *check.Errors, at *field.Path, raw []byte) {
	errs.MaxLength(at, string(raw), resourcev1.OpaqueParametersMaxLength)
	errs.JSONObject(at, raw)
}

// checkName checks the name of an attribute or a capacity, whose domain is optional.
func checkName(errs *check.Errors, at *field.Path, name string) {
	if domain, id, qualified := strings.Cut(name, "/"); qualified {
		errs.DriverName(at, domain)
		name = id
	}
	errs.MaxLength(at, name, resourcev1.DeviceMaxIDLength)
	errs.RequiredText(at, name, content.IsCIdentifier)
}

func checkFullName(errs *check.Errors, at *field.Path, name string) {
	checkName(errs, at, name)
	if name != "" && !strings.Contains(name, "/") {
		errs.Invalid(at, name, "must include a domain")
	}
}
