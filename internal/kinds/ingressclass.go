package kinds

import (
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// IngressClass names the controller that serves some Ingresses.
var IngressClass = define(Info{
	Group: networkingv1.GroupName, Version: "v1", Kind: "IngressClass", Plural: "ingressclasses",
}, Rules[*networkingv1.IngressClass]{
	Default: func(c *networkingv1.IngressClass) {
		if c.Spec.Parameters != nil {
			fill.Nil(&c.Spec.Parameters.Scope, networkingv1.IngressClassParametersReferenceScopeCluster)
		}
	},
	PrepareCreate:  func(c *networkingv1.IngressClass, _ time.Time) { c.Generation = 1 },
	PrepareUpdate:  func(c, old *networkingv1.IngressClass) { countChange(&c.ObjectMeta, &c.Spec, &old.Spec) },
	ValidateCreate: validateIngressClass,
	ValidateUpdate: revalidate(validateIngressClass, func(errs *check.Errors, c, old *networkingv1.IngressClass) {
		errs.Immutable(specPath.Child("controller"), c.Spec.Controller, old.Spec.Controller)
	}),
	Columns: columns{nameColumn, column("Controller", "The controller of the class."), column("Parameters", "The object that configures it."), ageColumn},
	Row: func(c *networkingv1.IngressClass, now time.Time) metav1.TableRow {
		name, parameters := c.Name, none
		if c.Annotations[networkingv1.AnnotationIsDefaultIngressClass] == "true" {
			name += " (default)"
		}
		if p := c.Spec.Parameters; p != nil {
			parameters = schema.GroupKind{Group: ptr.Deref(p.APIGroup, ""), Kind: p.Kind}.String() + "/" + p.Name
		}
		return row(name, c.Spec.Controller, parameters, age(c.CreationTimestamp, now))
	},
})

func validateIngressClass(c *networkingv1.IngressClass) field.ErrorList {
	errs := checkCoreMeta(&c.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	errs.MaxLength(specPath.Child("controller"), c.Spec.Controller, 250)
	errs.Add(validation.IsDomainPrefixedPath(specPath.Child("controller"), c.Spec.Controller)...)
	at, p := specPath.Child("parameters"), c.Spec.Parameters
	if p == nil {
		return errs.List
	}
	checkTypedReference(&errs, at, p.APIGroup, p.Kind, p.Name)
	check.OneOf(&errs, at.Child("scope"), *p.Scope, "Cluster", "Namespace")
	switch at := at.Child("namespace"); {
	case *p.Scope == "Cluster" && p.Namespace != nil:
		errs.Forbidden(at, "`parameters.scope` is set to 'Cluster'")
	case *p.Scope == "Namespace" && p.Namespace == nil:
		errs.Required(at, "`parameters.scope` is set to 'Namespace'")
	case *p.Scope == "Namespace":
		errs.Text(at, *p.Namespace, content.IsDNS1123Label)
	}
	return errs.List
}
