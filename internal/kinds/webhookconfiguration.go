package kinds

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/admission/dynamic/expression"
	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"

	"github.com/proa-project/proa/internal/object"
)

// MutatingWebhookConfiguration names servers that may change writes.
var MutatingWebhookConfiguration = define(admissionInfo("MutatingWebhookConfiguration", "mutatingwebhookconfigurations"), Rules[*admissionv1.MutatingWebhookConfiguration]{
	Default: func(c *admissionv1.MutatingWebhookConfiguration) {
		for i := range c.Webhooks {
			hook := &c.Webhooks[i]
			defaultAdmissionMatch(&hook.MatchPolicy, &hook.NamespaceSelector, &hook.ObjectSelector)
			defaultWebhookCall(&hook.FailurePolicy, &hook.TimeoutSeconds, hook.ClientConfig.Service, hook.Rules)
			fill.Nil(&hook.ReinvocationPolicy, admissionv1.NeverReinvocationPolicy)
		}
	},
	PrepareCreate: func(c *admissionv1.MutatingWebhookConfiguration, _ time.Time) { c.Generation = 1 },
	PrepareUpdate: func(c, old *admissionv1.MutatingWebhookConfiguration) {
		if !object.Equal(c.Webhooks, old.Webhooks) {
			c.Generation++
		}
	},
	ValidateCreate: validateMutatingWebhooks,
	ValidateUpdate: revalidate(validateMutatingWebhooks, nil),
	Columns:        webhookColumns,
	Row: func(c *admissionv1.MutatingWebhookConfiguration, now time.Time) metav1.TableRow {
		return row(c.Name, int64(len(c.Webhooks)), age(c.CreationTimestamp, now))
	},
})

// ValidatingWebhookConfiguration names servers that may refuse writes.
var ValidatingWebhookConfiguration = define(admissionInfo("ValidatingWebhookConfiguration", "validatingwebhookconfigurations"), Rules[*admissionv1.ValidatingWebhookConfiguration]{
	Default: func(c *admissionv1.ValidatingWebhookConfiguration) {
		for i := range c.Webhooks {
			hook := &c.Webhooks[i]
			defaultAdmissionMatch(&hook.MatchPolicy, &hook.NamespaceSelector, &hook.ObjectSelector)
			defaultWebhookCall(&hook.FailurePolicy, &hook.TimeoutSeconds, hook.ClientConfig.Service, hook.Rules)
		}
	},
	PrepareCreate: func(c *admissionv1.ValidatingWebhookConfiguration, _ time.Time) { c.Generation = 1 },
	PrepareUpdate: func(c, old *admissionv1.ValidatingWebhookConfiguration) {
		if !object.Equal(c.Webhooks, old.Webhooks) {
			c.Generation++
		}
	},
	ValidateCreate: validateValidatingWebhooks,
	ValidateUpdate: revalidate(validateValidatingWebhooks, nil),
	Columns:        webhookColumns,
	Row: func(c *admissionv1.ValidatingWebhookConfiguration, now time.Time) metav1.TableRow {
		return row(c.Name, int64(len(c.Webhooks)), age(c.CreationTimestamp, now))
	},
})

var webhookColumns = columns{nameColumn, countColumn("Webhooks", "How many webhooks the configuration holds."), ageColumn}

// AsMutating gives validating webhooks in the type of mutating ones, which has all their fields.
func AsMutating(hooks []admissionv1.ValidatingWebhook) []admissionv1.MutatingWebhook {
	widened := make([]admissionv1.MutatingWebhook, len(hooks))
	for i, h := range hooks {
		widened[i] = admissionv1.MutatingWebhook{
			Name: h.Name, ClientConfig: h.ClientConfig, Rules: h.Rules, FailurePolicy: h.FailurePolicy, MatchPolicy: h.MatchPolicy,
			NamespaceSelector: h.NamespaceSelector, ObjectSelector: h.ObjectSelector, SideEffects: h.SideEffects,
			TimeoutSeconds: h.TimeoutSeconds, AdmissionReviewVersions: h.AdmissionReviewVersions, MatchConditions: h.MatchConditions,
		}
	}
	return widened
}

func defaultWebhookCall(failure **admissionv1.FailurePolicyType, timeout **int32, service *admissionv1.ServiceReference, rules []admissionv1.RuleWithOperations) {
	fill.Nil(failure, admissionv1.Fail)
	fill.Nil(timeout, 10)
	if service != nil {
		fill.Nil(&service.Port, 443)
	}
	for i := range rules {
		fill.Nil(&rules[i].Scope, admissionv1.AllScopes)
	}
}

func validateMutatingWebhooks(c *admissionv1.MutatingWebhookConfiguration) field.ErrorList {
	return validateAdmissionWebhooks(&c.ObjectMeta, c.Webhooks)
}

func validateValidatingWebhooks(c *admissionv1.ValidatingWebhookConfiguration) field.ErrorList {
	return validateAdmissionWebhooks(&c.ObjectMeta, AsMutating(c.Webhooks))
}

func validateAdmissionWebhooks(meta *metav1.ObjectMeta, hooks []admissionv1.MutatingWebhook) field.ErrorList {
	errs := checkMeta(meta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	names, compiler := sets.New[string](), &expression.Compiler{}
	for i := range hooks {
		hook, at := &hooks[i], field.NewPath("webhooks").Index(i)
		errs.Add(validation.IsFullyQualifiedName(at.Child("name"), hook.Name)...)
		for j := range hook.Rules {
			checkAdmissionRule(&errs, at.Child("rules").Index(j), &hook.Rules[j])
		}
		check.OptionalOneOf(&errs, at.Child("failurePolicy"), hook.FailurePolicy, "Fail", "Ignore")
		check.OptionalOneOf(&errs, at.Child("matchPolicy"), hook.MatchPolicy, "Equivalent", "Exact")
		if hook.SideEffects == nil {
			errs.Required(at.Child("sideEffects"), "must specify one of None, NoneOnDryRun")
		}
		check.OptionalOneOf(&errs, at.Child("sideEffects"), hook.SideEffects, "None", "NoneOnDryRun")
		if seconds := *hook.TimeoutSeconds; seconds < 1 || seconds > 30 {
			errs.Invalid(at.Child("timeoutSeconds"), seconds, "the timeout value must be between 1 and 30 seconds")
		}
		errs.Selector(at.Child("namespaceSelector"), hook.NamespaceSelector)
		errs.Selector(at.Child("objectSelector"), hook.ObjectSelector)
		check.OptionalOneOf(&errs, at.Child("reinvocationPolicy"), hook.ReinvocationPolicy, "IfNeeded", "Never")
		checkAdmissionClient(&errs, at.Child("clientConfig"), &hook.ClientConfig)
		checkMatchConditions(&errs, at.Child("matchConditions"), hook.MatchConditions, compiler)
		checkAdmissionReviewVersions(&errs, at.Child("admissionReviewVersions"), hook.AdmissionReviewVersions)
		if hook.Name != "" && check.Repeats(names, hook.Name) {
			errs.Duplicate(at.Child("name"), hook.Name)
		}
	}
	return errs.List
}

func checkAdmissionReviewVersions(errs *check.Errors, at *field.Path, versions []string) {
	seen := sets.New[string]()
	for i, version := range versions {
		if check.Repeats(seen, version) {
			errs.Invalid(at.Index(i), version, "duplicate version")
		} else {
			errs.Text(at.Index(i), version, validation.IsDNS1035Label)
		}
	}
	if len(versions) == 0 {
		errs.Required(at, "must specify one of v1, v1beta1")
	} else if !slices.Contains(versions, "v1") && !slices.Contains(versions, "v1beta1") {
		errs.Invalid(at, versions, "must include at least one of v1, v1beta1")
	}
}

func checkAdmissionClient(errs *check.Errors, at *field.Path, config *admissionv1.WebhookClientConfig) {
	switch {
	case (config.URL == nil) == (config.Service == nil):
		errs.Required(at, "exactly one of url or service is required")
	case config.URL != nil:
		checkAdmissionURL(errs, at.Child("url"), *config.URL)
	default:
		checkAdmissionService(errs, at.Child("service"), config.Service)
	}
}

func checkAdmissionURL(errs *check.Errors, at *field.Path, text string) {
	const hint = "; desired format: https://host[/path]"
	address, err := url.Parse(text)
	if err != nil {
		errs.Required(at, "url must be a valid URL: "+err.Error()+hint)
		return
	}
	for _, part := range []struct {
		wrong         bool
		value, reason string
	}{
		{address.Scheme != "https", address.Scheme, "'https' is the only allowed URL scheme" + hint},
		{address.Host == "", "", "host must be specified" + hint},
		{address.User != nil, address.User.String(), "user information is not permitted in the URL"},
		{address.Fragment != "", address.Fragment, "fragments are not permitted in the URL"},
		{address.RawQuery != "", address.RawQuery, "query parameters are not permitted in the URL"},
	} {
		if part.wrong {
			errs.Invalid(at, part.value, part.reason)
		}
	}
}

func checkAdmissionService(errs *check.Errors, at *field.Path, service *admissionv1.ServiceReference) {
	// Upstream reports each of these two at the other's path, so a lone one also says which it is.
	switch {
	case service.Name == "" && service.Namespace == "":
		errs.Required(at.Child("name"), "")
		errs.Required(at.Child("namespace"), "")
	case service.Name == "":
		errs.Required(at.Child("namespace"), "the service's name is missing")
	case service.Namespace == "":
		errs.Required(at.Child("name"), "the service's namespace is missing")
	}
	for _, reason := range validation.IsValidPortNum(int(*service.Port)) {
		errs.Invalid(at.Child("port"), *service.Port, "port is not valid: "+reason)
	}
	if service.Path == nil || *service.Path == "" || *service.Path == "/" {
		return
	}
	path, at := *service.Path, at.Child("path")
	if path[0] != '/' {
		errs.Invalid(at, path, "must start with a '/'")
	}
	for i, segment := range strings.Split(strings.TrimSuffix(path[1:], "/"), "/") {
		if segment == "" {
			errs.Invalid(at, path, fmt.Sprintf("segment[%d] may not be empty", i))
			continue
		}
		for _, reason := range validation.IsDNS1123Subdomain(segment) {
			errs.Invalid(at, path, fmt.Sprintf("segment[%d]: %s", i, reason))
		}
	}
}
