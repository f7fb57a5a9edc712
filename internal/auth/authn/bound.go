package authn

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

// The limits of the life that a TokenRequest may ask for.
const (
	MinTokenSeconds = 600
	MaxTokenSeconds = 1 << 32
)

const (
	// leeway is how long a token outlives its expiry, and the deletion time of what it is bound to.
	leeway = time.Minute
	// A Pod's token that asks for mountedLifetime lasts for extendedLifetime, for the sake
	// of programs that read the file only once.
	mountedLifetime  = 3607 * time.Second
	extendedLifetime = 365 * 24 * time.Hour

	extraPrefix  = "authentication.kubernetes.io/"
	credentialID = extraPrefix + "credential-id"
)

var (
	accounts = corev1.Resource("serviceaccounts")
	pods     = corev1.Resource("pods")
	secrets  = corev1.Resource("secrets")
	nodes    = corev1.Resource("nodes")

	errExpired     = errors.New("service account token has expired")
	errEarly       = errors.New("service account token is not valid yet")
	errInvalidated = errors.New("service account token has been invalidated")
)

// Ref names one object in a token.
type Ref struct {
	Name string    `json:"name"`
	UID  types.UID `json:"uid,omitempty"`
}

// RefTo returns the Ref of an object.
func RefTo(obj object.Object) *Ref { return &Ref{obj.GetName(), obj.GetUID()} }

// Subject is whom a token is for, and what it dies with. Beside a Pod, Node only tells where that runs.
type Subject struct {
	Namespace string `json:"namespace"`
	Account   Ref    `json:"serviceaccount"`
	Pod       *Ref   `json:"pod,omitempty"`
	Secret    *Ref   `json:"secret,omitempty"`
	Node      *Ref   `json:"node,omitempty"`
}

type boundClaims struct {
	jwt.Claims
	// Audiences hides the standard field, which would write a list of one as a string.
	Audiences  []string `json:"aud"`
	Kubernetes struct {
		Subject
		WarnAfter *jwt.NumericDate `json:"warnafter,omitempty"`
	} `json:"kubernetes.io"`
}

// Issue returns a token. id is to be unique to it.
func (a *Authenticator) Issue(id string, subject Subject, audiences []string, from time.Time, lifetime time.Duration) (string, error) {
	claims := boundClaims{Audiences: audiences, Claims: jwt.Claims{
		ID: id, Issuer: a.Issuers[0], Subject: auth.Account(subject.account()).Name,
		IssuedAt: jwt.NewNumericDate(from), NotBefore: jwt.NewNumericDate(from), Expiry: jwt.NewNumericDate(from.Add(lifetime)),
	}}
	claims.Kubernetes.Subject = subject
	if subject.Pod != nil && lifetime == mountedLifetime && len(common(audiences, a.Audiences)) == len(audiences) {
		claims.Kubernetes.WarnAfter, claims.Expiry = claims.Expiry, jwt.NewNumericDate(from.Add(extendedLifetime))
	}
	return a.sign(claims)
}

func (s *Subject) account() object.Key {
	return object.Key{Namespace: s.Namespace, Name: s.Account.Name}
}

type boundToken struct {
	Subject
	user        *auth.User
	audiences   []string
	from, until time.Time
}

func (a *Authenticator) verifyBound(token *jwt.JSONWebToken) (bearer, error) {
	var claims struct {
		jwt.Claims
		Subject Subject `json:"kubernetes.io"`
	}
	if err := a.open(token, &claims); err != nil {
		return nil, err
	}
	subject := claims.Subject
	user := auth.Account(subject.account())
	user.UID, user.Extra = string(subject.Account.UID), map[string][]string{}
	if claims.ID != "" {
		user.Extra[credentialID] = []string{"JTI=" + claims.ID}
	}
	for kind, ref := range map[string]*Ref{"pod": subject.Pod, "node": subject.Node} {
		if ref != nil {
			user.Extra[extraPrefix+kind+"-name"] = []string{ref.Name}
		}
		if ref != nil && ref.UID != "" {
			user.Extra[extraPrefix+kind+"-uid"] = []string{string(ref.UID)}
		}
	}
	return &boundToken{subject, user, claims.Audience, claims.NotBefore.Time(), claims.Expiry.Time()}, nil
}

func (t *boundToken) check(_ context.Context, a *Authenticator, wanted []string) (*auth.User, []string, error) {
	shared, now := common(t.audiences, wanted), a.Now()
	switch {
	case len(shared) == 0:
		return nil, nil, fmt.Errorf("token audiences %q is invalid for the target audiences %q", t.audiences, wanted)
	case now.After(t.until.Add(leeway)):
		return nil, nil, errExpired
	case now.Before(t.from.Add(-leeway)):
		return nil, nil, errEarly
	}
	account := a.Cluster.Get(accounts, t.account())
	switch {
	case account == nil:
		return nil, nil, apierrors.NewNotFound(accounts, t.Account.Name)
	case account.GetUID() != t.Account.UID:
		return nil, nil, fmt.Errorf("service account UID (%s) does not match claim (%s)", account.GetUID(), t.Account.UID)
	case pastDeletion(account, now):
		return nil, nil, fmt.Errorf("service account %s has been deleted", t.account())
	}
	if resource, key, uid := t.anchor(); key.Name != "" {
		if obj := a.Cluster.Get(resource, key); obj == nil || obj.GetUID() != uid || pastDeletion(obj, now) {
			return nil, nil, errInvalidated
		}
	}
	return t.user, shared, nil
}

// anchor returns the object that a token is bound to. The key is empty if there is none.
func (s *Subject) anchor() (object.Resource, object.Key, types.UID) {
	switch {
	case s.Pod != nil:
		return pods, object.Key{Namespace: s.Namespace, Name: s.Pod.Name}, s.Pod.UID
	case s.Secret != nil:
		return secrets, object.Key{Namespace: s.Namespace, Name: s.Secret.Name}, s.Secret.UID
	case s.Node != nil:
		return nodes, object.Key{Name: s.Node.Name}, s.Node.UID
	}
	return object.Resource{}, object.Key{}, ""
}

func pastDeletion(obj object.Object, now time.Time) bool {
	deleted := obj.GetDeletionTimestamp()
	return deleted != nil && now.After(deleted.Add(leeway))
}
