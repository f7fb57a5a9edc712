package authn

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/go-jose/go-jose/v4/jwt"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/object"
)

const legacyIssuer = "kubernetes/serviceaccount"

// The labels of a Secret that holds a token. Their values are days, as time.DateOnly has them.
const (
	LastUsedLabel     = "kubernetes.io/legacy-token-last-used"
	InvalidSinceLabel = "kubernetes.io/legacy-token-invalid-since"
)

var errWithdrawn = errors.New("Token has been invalidated")

// legacyToken never expires, and holds for as long as its Secret has it.
type legacyToken struct {
	Issuer     string    `json:"iss"`
	Subject    string    `json:"sub"`
	Namespace  string    `json:"kubernetes.io/serviceaccount/namespace"`
	Secret     string    `json:"kubernetes.io/serviceaccount/secret.name"`
	Account    string    `json:"kubernetes.io/serviceaccount/service-account.name"`
	AccountUID types.UID `json:"kubernetes.io/serviceaccount/service-account.uid"`

	sum  digest
	user *auth.User
	// noted is the day of the last attempt to label the Secret. There is one a day, since a
	// webhook may refuse it, or come back with this very token.
	noted atomic.Value
}

// IssueLegacy returns the token to keep in a Secret of an account's namespace.
func (a *Authenticator) IssueLegacy(account *corev1.ServiceAccount, secret string) (string, error) {
	return a.sign(&legacyToken{
		Issuer: legacyIssuer, Subject: auth.Account(object.KeyOf(account)).Name,
		Namespace: account.Namespace, Secret: secret, Account: account.Name, AccountUID: account.UID,
	})
}

func (a *Authenticator) verifyLegacy(token *jwt.JSONWebToken, sum digest) (bearer, error) {
	t := &legacyToken{sum: sum}
	if err := a.open(token, t); err != nil {
		return nil, err
	}
	t.user = auth.Account(object.Key{Namespace: t.Namespace, Name: t.Account})
	t.user.UID = string(t.AccountUID)
	return t, nil
}

func (t *legacyToken) check(ctx context.Context, a *Authenticator, wanted []string) (*auth.User, []string, error) {
	shared := common(a.Audiences, wanted)
	if len(shared) == 0 {
		return nil, nil, fmt.Errorf("token audiences %q is invalid for the target audiences %q", a.Audiences, wanted)
	}
	secret, _ := a.Cluster.Get(secrets, object.Key{Namespace: t.Namespace, Name: t.Secret}).(*corev1.Secret)
	if secret == nil || secret.DeletionTimestamp != nil || sha256.Sum256(secret.Data[corev1.ServiceAccountTokenKey]) != t.sum {
		return nil, nil, errWithdrawn
	}
	account := a.Cluster.Get(accounts, object.Key{Namespace: t.Namespace, Name: t.Account})
	if account == nil || account.GetDeletionTimestamp() != nil || account.GetUID() != t.AccountUID {
		return nil, nil, errWithdrawn
	}
	if today := a.Now().UTC().Format(time.DateOnly); secret.Labels[LastUsedLabel] != today && t.noted.Swap(today) != today {
		if err := a.Label(ctx, object.KeyOf(secret), LastUsedLabel, today); err != nil {
			a.Log.Debug("cannot note the use of a token", "secret", object.KeyOf(secret), "error", err)
		}
	}
	if secret.Labels[InvalidSinceLabel] != "" {
		return nil, nil, fmt.Errorf("the token in secret %s is marked invalid: remove its label %s to use it again", object.KeyOf(secret), InvalidSinceLabel)
	}
	return t.user, shared, nil
}
