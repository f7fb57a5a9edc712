// Package tokensecret looks after the Secrets that hold a ServiceAccount's lasting token.
package tokensecret

import (
	"bytes"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

var byAccount = &object.Index{Values: func(obj object.Object) []string {
	if secret := obj.(*corev1.Secret); holdsToken(secret) {
		return []string{accountOf(secret).Name}
	}
	return nil
}}

func holdsToken(secret *corev1.Secret) bool {
	return secret != nil && secret.Type == corev1.SecretTypeServiceAccountToken
}

func accountOf(secret *corev1.Secret) object.Key {
	return object.Key{Namespace: secret.Namespace, Name: secret.Annotations[corev1.ServiceAccountNameKey]}
}

func lists(account *corev1.ServiceAccount, secret string) bool {
	return account != nil && slices.ContainsFunc(account.Secrets, func(ref corev1.ObjectReference) bool { return ref.Name == secret })
}

// newQueue returns a queue of the Secrets that hold tokens, fed by their changes and their accounts'.
func newQueue(env *loop.Env, decide func(*corev1.Secret, *corev1.ServiceAccount) loop.Plan, deleted func(*corev1.Secret)) *loop.Queue[object.Key] {
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan {
		secret := client.Get[*corev1.Secret](env, key)
		if !holdsToken(secret) || secret.DeletionTimestamp != nil {
			return loop.Plan{}
		}
		return decide(secret, client.Get[*corev1.ServiceAccount](env, accountOf(secret)))
	})
	loop.Watch(env, client.Scope{}, func(old, secret *corev1.Secret) {
		if latest := loop.Latest(old, secret); holdsToken(latest) {
			queue.Add(object.KeyOf(latest))
		}
		if secret == nil && holdsToken(old) {
			deleted(old)
		}
	})
	loop.Watch(env, client.Scope{}, func(old, account *corev1.ServiceAccount) {
		account = loop.Latest(old, account)
		for _, secret := range client.List[*corev1.Secret](env, object.Query{Namespace: account.Namespace, Index: byAccount, Value: account.Name}) {
			queue.Add(object.KeyOf(secret))
		}
	})
	return queue
}

func remove(secret *corev1.Secret) loop.Plan {
	unchanged := &metav1.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}
	return loop.Do(loop.Write(client.DeleteWith(secret, metav1.DeleteOptions{Preconditions: unchanged})))
}

// Issue returns the token for a Secret of an account.
type Issue func(account *corev1.ServiceAccount, secret string) (string, error)

// Filler returns the controller that fills such Secrets, and deletes those without an
// account. rootCA is in PEM.
func Filler(issue Issue, rootCA []byte) loop.Component {
	type mention struct {
		account object.Key
		secret  string
	}
	return func(env *loop.Env) {
		mentions := loop.NewQueue(env, func(m mention) loop.Plan {
			account := client.Get[*corev1.ServiceAccount](env, m.account)
			if !lists(account, m.secret) || client.Get[*corev1.Secret](env, object.Key{Namespace: account.Namespace, Name: m.secret}) != nil {
				return loop.Plan{}
			}
			account = object.Copy(account)
			account.Secrets = slices.DeleteFunc(account.Secrets, func(ref corev1.ObjectReference) bool { return ref.Name == m.secret })
			return loop.Do(loop.Write(client.Update(account)))
		})
		newQueue(env,
			func(secret *corev1.Secret, account *corev1.ServiceAccount) loop.Plan {
				return fill(secret, account, issue, rootCA)
			},
			func(gone *corev1.Secret) { mentions.Add(mention{accountOf(gone), gone.Name}) })
	}
}

func fill(secret *corev1.Secret, account *corev1.ServiceAccount, issue Issue, rootCA []byte) loop.Plan {
	if uid := secret.Annotations[corev1.ServiceAccountUIDKey]; account == nil || uid != "" && uid != string(account.UID) {
		return remove(secret)
	}
	lacks := func(key string) bool { return len(secret.Data[key]) == 0 }
	if !lacks(corev1.ServiceAccountTokenKey) && !lacks(corev1.ServiceAccountNamespaceKey) && bytes.Equal(secret.Data[corev1.ServiceAccountRootCAKey], rootCA) {
		return loop.Plan{}
	}
	filled := object.Copy(secret)
	if filled.Data == nil {
		filled.Data = map[string][]byte{}
	}
	filled.Annotations[corev1.ServiceAccountUIDKey], filled.Data[corev1.ServiceAccountRootCAKey] = string(account.UID), rootCA
	if lacks(corev1.ServiceAccountNamespaceKey) {
		filled.Data[corev1.ServiceAccountNamespaceKey] = []byte(secret.Namespace)
	}
	var plan loop.Plan
	if lacks(corev1.ServiceAccountTokenKey) {
		plan = loop.Do(loop.Effect(func(context.Context) error {
			token, err := issue(account, secret.Name)
			filled.Data[corev1.ServiceAccountTokenKey] = []byte(token)
			return err
		}))
	}
	return plan.Then(loop.Write(client.Update(filled)))
}
