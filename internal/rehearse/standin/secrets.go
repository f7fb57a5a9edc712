package standin

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/object"
)

// blankType is that of a Secret whose keys are unknown. It gets each one that a Pod asks for.
const blankType corev1.SecretType = "sim.proa/blank"

// Blank returns a Secret to stand for one of which only the name may be known.
func Blank(of metav1.ObjectMeta) *corev1.Secret {
	return &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: of.Namespace, Name: of.Name, UID: of.UID, Labels: of.Labels},
		Type:       blankType,
	}
}

// IsBlank reports whether an object was made by Blank.
func IsBlank(obj object.Object) bool {
	secret, is := obj.(*corev1.Secret)
	return is && secret.Type == blankType
}

func (s *standIns) watchSecrets() {
	wanted, began := map[object.Key]map[string][]byte{}, s.env.Now().Truncate(time.Second)
	queue := loop.NewQueue(s.env, func(key object.Key) loop.Plan { return s.decideSecret(key, wanted[key]) })
	loop.Watch(s.env, client.Scope{}, func(_, _ *corev1.Secret) {})
	loop.Watch(s.env, client.Scope{}, func(old, pod *corev1.Pod) {
		if old != nil {
			return
		}
		eachSecret(&pod.Spec, func(name string, keys ...string) {
			key := object.Key{Namespace: pod.Namespace, Name: name}
			if queue.Add(key); wanted[key] == nil {
				wanted[key] = map[string][]byte{}
			}
			for _, each := range keys {
				if wanted[key][each] == nil && !s.InventSecrets && !pod.CreationTimestamp.Time.Before(began) && IsBlank(s.env.Get(corev1.Resource("secrets"), key)) {
					s.Tell("The Secret %s is taken to have the key %s, which no copied Pod uses.", key, each)
				}
				wanted[key][each] = []byte("unknown")
			}
		})
	})
}

func (s *standIns) decideSecret(key object.Key, data map[string][]byte) loop.Plan {
	switch found := client.Get[*corev1.Secret](s.env, key); {
	case found == nil && s.InventSecrets:
		s.Tell("The Secret %s is taken to exist.", key)
		blank := Blank(metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name})
		blank.Data = maps.Clone(data)
		return loop.Do(loop.Write(client.Create(blank)))
	case found != nil && IsBlank(found) && len(found.Data) < len(data):
		filled := object.Shallow(found)
		filled.Data = maps.Clone(data)
		return loop.Do(loop.Write(client.Update(filled)))
	}
	return loop.Plan{}
}

// eachSecret tells of the Secrets, and the keys in them, without which a Pod does not start.
func eachSecret(spec *corev1.PodSpec, need func(name string, keys ...string)) {
	for i := range spec.Volumes {
		for _, source := range volume.Sources(&spec.Volumes[i]) {
			if secret := source.Secret; secret != nil && !ptr.Deref(secret.Optional, false) {
				need(secret.Name)
				for _, item := range secret.Items {
					need(secret.Name, item.Key)
				}
			}
		}
		if csi := spec.Volumes[i].CSI; csi != nil && csi.NodePublishSecretRef != nil {
			need(csi.NodePublishSecretRef.Name)
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, from := range container.EnvFrom {
			if ref := from.SecretRef; ref != nil && !ptr.Deref(ref.Optional, false) {
				need(ref.Name)
			}
		}
		for _, variable := range container.Env {
			if from := variable.ValueFrom; from != nil && from.SecretKeyRef != nil && !ptr.Deref(from.SecretKeyRef.Optional, false) {
				need(from.SecretKeyRef.Name, from.SecretKeyRef.Key)
			}
		}
	}
}
