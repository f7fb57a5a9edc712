package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/auth/authn"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

const (
	tokenSubresource    = "token"
	defaultTokenSeconds = 3600
)

// TokenRequestKind is the kind of a ServiceAccount's token subresource.
var TokenRequestKind = authenticationv1.SchemeGroupVersion.WithKind("TokenRequest")

// issueToken answers a TokenRequest. Since that stores nothing, a dry run gets a token too.
func (w *attempt) issueToken() error {
	asked := w.Object.(*authenticationv1.TokenRequest).DeepCopy()
	account, err := w.admitTokenRequest(asked)
	if err != nil {
		return err
	}
	subject := authn.Subject{Namespace: w.Key.Namespace, Account: *authn.RefTo(account)}
	if ref := asked.Spec.BoundObjectRef; ref != nil {
		if err := w.bindToken(&subject, ref); err != nil {
			return err
		}
	}
	issuer, seconds := w.api.Authenticator, asked.Spec.ExpirationSeconds
	if limit := int64(issuer.MaxTokenLifetime / time.Second); limit > 0 && *seconds > limit {
		w.Warn(fmt.Sprintf("requested expiration of %d seconds shortened to %d seconds", *seconds, limit))
		*seconds = limit
	}
	from, lifetime := asked.CreationTimestamp.Time, time.Duration(*seconds)*time.Second
	asked.Status = authenticationv1.TokenRequestStatus{ExpirationTimestamp: metav1.NewTime(from.Add(lifetime))}
	w.result.Object, w.result.Created = asked, true
	id := string(w.api.newUID())
	w.Annotate("authentication.kubernetes.io/issued-credential-id", "JTI="+id)
	asked.Status.Token, err = issuer.Issue(id, subject, asked.Spec.Audiences, from, lifetime)
	return err
}

// admitTokenRequest completes and checks a request, and returns its account.
func (w *attempt) admitTokenRequest(asked *authenticationv1.TokenRequest) (object.Object, error) {
	if err := w.place(asked); err != nil {
		return nil, err
	}
	if asked.Name != "" && asked.Name != w.Key.Name {
		return nil, invalidTokenRequest(w.Key.Name, field.Invalid(field.NewPath("metadata", "name"), asked.Name, "must match the service account name if specified"))
	}
	asked.SetGroupVersionKind(TokenRequestKind)
	asked.Name, asked.Status = w.Key.Name, authenticationv1.TokenRequestStatus{}
	defaultExpiry(&asked.Spec)
	if err := w.admit(mutating, asked, nil); err != nil {
		return nil, err
	}
	account := w.Get(kinds.ServiceAccount.Resource(), w.Key)
	if account == nil {
		return nil, apierrors.NewNotFound(kinds.ServiceAccount.Resource(), w.Key.Name)
	}
	if asked.UID != "" && asked.UID != account.GetUID() {
		return nil, apierrors.NewConflict(authenticationv1.Resource("TokenRequest"), w.Key.Name,
			fmt.Errorf("the UID in the token request (%s) does not match the UID of the service account (%s)", asked.UID, account.GetUID()))
	}
	// A webhook may have changed anything.
	asked.Namespace, asked.Name, asked.UID = w.Key.Namespace, w.Key.Name, account.GetUID()
	asked.CreationTimestamp = metav1.NewTime(w.api.now().Truncate(time.Second))
	if len(asked.Spec.Audiences) == 0 {
		asked.Spec.Audiences = slices.Clone(w.api.Authenticator.Audiences)
	}
	switch seconds, path := defaultExpiry(&asked.Spec), field.NewPath("spec", "expirationSeconds"); {
	case seconds < authn.MinTokenSeconds:
		return nil, invalidTokenRequest("", field.Invalid(path, seconds, "may not specify a duration less than 10 minutes"))
	case seconds > authn.MaxTokenSeconds:
		return nil, invalidTokenRequest("", field.Invalid(path, seconds, "may not specify a duration larger than 2^32 seconds"))
	}
	return account, w.admit(validating, asked, nil)
}

func defaultExpiry(spec *authenticationv1.TokenRequestSpec) int64 {
	if spec.ExpirationSeconds == nil {
		spec.ExpirationSeconds = new(int64(defaultTokenSeconds))
	}
	return *spec.ExpirationSeconds
}

func invalidTokenRequest(name string, problem *field.Error) error {
	return invalid(TokenRequestKind.GroupKind(), name, field.ErrorList{problem})
}

// bindToken adds to a subject the object that its token is to die with.
func (w *attempt) bindToken(subject *authn.Subject, ref *authenticationv1.BoundObjectReference) error {
	gvk := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	kind := map[string]*kinds.Kind{"Pod": kinds.Pod, "Secret": kinds.Secret, "Node": kinds.Node}[gvk.Kind]
	if kind == nil || gvk.Group != "" {
		return apierrors.NewBadRequest("cannot bind token to object of type " + gvk.String())
	}
	key := object.Key{Name: ref.Name}
	if kind.Namespaced {
		key.Namespace = subject.Namespace
	}
	found := w.Get(kind.Resource(), key)
	switch bound := found.(type) {
	case nil:
		return apierrors.NewNotFound(kind.Resource(), ref.Name)
	case *corev1.Secret:
		subject.Secret = authn.RefTo(bound)
	case *corev1.Node:
		subject.Node = authn.RefTo(bound)
	case *corev1.Pod:
		if bound.Spec.ServiceAccountName != subject.Account.Name {
			return apierrors.NewBadRequest(fmt.Sprintf("cannot bind token for serviceaccount %q to pod running with different serviceaccount name.", subject.Account.Name))
		}
		subject.Pod = authn.RefTo(bound)
		if node := w.Get(kinds.Node.Resource(), object.Key{Name: bound.Spec.NodeName}); node != nil {
			subject.Node = authn.RefTo(node)
		} else if bound.Spec.NodeName != "" {
			subject.Node = &authn.Ref{Name: bound.Spec.NodeName}
		}
	}
	if ref.UID != "" && ref.UID != found.GetUID() {
		return apierrors.NewConflict(object.Resource{Resource: gvk.Kind}, ref.Name, fmt.Errorf(
			"the UID in the bound object reference (%s) does not match the UID in record. The object might have been deleted and then recreated", ref.UID))
	}
	return nil
}

// reviewToken answers a TokenReview.
func (w *attempt) reviewToken(asked *authenticationv1.TokenReview) error {
	if asked.Spec.Token == "" {
		return apierrors.NewBadRequest("token is required for TokenReview in authentication")
	}
	switch user, audiences, err := w.api.Authenticator.Token(w.ctx, asked.Spec.Token, asked.Spec.Audiences); {
	case err == nil:
		asked.Status = authenticationv1.TokenReviewStatus{Authenticated: true, User: user.Info(), Audiences: slices.Clone(audiences)}
	case errors.Is(err, authn.ErrUnknownToken):
		asked.Status = authenticationv1.TokenReviewStatus{Error: err.Error()}
	default:
		asked.Status = authenticationv1.TokenReviewStatus{Error: fmt.Sprintf("[%v, %v]", authn.ErrUnknownToken, err)}
	}
	return nil
}

// labelSecret is authn.Config.Label.
func (a *API) labelSecret(ctx context.Context, key object.Key, name, value string) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"labels": map[string]string{name: value}}})
	if err != nil {
		return err
	}
	return a.Write(ctx, Request{
		Verb: Patch, Kind: kinds.Secret, Key: key, Patch: patch, PatchType: types.MergePatchType, User: auth.Server, Manager: "kube-apiserver",
	})[0].Err
}
