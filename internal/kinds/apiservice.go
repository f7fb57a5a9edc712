package kinds

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// APIService says who serves one version of an API group: Proa, or a server behind a Service.
var APIService = define(Info{
	Group: registrationv1.GroupName, Version: "v1", Kind: "APIService", Plural: "apiservices", Categories: []string{"api-extensions"},
	StorageName: "apiregistration.k8s.io/apiservices", NeedsResourceVersion: true,
}, Rules[*registrationv1.APIService]{
	Default: func(s *registrationv1.APIService) {
		if s.Spec.Service != nil {
			fill.Nil(&s.Spec.Service.Port, 443)
		}
	},
	PrepareCreate: func(s *registrationv1.APIService, now time.Time) {
		if s.Status = (registrationv1.APIServiceStatus{}); s.Spec.Service == nil {
			s.Status.Conditions = []registrationv1.APIServiceCondition{LocallyAvailable}
			s.Status.Conditions[0].LastTransitionTime = metav1.NewTime(now)
		}
	},
	PrepareUpdate:  func(s, old *registrationv1.APIService) { s.Status = old.Status },
	ValidateCreate: validateAPIService,
	ValidateUpdate: func(s, old *registrationv1.APIService) field.ErrorList {
		return append(apivalidation.ValidateObjectMetaUpdate(&s.ObjectMeta, &old.ObjectMeta, field.NewPath("metadata")), validateAPIService(s)...)
	},
	Subresources: map[string]Subresource[*registrationv1.APIService]{"status": {
		Ignores: []string{"spec", "metadata"},
		Prepare: func(s, old *registrationv1.APIService) {
			s.Spec, s.Labels, s.Annotations, s.Finalizers, s.OwnerReferences = old.Spec, old.Labels, old.Annotations, old.Finalizers, old.OwnerReferences
		},
		Validate: func(s, old *registrationv1.APIService) field.ErrorList {
			errs := apivalidation.ValidateObjectMetaUpdate(&s.ObjectMeta, &old.ObjectMeta, field.NewPath("metadata"))
			for i, c := range s.Status.Conditions {
				if c.Status != registrationv1.ConditionTrue && c.Status != registrationv1.ConditionFalse && c.Status != registrationv1.ConditionUnknown {
					errs = append(errs, field.NotSupported(statusPath.Child("conditions").Index(i).Child("status"), c.Status, []string{"True", "False", "Unknown"}))
				}
			}
			return errs
		},
	}},
	Columns: columns{nameColumn, column("Service", "Who serves it."), column("Available", "Whether it answers."), ageColumn},
	Row: func(s *registrationv1.APIService, now time.Time) metav1.TableRow {
		service, available := "Local", string(registrationv1.ConditionUnknown)
		if s.Spec.Service != nil {
			service = s.Spec.Service.Namespace + "/" + s.Spec.Service.Name
		}
		for _, c := range s.Status.Conditions {
			if c.Type != registrationv1.Available {
				continue
			}
			if available = string(c.Status); c.Status != registrationv1.ConditionTrue && c.Reason != "" {
				available = fmt.Sprintf("%s (%s)", c.Status, c.Reason)
			}
		}
		return metav1.TableRow{Cells: []any{s.Name, service, available, age(s.CreationTimestamp, now)}}
	},
})

// LocallyAvailable is the condition of an APIService that Proa serves itself.
var LocallyAvailable = registrationv1.APIServiceCondition{
	Type: registrationv1.Available, Status: registrationv1.ConditionTrue, Reason: "Local", Message: "Local APIServices are always available",
}

func validateAPIService(s *registrationv1.APIService) field.ErrorList {
	spec := &s.Spec
	errs := check.Errors{List: apivalidation.ValidateObjectMeta(&s.ObjectMeta, false, func(name string, _ bool) []string {
		if problems := content.IsPathSegmentName(name); len(problems) > 0 || name == spec.Version+"."+spec.Group {
			return problems
		}
		return []string{fmt.Sprintf("must be `spec.version+\".\"+spec.group`: %q", spec.Version+"."+spec.Group)}
	}, field.NewPath("metadata"))}

	if spec.Group != "" {
		errs.Invalid(specPath.Child("group"), spec.Group, validation.IsDNS1123Subdomain(spec.Group)...)
	} else if spec.Version != "v1" {
		errs.Add(field.Required(specPath.Child("group"), "only v1 may have an empty group and it better be legacy kube"))
	}
	errs.Invalid(specPath.Child("version"), spec.Version, validation.IsDNS1035Label(spec.Version)...)
	if spec.GroupPriorityMinimum <= 0 || spec.GroupPriorityMinimum > 20000 {
		errs.Invalid(specPath.Child("groupPriorityMinimum"), spec.GroupPriorityMinimum, "must be positive and less than 20000")
	}
	if spec.VersionPriority <= 0 || spec.VersionPriority > 1000 {
		errs.Invalid(specPath.Child("versionPriority"), spec.VersionPriority, "must be positive and less than 1000")
	}

	if spec.Service == nil {
		if len(spec.CABundle) > 0 {
			errs.Invalid(specPath.Child("caBundle"), fmt.Sprintf("%d bytes", len(spec.CABundle)), "local APIs may not have a caBundle")
		}
		if spec.InsecureSkipTLSVerify {
			errs.Invalid(specPath.Child("insecureSkipTLSVerify"), true, "local APIs may not have insecureSkipTLSVerify")
		}
		return errs.List
	}
	at := specPath.Child("service")
	if spec.Service.Namespace == "" {
		errs.Add(field.Required(at.Child("namespace"), ""))
	}
	if spec.Service.Name == "" {
		errs.Add(field.Required(at.Child("name"), ""))
	}
	errs.Invalid(at.Child("port"), *spec.Service.Port, validation.IsValidPortNum(int(*spec.Service.Port))...)
	if spec.InsecureSkipTLSVerify && len(spec.CABundle) > 0 {
		errs.Invalid(specPath.Child("insecureSkipTLSVerify"), true, "may not be true if caBundle is present")
	}
	return errs.List
}
