package kinds

import (
	"reflect"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

// The questions that the server answers and does not store.
var (
	Binding = question(Info{Kind: "Binding", Plural: "bindings", Namespaced: true}, func(*check.Errors, *corev1.Binding) {})

	SelfSubjectReview = question(Info{Group: authenticationv1.GroupName, Kind: "SelfSubjectReview", Plural: "selfsubjectreviews"},
		func(*check.Errors, *authenticationv1.SelfSubjectReview) {})

	TokenReview = question(Info{Group: authenticationv1.GroupName, Kind: "TokenReview", Plural: "tokenreviews"},
		func(*check.Errors, *authenticationv1.TokenReview) {})

	SelfSubjectRulesReview = question(Info{Group: authorizationv1.GroupName, Kind: "SelfSubjectRulesReview", Plural: "selfsubjectrulesreviews"},
		func(*check.Errors, *authorizationv1.SelfSubjectRulesReview) {})

	SelfSubjectAccessReview = question(Info{Group: authorizationv1.GroupName, Kind: "SelfSubjectAccessReview", Plural: "selfsubjectaccessreviews"},
		func(errs *check.Errors, r *authorizationv1.SelfSubjectAccessReview) {
			checkAccessQuestion(errs, r.ObjectMeta, r.Spec.ResourceAttributes, r.Spec.NonResourceAttributes)
		})

	SubjectAccessReview = question(Info{Group: authorizationv1.GroupName, Kind: "SubjectAccessReview", Plural: "subjectaccessreviews"},
		func(errs *check.Errors, r *authorizationv1.SubjectAccessReview) {
			checkSubjectQuestion(errs, r.ObjectMeta, &r.Spec)
		})

	LocalSubjectAccessReview = question(
		Info{Group: authorizationv1.GroupName, Kind: "LocalSubjectAccessReview", Plural: "localsubjectaccessreviews", Namespaced: true},
		func(errs *check.Errors, r *authorizationv1.LocalSubjectAccessReview) {
			checkSubjectQuestion(errs, r.ObjectMeta, &r.Spec)
			if asked := r.Spec.ResourceAttributes; asked != nil && asked.Namespace != r.Namespace {
				errs.Invalid(specPath.Child("resourceAttributes", "namespace"), asked.Namespace, "must match metadata.namespace")
			}
			if r.Spec.NonResourceAttributes != nil {
				errs.Invalid(specPath.Child("nonResourceAttributes"), r.Spec.NonResourceAttributes, "disallowed on this kind of request")
			}
		})
)

func question[S any, T pointerTo[S]](info Info, validate func(*check.Errors, T)) *Kind {
	info.Version, info.Transient = "v1", true
	return define(info, Rules[T]{ValidateCreate: func(obj T) field.ErrorList {
		var errs check.Errors
		validate(&errs, obj)
		return errs.List
	}})
}

func checkSubjectQuestion(errs *check.Errors, meta metav1.ObjectMeta, spec *authorizationv1.SubjectAccessReviewSpec) {
	checkAccessQuestion(errs, meta, spec.ResourceAttributes, spec.NonResourceAttributes)
	if spec.User == "" && len(spec.Groups) == 0 {
		errs.Invalid(specPath.Child("user"), spec.User, "at least one of user or group must be specified")
	}
}

func checkAccessQuestion(errs *check.Errors, meta metav1.ObjectMeta, resource *authorizationv1.ResourceAttributes, path *authorizationv1.NonResourceAttributes) {
	if resource != nil && path != nil {
		errs.Invalid(specPath.Child("nonResourceAttributes"), path, "cannot be specified in combination with resourceAttributes")
	}
	if resource == nil && path == nil {
		errs.Invalid(specPath.Child("resourceAttributes"), resource, "exactly one of nonResourceAttributes or resourceAttributes must be specified")
	}
	if meta.Namespace, meta.ManagedFields = "", nil; !reflect.ValueOf(meta).IsZero() {
		errs.Invalid(field.NewPath("metadata"), meta, "must be empty")
	}
}
