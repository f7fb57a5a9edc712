package check

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// The helpers here take quantities by value, since many of a Quantity's methods write
// to their receiver.

// Compare orders two quantities without writing to either.
func Compare(a, b resource.Quantity) int {
	a = a.DeepCopy()
	return a.Cmp(b.DeepCopy())
}

// Amount spells a quantity without writing to it.
func Amount(q resource.Quantity) string { return q.String() }

// IsHugePages reports whether a resource is huge pages of some size.
func IsHugePages(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// IsNativeResource reports whether Kubernetes itself defines a resource.
func IsNativeResource(name corev1.ResourceName) bool {
	return !strings.Contains(string(name), "/") || strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// IsExtendedResource reports whether a resource is a third party's, and fit for quota.
func IsExtendedResource(name corev1.ResourceName) bool {
	const quota = corev1.DefaultResourceRequestsPrefix
	return !IsNativeResource(name) && !strings.HasPrefix(string(name), quota) && len(content.IsLabelKey(quota+string(name))) == 0
}

// IsObjectCount reports whether a resource counts API objects.
func IsObjectCount(name corev1.ResourceName) bool {
	switch name {
	case corev1.ResourcePods, corev1.ResourceQuotas, corev1.ResourceServices, corev1.ResourceReplicationControllers,
		corev1.ResourceSecrets, corev1.ResourceConfigMaps, corev1.ResourcePersistentVolumeClaims,
		corev1.ResourceServicesNodePorts, corev1.ResourceServicesLoadBalancers:
		return true
	}
	return false
}

// Quantity checks an amount of the named resource.
func (e *Errors) Quantity(at *field.Path, name corev1.ResourceName, amount resource.Quantity) {
	if amount.Sign() < 0 {
		e.Invalid(at, Amount(amount), apivalidation.IsNegativeErrorMsg)
	}
	if (IsObjectCount(name) || IsExtendedResource(name)) && amount.MilliValue()%1000 != 0 {
		e.Invalid(at, Amount(amount), "must be an integer")
	}
}
