package node

import (
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/volume"
	"github.com/proa-project/proa/internal/object"
)

var (
	configMaps     = client.ResourceOf[*corev1.ConfigMap]()
	secrets        = client.ResourceOf[*corev1.Secret]()
	services       = client.ResourceOf[*corev1.Service]()
	runtimeClasses = client.ResourceOf[*nodev1.RuntimeClass]()
	apiService     = object.Key{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}
)

// reference is something that a Pod's volumes or environment are made from. A node watches
// just these, since it has no right to the rest.
type reference struct {
	resource object.Resource
	scope    client.Scope
}

type referenceWatch struct {
	*loop.Subscription
	pods []*podState
}

func (a *agent) referencesOf(state *podState) []reference {
	pod := state.pod
	references := []reference{{services, client.Scope{Namespace: apiService.Namespace, Name: apiService.Name}}}
	add := func(resource object.Resource, name string) {
		if ref := (reference{resource, client.Scope{Namespace: pod.Namespace, Name: name}}); !slices.Contains(references, ref) {
			references = append(references, ref)
		}
	}
	if linksServices(pod) && !a.simulated() {
		add(services, "")
	}
	for _, v := range a.usedVolumes(state) {
		for _, source := range volume.Sources(v) {
			if source.ConfigMap != nil {
				add(configMaps, source.ConfigMap.Name)
			} else if source.Secret != nil {
				add(secrets, source.Secret.Name)
			}
		}
	}
	for _, ref := range pod.Spec.ImagePullSecrets {
		if ref.Name != "" {
			add(secrets, ref.Name)
		}
	}
	if name := ptr.Deref(pod.Spec.RuntimeClassName, ""); name != "" {
		references = append(references, reference{runtimeClasses, client.Scope{Name: name}})
	}
	for _, m := range state.everyone() {
		container := m.spec
		for _, source := range container.EnvFrom {
			if source.ConfigMapRef != nil {
				add(configMaps, source.ConfigMapRef.Name)
			} else if source.SecretRef != nil {
				add(secrets, source.SecretRef.Name)
			}
		}
		for _, variable := range container.Env {
			switch from := variable.ValueFrom; {
			case from == nil:
			case from.ConfigMapKeyRef != nil:
				add(configMaps, from.ConfigMapKeyRef.Name)
			case from.SecretKeyRef != nil:
				add(secrets, from.SecretKeyRef.Name)
			}
		}
	}
	return references
}

// follow watches what a Pod refers to. That can grow.
func (a *agent) follow(state *podState) {
	for _, ref := range a.referencesOf(state) {
		a.followOne(state, ref)
	}
}

func (a *agent) followOne(state *podState, ref reference) {
	if slices.Contains(state.references, ref) || state.immutables[ref] != nil {
		return
	}
	state.references = append(state.references, ref)
	if a.references[ref] == nil {
		a.references[ref] = a.watchReference(ref)
	}
	a.references[ref].pods = append(a.references[ref].pods, state)
}

func referenceTo[T object.Object](key object.Key) reference {
	return reference{client.ResourceOf[T](), client.Scope{Namespace: key.Namespace, Name: key.Name}}
}

// errUnsynced says that a Pod will be decided again when a watch has caught up.
var errUnsynced = errors.New("the node has yet to hear from the API")

// fetch reads, and from now on follows, something that a Pod refers to by way of other objects.
func fetch[T object.Object](a *agent, state *podState, key object.Key) (obj T, err error) {
	ref := referenceTo[T](key)
	if a.followOne(state, ref); state.immutables[ref] == nil && !a.references[ref].Synced() {
		return obj, errUnsynced
	}
	return client.Get[T](a.readerFor(state), key), nil
}

func (a *agent) watchReference(ref reference) *referenceWatch {
	watch := &referenceWatch{}
	watch.Subscription = a.env.Watch(ref.resource, ref.scope, func(_, obj object.Object) {
		if ref.resource == services {
			return // read only when a container starts
		}
		for _, state := range watch.pods {
			state.volumesCurrent, state.devices.retryAt = false, time.Time{}
			for _, c := range state.containers {
				if c.image != nil { // so it is the configuration that it waits for
					c.retryAt = time.Time{}
				}
			}
			a.lifecycles.Add(state.uid)
		}
		if immutable(obj) {
			a.keep(ref, obj)
		}
	})
	watch.OnSynced(func() {
		for _, state := range watch.pods {
			a.lifecycles.Add(state.uid)
		}
	})
	return watch
}

func immutable(obj object.Object) bool {
	switch typed := obj.(type) {
	case *corev1.ConfigMap:
		return isTrue(typed.Immutable)
	case *corev1.Secret:
		return isTrue(typed.Immutable)
	}
	return false
}

// keep ends the watch on an immutable object. Its Pods have it as it is, even if it is deleted.
func (a *agent) keep(ref reference, obj object.Object) {
	for _, state := range a.references[ref].pods {
		if state.immutables == nil {
			state.immutables = map[reference]object.Object{}
		}
		state.immutables[ref] = obj
		state.references = slices.DeleteFunc(state.references, func(other reference) bool { return other == ref })
	}
	a.references[ref].Cancel()
	delete(a.references, ref)
}

// podReader reads the cluster as one Pod sees it.
type podReader struct {
	client.Reader
	*podState
}

func (a *agent) readerFor(state *podState) client.Reader { return podReader{a.env, state} }

func (r podReader) Get(resource object.Resource, key object.Key) object.Object {
	if kept := r.immutables[reference{resource, client.Scope{Namespace: key.Namespace, Name: key.Name}}]; kept != nil {
		return kept
	}
	return r.Reader.Get(resource, key)
}

func (a *agent) unfollow(state *podState) {
	for len(state.references) > 0 {
		a.drop(state, state.references[0])
	}
}

func (a *agent) drop(state *podState, ref reference) {
	state.references = slices.DeleteFunc(state.references, func(other reference) bool { return other == ref })
	watch := a.references[ref]
	if watch.pods = slices.DeleteFunc(watch.pods, func(other *podState) bool { return other == state }); len(watch.pods) == 0 {
		watch.Cancel()
		delete(a.references, ref)
	}
}

func (a *agent) referencesSynced(state *podState) bool {
	return !slices.ContainsFunc(state.references, func(ref reference) bool { return !a.references[ref].Synced() })
}
