package kinds

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// LimitRange bounds, and gives defaults for, the resources of each object in a namespace.
var LimitRange = define(Info{
	Version: "v1", Kind: "LimitRange", Plural: "limitranges", ShortNames: []string{"limits"}, Namespaced: true, CreateOnUpdate: true,
}, Rules[*corev1.LimitRange]{
	Default: func(r *corev1.LimitRange) {
		fill.NilIfEmpty(&r.Spec.Limits)
		for i := range r.Spec.Limits {
			item := &r.Spec.Limits[i]
			if item.Type == corev1.LimitTypeContainer {
				inheritAmounts(&item.Default, item.Max)
				inheritAmounts(&item.DefaultRequest, item.Default)
				inheritAmounts(&item.DefaultRequest, item.Min)
			}
			fill.Millis(item.Max, item.Min, item.Default, item.DefaultRequest, item.MaxLimitRequestRatio)
		}
	},
	PrepareCreate:  func(r *corev1.LimitRange, _ time.Time) { fill.Zero(&r.Name, string(r.UID)) },
	ValidateCreate: validateLimitRange,
	ValidateUpdate: revalidate(validateLimitRange, nil),
	Columns:        createdColumns,
	Row:            createdRow[*corev1.LimitRange],
})

func inheritAmounts(list *corev1.ResourceList, from corev1.ResourceList) {
	for name, amount := range from {
		fill.Absent(list, name, amount)
	}
}

func validateLimitRange(r *corev1.LimitRange) field.ErrorList {
	errs, seen := checkCoreMeta(&r.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain), sets.Set[corev1.LimitType]{}
	for i, item := range r.Spec.Limits {
		at := specPath.Child("limits").Index(i)
		errs.Text(at.Child("type"), string(item.Type), isLimitType)
		if check.Repeats(seen, item.Type) {
			errs.Duplicate(at.Child("type"), item.Type)
		}
		if item.Type == corev1.LimitTypePod {
			if len(item.Default) > 0 {
				errs.Forbidden(at.Child("default"), "may not be specified when `type` is 'Pod'")
			}
			if len(item.DefaultRequest) > 0 {
				errs.Forbidden(at.Child("defaultRequest"), "may not be specified when `type` is 'Pod'")
			}
			item.Default, item.DefaultRequest = nil, nil
		}
		_, hasMin := item.Min[corev1.ResourceStorage]
		if _, hasMax := item.Max[corev1.ResourceStorage]; item.Type == corev1.LimitTypePersistentVolumeClaim && !hasMin && !hasMax {
			errs.Required(at.Child("limits"), "either minimum or maximum storage value is required, but neither was provided")
		}
		checkLimits(&errs, at, &item)
	}
	return errs.List
}

func isLimitType(name string) []string {
	reasons := content.IsLabelKey(name)
	if len(reasons) == 0 && !strings.Contains(name, "/") && !slices.Contains([]string{"Pod", "Container", "PersistentVolumeClaim"}, name) {
		return []string{"must be a standard limit type or fully qualified"}
	}
	return reasons
}

func checkLimits(errs *check.Errors, at *field.Path, item *corev1.LimitRangeItem) {
	lists := map[string]corev1.ResourceList{
		"max": item.Max, "min": item.Min, "default": item.Default, "defaultRequest": item.DefaultRequest, "maxLimitRequestRatio": item.MaxLimitRequestRatio,
	}
	checkName, names := podspec.ValidateResourceName, sets.Set[corev1.ResourceName]{}
	if item.Type == corev1.LimitTypePod || item.Type == corev1.LimitTypeContainer {
		checkName = podspec.ValidateContainerResourceName
	}
	for _, list := range slices.Sorted(maps.Keys(lists)) {
		for name := range lists[list] {
			names.Insert(name)
			errs.Add(checkName(at.Child(list).Key(string(name)), name)...)
		}
	}
	for _, name := range sets.List(names) {
		refuse := func(list, format string, args ...any) {
			errs.Invalid(at.Child(list).Key(string(name)), check.Amount(lists[list][name]), fmt.Sprintf(format, args...))
		}
		for _, order := range [...]struct{ low, high, blame, format string }{
			{"min", "max", "min", "min value %s is greater than max value %s"},
			{"min", "defaultRequest", "defaultRequest", "min value %s is greater than default request value %s"},
			{"defaultRequest", "max", "defaultRequest", "default request value %s is greater than max value %s"},
			{"defaultRequest", "default", "defaultRequest", "default request value %s is greater than default limit value %s"},
			{"min", "default", "default", "min value %s is greater than default value %s"},
			{"default", "max", "default", "default value %s is greater than max value %s"},
		} {
			low, hasLow := lists[order.low][name]
			if high, hasHigh := lists[order.high][name]; hasLow && hasHigh && check.Compare(low, high) > 0 {
				refuse(order.blame, order.format, check.Amount(low), check.Amount(high))
			}
		}
		if ratio, set := item.MaxLimitRequestRatio[name]; set {
			if check.Compare(ratio, *resource.NewQuantity(1, resource.DecimalSI)) < 0 {
				refuse("maxLimitRequestRatio", "ratio %s is less than 1", check.Amount(ratio))
			}
			low, hasLow := item.Min[name]
			high, hasHigh := item.Max[name]
			if widest := high.AsApproximateFloat64() / low.AsApproximateFloat64(); hasLow && hasHigh && ratio.AsApproximateFloat64() > widest {
				refuse("maxLimitRequestRatio", "ratio %s is greater than max/min = %f", check.Amount(ratio), widest)
			}
		}
		limit, hasLimit := item.Default[name]
		request, hasRequest := item.DefaultRequest[name]
		if fixed := !check.IsNativeResource(name) || check.IsHugePages(name); fixed && hasLimit && hasRequest && check.Compare(limit, request) != 0 {
			refuse("defaultRequest", "default value %s must equal to defaultRequest value %s in %s", check.Amount(limit), check.Amount(request), name)
		}
	}
}
