package api

import (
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
		asked.Status.UserInfo = w.User.Info()
	case *authenticationv1.TokenReview:
		if err := w.reviewToken(asked); err != nil {
			return err
		}
	case *authorizationv1.SelfSubjectAccessReview:
		asked.Status = w.decide(w.User, asked.Spec.ResourceAttributes, asked.Spec.NonResourceAttributes)
	case *authorizationv1.SubjectAccessReview:
		asked.Status = w.decideFor(&asked.Spec)
	case *authorizationv1.LocalSubjectAccessReview:
		asked.Status = w.decideFor(&asked.Spec)
	case *authorizationv1.SelfSubjectRulesReview:
		if asked.Spec.Namespace == "" {
			return apierrors.NewBadRequest("no namespace on request")
		}
	}
	w.result.Object, w.result.Created = obj, true
	return nil
}

func (w *attempt) decideFor(spec *authorizationv1.SubjectAccessReviewSpec) authorizationv1.SubjectAccessReviewStatus {
	return w.decide(&auth.User{Name: spec.User, Groups: spec.Groups}, spec.ResourceAttributes, spec.NonResourceAttributes)
}

func (w *attempt) decide(user *auth.User, resource *authorizationv1.ResourceAttributes, path *authorizationv1.NonResourceAttributes) authorizationv1.SubjectAccessReviewStatus {
	action := auth.Action{User: user}
	if resource == nil {
		action.Verb, action.Path = path.Verb, path.Path
	} else {
		action.Verb, action.Subresource = resource.Verb, resource.Subresource
		action.Resource = object.Resource{Group: resource.Group, Resource: resource.Resource}
		action.Key = object.Key{Namespace: resource.Namespace, Name: resource.Name}
	}
	decision := w.Authorize(w.ctx, action)
	return authorizationv1.SubjectAccessReviewStatus{Allowed: decision.Allowed, Reason: decision.Reason}
}
