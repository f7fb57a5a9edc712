package api

import (
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/authz"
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
		asked.Status = w.api.Authorizer.Rules(w.User, asked.Spec.Namespace)
	}
	w.result.Object, w.result.Created = obj, true
	return nil
}

func (w *attempt) decideFor(spec *authorizationv1.SubjectAccessReviewSpec) authorizationv1.SubjectAccessReviewStatus {
	user := &auth.User{Name: spec.User, UID: spec.UID, Groups: spec.Groups, Extra: auth.CopyExtra[[]string](spec.Extra)}
	return w.decide(user, spec.ResourceAttributes, spec.NonResourceAttributes)
}

func (w *attempt) decide(user *auth.User, resource *authorizationv1.ResourceAttributes, path *authorizationv1.NonResourceAttributes) authorizationv1.SubjectAccessReviewStatus {
	decision := w.Authorize(w.ctx, authz.ActionOf(user, resource, path))
	status := authorizationv1.SubjectAccessReviewStatus{Allowed: decision.Allowed, Denied: decision.Denied, Reason: decision.Reason}
	if decision.Err != nil {
		status.EvaluationError = decision.Err.Error()
	}
	return status
}

// mayCreate refuses an update or apply that would create its object, to a user who may only change one.
func (w *attempt) mayCreate() error {
	action := auth.Action{User: w.User, Verb: string(Create), Resource: w.Kind.Resource(), Version: w.Kind.Version, Key: w.Key}
	if decision := w.Authorize(w.ctx, action); !decision.Allowed {
		return action.Refusal(decision)
	}
	return nil
}
