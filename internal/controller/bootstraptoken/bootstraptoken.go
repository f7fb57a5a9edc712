// Package bootstraptoken deletes the Secrets of bootstrap tokens that have expired.
package bootstraptoken

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth/authn"
	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// Clean is the controller.
func Clean(env *loop.Env) {
	queue := loop.NewQueue(env, func(key object.Key) loop.Plan { return decide(client.Get[*corev1.Secret](env, key), env.Now()) })
	loop.Watch(env, client.Scope{Namespace: metav1.NamespaceSystem}, func(old, secret *corev1.Secret) {
		if latest := loop.Latest(old, secret); latest.Type == corev1.SecretTypeBootstrapToken {
			queue.Add(object.KeyOf(latest))
		}
	})
}

func decide(secret *corev1.Secret, now time.Time) loop.Plan {
	if secret == nil || secret.Type != corev1.SecretTypeBootstrapToken || secret.DeletionTimestamp != nil {
		return loop.Plan{}
	}
	if at, expires := authn.BootstrapExpiry(secret); !expires || now.Before(at) {
		return loop.Plan{WakeAt: at}
	}
	unchanged := &metav1.Preconditions{UID: &secret.UID, ResourceVersion: &secret.ResourceVersion}
	return loop.Do(loop.Write(client.DeleteWith(secret, metav1.DeleteOptions{Preconditions: unchanged})))
}
