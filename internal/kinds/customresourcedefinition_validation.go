package kinds

import (
	"crypto/x509"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

func validateDefinition(d *definition) field.ErrorList {
	errs := checkMeta(&d.ObjectMeta, clusterScoped, func(name string, prefix bool) []string {
		faults := apivalidation.NameIsDNSSubdomain(name, prefix)
		if name != d.Spec.Names.Plural+"."+d.Spec.Group {
			faults = append(faults, `must be spec.names.plural+"."+spec.group`)
		}
		return faults
	})
	checkDefinition(&errs, d, nil)
	return errs.List
}

func validateDefinitionUpdate(d, old *definition) field.ErrorList {
	errs := checkMetaUpdate(&d.ObjectMeta, &old.ObjectMeta)
	checkDefinition(&errs, d, old)
	if apihelpers.IsCRDConditionTrue(old, apiextensionsv1.Established) {
		errs.Immutable(specPath.Child("scope"), d.Spec.Scope, old.Spec.Scope)
		errs.Immutable(specPath.Child("names", "kind"), d.Spec.Names.Kind, old.Spec.Names.Kind)
		if bundle := conversionBundle(d); !usableBundle(bundle) && usableBundle(conversionBundle(old)) {
			errs.Invalid(specPath.Child("conversion", "webhookClientConfig", "caBundle"), bundle,
				"unable to load root certificates: unable to parse bytes as PEM block")
		}
	}
	errs.Immutable(specPath.Child("group"), d.Spec.Group, old.Spec.Group)
	errs.Immutable(specPath.Child("names", "plural"), d.Spec.Names.Plural, old.Spec.Names.Plural)
	return errs.List
}

func validateDefinitionStatus(d, old *definition) field.ErrorList {
	errs := checkMetaUpdate(&d.ObjectMeta, &old.ObjectMeta)
	checkDefinitionNames(&errs, statusPath.Child("acceptedNames"), &d.Status.AcceptedNames)
	return errs.List
}

// checkDefinition takes a nil old on a create.
func checkDefinition(errs *check.Errors, d, old *definition) {
	switch at, group := specPath.Child("group"), d.Spec.Group; {
	case !errs.Present(at, group):
	case validation.IsDNS1123Subdomain(group) != nil:
		errs.Text(at, group, inOneFault("", validation.IsDNS1123Subdomain))
	case !strings.Contains(group, "."):
		errs.Invalid(at, group, "should be a domain with at least one dot")
	}
	check.RequiredOneOf(errs, specPath.Child("scope"), d.Spec.Scope, apiextensionsv1.ClusterScoped, apiextensionsv1.NamespaceScoped)
	at, names := specPath.Child("names"), &d.Spec.Names
	errs.Present(at.Child("plural"), names.Plural)
	errs.Present(at.Child("singular"), names.Singular)
	errs.Present(at.Child("kind"), names.Kind)
	errs.Present(at.Child("listKind"), names.ListKind)
	checkDefinitionNames(errs, at, names)

	// Clients know the faults by their paths in this form, where what all versions share stands once.
	var spec apiextensions.CustomResourceDefinitionSpec
	if err := apiextensionsv1.Convert_v1_CustomResourceDefinitionSpec_To_apiextensions_CustomResourceDefinitionSpec(&d.Spec, &spec, nil); err != nil {
		errs.Invalid(specPath, field.OmitValueType{}, err.Error())
		return
	}
	checkDefinedVersions(errs, &spec, old == nil || !sameSchemas(d, old))
	checkConversion(errs, specPath.Child("conversion"), spec.Conversion)
	checkStoredVersions(errs, d)
	checkApproval(errs, d, old)
	if d.Spec.PreserveUnknownFields {
		errs.Invalid(specPath.Child("preserveUnknownFields"), true,
			"cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead")
	}
}

// inOneFault joins all that a format finds wrong.
func inOneFault(preface string, format check.Format) check.Format {
	return func(text string) []string {
		if faults := format(text); len(faults) > 0 {
			return []string{preface + strings.Join(faults, ",")}
		}
		return nil
	}
}

func checkDefinitionNames(errs *check.Errors, at *field.Path, names *apiextensionsv1.CustomResourceDefinitionNames) {
	word := inOneFault("", validation.IsDNS1035Label)
	kind := inOneFault("may have mixed case, but should otherwise match: ", func(text string) []string {
		return validation.IsDNS1035Label(strings.ToLower(text))
	})
	errs.OptionalText(at.Child("plural"), names.Plural, word)
	errs.OptionalText(at.Child("singular"), names.Singular, word)
	errs.OptionalText(at.Child("kind"), names.Kind, kind)
	errs.OptionalText(at.Child("listKind"), names.ListKind, kind)
	if names.Kind != "" && names.Kind == names.ListKind {
		errs.Invalid(at.Child("listKind"), names.ListKind, "kind and listKind may not be the same")
	}
	for i, name := range names.ShortNames {
		errs.Text(at.Child("shortNames").Index(i), name, word)
	}
	for i, name := range names.Categories {
		errs.Text(at.Child("categories").Index(i), name, word)
	}
}

func checkConversion(errs *check.Errors, at *field.Path, conversion *apiextensions.CustomResourceConversion) {
	check.RequiredOneOf(errs, at.Child("strategy"), conversion.Strategy, apiextensions.NoneConverter, apiextensions.WebhookConverter)
	clientAt, client := at.Child("webhookClientConfig"), conversion.WebhookClientConfig
	reviewsAt, reviews := at.Child("conversionReviewVersions"), conversion.ConversionReviewVersions
	if conversion.Strategy != apiextensions.WebhookConverter {
		const why = "should not be set when strategy is not set to Webhook"
		if client != nil {
			errs.Forbidden(clientAt, why)
		}
		if len(reviews) > 0 {
			errs.Forbidden(reviewsAt, why)
		}
		return
	}

	if client == nil {
		errs.Required(clientAt, "required when strategy is set to Webhook")
	} else {
		config := admissionv1.WebhookClientConfig{URL: client.URL}
		if s := client.Service; s != nil {
			config.Service = &admissionv1.ServiceReference{Namespace: s.Namespace, Name: s.Name, Path: s.Path, Port: &s.Port}
		}
		checkAdmissionClient(errs, clientAt, &config)
	}
	seen := sets.New[string]()
	for i, version := range reviews {
		if check.Repeats(seen, version) {
			errs.Invalid(reviewsAt.Index(i), version, "duplicate version")
		} else {
			errs.Text(reviewsAt.Index(i), version, validation.IsDNS1035Label)
		}
	}
	if len(reviews) == 0 {
		errs.Required(reviewsAt, "")
	} else if !seen.HasAny("v1", "v1beta1") {
		errs.Invalid(reviewsAt, reviews, "must include at least one of v1, v1beta1")
	}
}

func conversionBundle(d *definition) []byte {
	if c := d.Spec.Conversion; c != nil && c.Webhook != nil && c.Webhook.ClientConfig != nil {
		return c.Webhook.ClientConfig.CABundle
	}
	return nil
}

func usableBundle(bundle []byte) bool {
	return len(bundle) == 0 || x509.NewCertPool().AppendCertsFromPEM(bundle)
}

func checkStoredVersions(errs *check.Errors, d *definition) {
	at, stored := statusPath.Child("storedVersions"), d.Status.StoredVersions
	if len(stored) == 0 {
		errs.Invalid(at, stored, "must have at least one stored version")
		return
	}
	declared := sets.New[string]()
	for _, version := range d.Spec.Versions {
		// A stored version vouches only for the first of its name.
		if repeated := check.Repeats(declared, version.Name); version.Storage && (repeated || !slices.Contains(stored, version.Name)) {
			errs.Invalid(at, stored, "must have the storage version "+version.Name)
		}
	}
	for i, name := range stored {
		if !declared.Has(name) {
			errs.Invalid(at.Index(i), name, "missing from spec.versions; "+name+" was previously a storage version, and must remain in spec.versions "+
				"until a storage migration ensures no data remains persisted in "+name+" and removes "+name+" from status.storedVersions")
		}
	}
}

// checkApproval guards the groups that belong to Kubernetes itself.
func checkApproval(errs *check.Errors, d, old *definition) {
	if !apihelpers.IsProtectedCommunityGroup(d.Spec.Group) {
		return
	}
	state, why := apihelpers.GetAPIApprovalState(d.Annotations)
	if old != nil {
		if before, _ := apihelpers.GetAPIApprovalState(old.Annotations); before == state {
			return
		}
	}
	switch at := metadataPath.Child("annotations").Key(apiextensionsv1.KubeAPIApprovedAnnotation); state {
	case apihelpers.APIApproved, apihelpers.APIApprovalBypassed:
	case apihelpers.APIApprovalMissing:
		errs.Required(at, why)
	default:
		errs.Invalid(at, d.Annotations[apiextensionsv1.KubeAPIApprovedAnnotation], why)
	}
}
