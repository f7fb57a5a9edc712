package kinds

import (
	"path"
	"strings"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/object"
)

// IPAddress claims the address that it is named after for another object.
var IPAddress = define(Info{
	Group: "networking.k8s.io", Version: "v1", Kind: "IPAddress", Plural: "ipaddresses", ShortNames: []string{"ip"},
}, Rules[*networkingv1.IPAddress]{
	ValidateCreate: validateIPAddress,
	ValidateUpdate: revalidate(validateIPAddress, func(errs *check.Errors, ip, old *networkingv1.IPAddress) {
		errs.Immutable(specPath.Child("parentRef"), ip.Spec.ParentRef, old.Spec.ParentRef)
	}),
	Columns: columns{nameColumn, column("ParentRef", "The object that has the address.")},
	Row: func(ip *networkingv1.IPAddress, _ time.Time) metav1.TableRow {
		parent := ip.Spec.ParentRef
		resource := object.Resource{Group: parent.Group, Resource: parent.Resource}
		return row(ip.Name, path.Join(strings.ToLower(resource.String()), parent.Namespace, parent.Name))
	},
})

func isCanonicalIP(name string, _ bool) (reasons []string) {
	for _, fault := range validation.IsValidIP(metadataPath, name) {
		reasons = append(reasons, fault.Detail)
	}
	return reasons
}

func validateIPAddress(ip *networkingv1.IPAddress) field.ErrorList {
	errs, at, parent := checkMeta(&ip.ObjectMeta, clusterScoped, isCanonicalIP), specPath.Child("parentRef"), ip.Spec.ParentRef
	if parent == nil {
		errs.Required(at, "")
		return errs.List
	}
	errs.OptionalText(at.Child("group"), parent.Group, content.IsDNS1123Subdomain)
	errs.RequiredText(at.Child("resource"), parent.Resource, content.IsPathSegmentName)
	errs.RequiredText(at.Child("name"), parent.Name, content.IsPathSegmentName)
	errs.OptionalText(at.Child("namespace"), parent.Namespace, content.IsPathSegmentName)
	return errs.List
}
