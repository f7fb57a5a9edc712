package devices

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// DropDisabled clears the fields whose features Kubernetes 1.36 has switched off by default.
func DropDisabled(spec *resourcev1.ResourceSliceSpec) {
	for i := range spec.Devices {
		device := &spec.Devices[i]
		device.NodeAllocatableResourceMappings = nil
		for name, a := range device.Attributes {
			device.Attributes[name] = resourcev1.DeviceAttribute{IntValue: a.IntValue, BoolValue: a.BoolValue, StringValue: a.StringValue, VersionValue: a.VersionValue}
		}
	}
}

// StampTaints notes when the taints that do not say so were added. One that was there keeps its time.
func StampTaints(spec, old *resourcev1.ResourceSliceSpec, now time.Time) {
	added := map[[4]string]*metav1.Time{}
	key := func(device string, t *resourcev1.DeviceTaint) [4]string {
		return [4]string{device, t.Key, t.Value, string(t.Effect)}
	}
	for _, device := range old.Devices {
		for _, taint := range device.Taints {
			added[key(device.Name, &taint)] = taint.TimeAdded
		}
	}
	for _, device := range spec.Devices {
		for i := range device.Taints {
			taint := &device.Taints[i]
			taint.TimeAdded = cmp.Or(taint.TimeAdded, added[key(device.Name, taint)], new(metav1.NewTime(now).Rfc3339Copy()))
		}
	}
}

// CheckSlice checks the spec of a ResourceSlice.
func CheckSlice(errs *check.Errors, at *field.Path, spec *resourcev1.ResourceSliceSpec) {
	errs.DriverName(at.Child("driver"), spec.Driver)
	checkPoolName(errs, at.Child("pool", "name"), spec.Pool.Name)
	check.NotNegative(errs, at.Child("pool", "generation"), spec.Pool.Generation)
	if spec.Pool.ResourceSliceCount <= 0 {
		errs.Invalid(at.Child("pool", "resourceSliceCount"), spec.Pool.ResourceSliceCount, "must be greater than zero")
	}
	const choices = "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required"
	perDevice := checkTrue(errs, at.Child("perDeviceNodeSelection"), spec.PerDeviceNodeSelection)
	if given := checkNodes(errs, at, spec.NodeName, spec.NodeSelector, spec.AllNodes) + check.Count(perDevice); given == 0 {
		errs.Required(at, choices)
	} else if given > 1 {
		errs.Invalid(at, nil, choices+", but multiple fields are set")
	}
	if len(spec.Devices) > 0 && len(spec.SharedCounters) > 0 {
		errs.Invalid(at, "", "only one of `sharedCounters` or `devices` is allowed")
	}
	eachNamed(errs, at.Child("sharedCounters"), spec.SharedCounters, resourcev1.ResourceSliceMaxCounterSets, func(at *field.Path, set resourcev1.CounterSet) string {
		checkCounters(errs, at.Child("counters"), set.Counters)
		return set.Name
	})
	limit := resourcev1.ResourceSliceMaxDevices
	if slices.ContainsFunc(spec.Devices, func(d resourcev1.Device) bool { return len(d.Taints)+len(d.ConsumesCounters) > 0 }) {
		limit = resourcev1.ResourceSliceMaxDevicesWithAdvancedFeatures
	}
	eachNamed(errs, at.Child("devices"), spec.Devices, limit, func(at *field.Path, d resourcev1.Device) string {
		switch given := checkNodes(errs, at, d.NodeName, d.NodeSelector, d.AllNodes); {
		case perDevice && given == 0:
			errs.Required(at, "exactly one of `nodeName`, `nodeSelector`, or `allNodes` is required when `perDeviceNodeSelection` is set to true in the ResourceSlice spec")
		case given > check.Count(perDevice):
			errs.Invalid(at, nil, "one of `nodeName`, `nodeSelector` and `allNodes` can be set, and only if `perDeviceNodeSelection` is set to true in the ResourceSlice spec")
		}
		checkDevice(errs, at, &d)
		return d.Name
	})
}

func checkPoolName(errs *check.Errors, at *field.Path, name string) {
	if errs.Present(at, name) {
		errs.MaxLength(at, name, resourcev1.PoolNameMaxLength)
		for part := range strings.SplitSeq(name, "/") {
			errs.Text(at, part, content.IsDNS1123Subdomain)
		}
	}
}

func checkTrue(errs *check.Errors, at *field.Path, flag *bool) bool {
	if flag != nil && !*flag {
		errs.Invalid(at, false, "must be either unset or set to true")
	}
	return ptr.Deref(flag, false)
}

// checkNodes checks the ways to say where devices are, and returns how many are used.
func checkNodes(errs *check.Errors, at *field.Path, name *string, selector *corev1.NodeSelector, all *bool) int {
	if name != nil {
		errs.Text(at.Child("nodeName"), *name, content.IsDNS1123Subdomain)
	}
	if selector != nil {
		errs.Add(podspec.ValidateNodeSelector(at.Child("nodeSelector"), selector)...)
		if terms := selector.NodeSelectorTerms; len(terms) != 1 {
			errs.Invalid(at.Child("nodeSelector", "nodeSelectorTerms"), terms, "must have exactly one node selector term")
		}
	}
	return check.Count(ptr.Deref(name, "") != "", selector != nil, checkTrue(errs, at.Child("allNodes"), all))
}

func checkCounters(errs *check.Errors, at *field.Path, counters map[string]resourcev1.Counter) {
	if len(counters) == 0 {
		errs.Required(at, "")
	}
	errs.AtMost(at, len(counters), resourcev1.ResourceSliceMaxCountersPerCounterSet)
	for name := range counters {
		errs.Text(at.Key(name), name, content.IsDNS1123Label)
	}
}

func checkDevice(errs *check.Errors, at *field.Path, d *resourcev1.Device) {
	if total, limit := len(d.Attributes)+len(d.Capacity), resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice; total > limit {
		errs.Invalid(at, total, fmt.Sprintf("the total number of attributes and capacities must not exceed %d", limit))
	}
	for name, attribute := range d.Attributes {
		checkName(errs, at.Child("attributes").Key(string(name)), string(name))
		checkAttribute(errs, at.Child("attributes").Key(string(name)), attribute)
	}
	for name, capacity := range d.Capacity {
		at := at.Child("capacity").Key(string(name))
		checkName(errs, at, string(name))
		if capacity.RequestPolicy != nil && !ptr.Deref(d.AllowMultipleAllocations, false) {
			errs.Forbidden(at.Child("requestPolicy"), "allowMultipleAllocations must be true")
		} else if capacity.RequestPolicy != nil {
			checkRequestPolicy(errs, at.Child("requestPolicy"), capacity.RequestPolicy, capacity.Value)
		}
	}
	each(errs, at.Child("taints"), d.Taints, resourcev1.DeviceTaintsMaxLength, func(at *field.Path, t resourcev1.DeviceTaint) {
		errs.Text(at.Child("key"), t.Key, content.IsLabelKey)
		errs.Text(at.Child("value"), t.Value, content.IsLabelValue)
		check.RequiredOneOf(errs, at.Child("effect"), t.Effect, "NoExecute", "NoSchedule", "None")
	})
	used := sets.Set[string]{}
	each(errs, at.Child("consumesCounters"), d.ConsumesCounters, resourcev1.ResourceSliceMaxDeviceCounterConsumptionsPerDevice, func(at *field.Path, c resourcev1.DeviceCounterConsumption) {
		errs.RequiredText(at.Child("counterSet"), c.CounterSet, content.IsDNS1123Label)
		checkCounters(errs, at.Child("counters"), c.Counters)
		if check.Repeats(used, c.CounterSet) {
			errs.Duplicate(at, c.CounterSet)
		}
	})
	checkBinding(errs, at, d.BindingConditions, d.BindingFailureConditions)
}

func checkAttribute(errs *check.Errors, at *field.Path, a resourcev1.DeviceAttribute) {
	if given := check.Count(a.IntValue != nil, a.BoolValue != nil, a.StringValue != nil, a.VersionValue != nil); given == 0 {
		errs.Required(at, "exactly one value must be specified")
	} else if given > 1 {
		errs.Invalid(at, a, "exactly one value must be specified")
	}
	errs.MaxLength(at.Child("string"), ptr.Deref(a.StringValue, ""), resourcev1.DeviceAttributeMaxValueLength)
	if a.VersionValue != nil {
		errs.MaxLength(at.Child("version"), *a.VersionValue, resourcev1.DeviceAttributeMaxValueLength)
		if _, err := semver.Parse(*a.VersionValue); err != nil {
			errs.Invalid(at.Child("version"), *a.VersionValue, "must be a string compatible with semver.org spec 2.0.0")
		}
	}
}

func checkRequestPolicy(errs *check.Errors, at *field.Path, policy *resourcev1.CapacityRequestPolicy, capacity resource.Quantity) {
	within := func(at *field.Path, amount, low, high resource.Quantity) {
		if check.Compare(amount, low) < 0 || check.Compare(amount, high) > 0 {
			errs.Invalid(at, check.Amount(amount), fmt.Sprintf("must be between %s and %s", check.Amount(low), check.Amount(high)))
		}
	}
	switch values, span := policy.ValidValues, policy.ValidRange; {
	case len(values) == 0 && span == nil:
	case len(values) > 0 && span != nil:
		errs.Forbidden(at, `exactly one policy can be specified, cannot specify "validValues" and "validRange" at the same time`)
	case policy.Default == nil:
		errs.Required(at.Child("default"), "required when validValues or validRange is defined")
	case span == nil:
		each(errs, at.Child("validValues"), values, 10, func(at *field.Path, value resource.Quantity) { within(at, value, resource.Quantity{}, capacity) })
		if !slices.IsSortedFunc(values, check.Compare) {
			errs.Invalid(at.Child("validValues"), field.OmitValueType{}, "values must be sorted in ascending order")
		}
		if !slices.ContainsFunc(values, func(value resource.Quantity) bool { return check.Compare(value, *policy.Default) == 0 }) {
			errs.Invalid(at.Child("validValues"), check.Amount(*policy.Default), "default value is not valid according to the requestPolicy")
		}
	case span.Min == nil:
		errs.Required(at.Child("validRange", "min"), "required when validRange is defined")
	default:
		high := ptr.Deref(span.Max, capacity)
		within(at.Child("validRange", "min"), *span.Min, resource.Quantity{}, capacity)
		within(at.Child("validRange", "max"), high, *span.Min, capacity)
		within(at.Child("validRange", "default"), *policy.Default, *span.Min, high)
		if span.Step == nil {
			break
		}
		onStep := func(q resource.Quantity) bool { return (q.Value()-span.Min.Value())%span.Step.Value() == 0 }
		if span.Step.Value() <= 0 || !onStep(*policy.Default) || span.Max != nil && !onStep(high) {
			errs.Invalid(at.Child("validRange", "step"), check.Amount(*span.Step), "must be positive, and lead from min to default and max")
		}
	}
}

func checkBinding(errs *check.Errors, at *field.Path, ready, failed []string) {
	seen := sets.Set[string]{}
	list := func(name string, conditions, others []string) {
		if len(conditions) == 0 && len(others) > 0 {
			errs.Invalid(at.Child(name), conditions, "bindingConditions and bindingFailureConditions must be used together")
		}
		each(errs, at.Child(name), conditions, resourcev1.BindingConditionsMaxSize, func(at *field.Path, condition string) {
			errs.Text(at, condition, content.IsLabelKey)
			if check.Repeats(seen, condition) {
				errs.Duplicate(at, condition)
			}
		})
	}
	list("bindingConditions", ready, failed)
	list("bindingFailureConditions", failed, ready)
}
