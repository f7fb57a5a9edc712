package api

import (
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// review answers a request of a transient kind.
func (w *attempt) review() error {
	obj := object.Copy(w.Object)
	obj.GetObjectKind().SetGroupVersionKind(w.Kind.GroupVersionKind())
	if err := w.place(obj); err != nil {
		return err
	}
	if problems := w.Kind.ValidateCreate(obj); len(problems) > 0 {
		return invalid(w.Kind.GroupVersionKind().GroupKind(), "", problems)
	}
	switch asked := obj.(type) {
	case *corev1.Binding:
		forPod := *w.Request
		forPod.Kind, forPod.Key, forPod.Subresource = kinds.Pod, object.KeyOf(asked), bindingSubresource
		w.Request = &forPod
		return w.prepare()
	case *authenticationv1.SelfSubjectReview:
		asked.Status.UserInfo = authenticationv1.UserInfo{Username: w.User.Name, Groups: slices.Clone(w.User.Groups)}
	case *authenticationv1.TokenReview:
		if asked.Spec.Token == "" {
			return apierrors.NewBadRequest("token is required for TokenReview in authentication")
		}
		asked.Status = authenticationv1.TokenReviewStatus{Error: "Proa accepts no bearer tokens"}
	case *authorizationv1.SelfSubjectAccessReview:
		asked.Status = decide(w.User, asked.Spec.ResourceAttributes, asked.Spec.NonResourceAttributes)
	case *authorizationv1.SubjectAccessReview:
		asked.Status = decideFor(&asked.Spec)
	case *authorizationv1.LocalSubjectAccessReview:
		asked.Status = decideFor(&asked.Spec)
	case *authorizationv1.SelfSubjectRulesReview:
		if asked.Spec.Namespace == "" {
			return apierrors.NewBadRequest("no namespace on request")
		}
		asked.Status = auth.Rules(w.User)
	}
	w.result.Object, w.result.Created = obj, true
	return nil
}

func decideFor(spec *authorizationv1.SubjectAccessReviewSpec) authorizationv1.SubjectAccessReviewStatus {
	return decide(&auth.User{Name: spec.User, Groups: spec.Groups}, spec.ResourceAttributes, spec.NonResourceAttributes)
}

func decide(user *auth.User, resource *authorizationv1.ResourceAttributes, path *authorizationv1.NonResourceAttributes) authorizationv1.SubjectAccessReviewStatus {
	action := auth.Action{User: user}
	if resource == nil {
		action.Verb, action.Path = path.Verb, path.Path
	} else {
		action.Verb, action.Subresource = resource.Verb, resource.Subresource
		action.Resource = object.Resource{Group: resource.Group, Resource: resource.Resource}
		action.Key = object.Key{Namespace: resource.Namespace, Name: resource.Name}
	}
	decision := auth.Authorize(action)
	return authorizationv1.SubjectAccessReviewStatus{Allowed: decision.Allowed, Reason: decision.Reason}
}
