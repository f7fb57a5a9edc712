// Package rootca publishes the cluster's certificate in every namespace.
package rootca

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const (
	name           = "kube-root-ca.crt"
	descriptionKey = "kubernetes.io/description"
	description    = "Contains a CA bundle that can be used to verify the kube-apiserver when using internal endpoints " +
		"such as the internal service IP or kubernetes.default.svc. No other usage is guaranteed across distributions of Kubernetes clusters."
)

// Publisher returns the controller for a certificate in PEM.
func Publisher(certificate []byte) loop.Component {
	data := map[string]string{"ca.crt": string(certificate)}
	return func(env *loop.Env) {
		queue := loop.NewQueue(env, func(namespace string) loop.Plan {
			if ns := client.Get[*corev1.Namespace](env, object.Key{Name: namespace}); ns == nil || ns.DeletionTimestamp != nil {
				return loop.Plan{}
			}
			return publish(namespace, client.Get[*corev1.ConfigMap](env, object.Key{Namespace: namespace, Name: name}), data)
		})
		loop.Watch(env, client.Scope{}, func(old, ns *corev1.Namespace) { queue.Add(loop.Latest(old, ns).Name) })
		loop.Watch(env, client.Scope{Name: name}, func(old, published *corev1.ConfigMap) { queue.Add(loop.Latest(old, published).Namespace) })
	}
}

func publish(namespace string, published *corev1.ConfigMap, data map[string]string) loop.Plan {
	if published == nil {
		return loop.Do(loop.Write(client.Create(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Annotations: map[string]string{descriptionKey: description}},
			Data:       data,
		})))
	}
	if maps.Equal(published.Data, data) && published.Annotations[descriptionKey] != "" {
		return loop.Plan{}
	}
	repaired := object.Copy(published)
	repaired.Data = data
	metav1.SetMetaDataAnnotation(&repaired.ObjectMeta, descriptionKey, description)
	return loop.Do(loop.Write(client.Update(repaired)))
}
