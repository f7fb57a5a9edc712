// Package serviceaccount keeps a default ServiceAccount in every namespace.
package serviceaccount

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const name = "default"

// Run is the controller as a component.
func Run(env *loop.Env) {
	queue := loop.NewQueue(env, func(namespace string) loop.Plan {
		ns := client.Get[*corev1.Namespace](env, object.Key{Name: namespace})
		if ns == nil || ns.DeletionTimestamp != nil || client.Get[*corev1.ServiceAccount](env, object.Key{Namespace: namespace, Name: name}) != nil {
			return loop.Plan{}
		}
		return loop.Do(loop.Write(client.Create(&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})))
	})
	loop.Watch(env, client.Scope{}, func(old, ns *corev1.Namespace) { queue.Add(loop.Latest(old, ns).Name) })
	loop.Watch(env, client.Scope{Name: name}, func(old, account *corev1.ServiceAccount) { queue.Add(loop.Latest(old, account).Namespace) })
}
