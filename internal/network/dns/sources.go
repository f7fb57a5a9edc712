package dns

import (
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

// entry is an object as a journal holds it.
type entry interface {
	object.Object
	Marshal() ([]byte, error)
	Unmarshal(data []byte) error
}

// source is a collection that a zone reads.
type source struct {
	resource object.Resource
	empty    func() entry
	// essence returns all that a zone reads of an object, but for its key.
	essence func(object.Object) entry
}

// sources are known in a journal by their places here.
var sources = []source{
	{
		resource: corev1.Resource("namespaces"),
		empty:    func() entry { return &corev1.Namespace{} },
		essence:  func(object.Object) entry { return &corev1.Namespace{} },
	},
	{
		resource: corev1.Resource("services"),
		empty:    func() entry { return &corev1.Service{} },
		essence:  func(obj object.Object) entry { return &corev1.Service{Spec: obj.(*corev1.Service).Spec} },
	},
	{
		resource: discoveryv1.Resource("endpointslices"),
		empty:    func() entry { return &discoveryv1.EndpointSlice{} },
		essence: func(obj object.Object) entry {
			slice := obj.(*discoveryv1.EndpointSlice)
			endpoints := make([]discoveryv1.Endpoint, len(slice.Endpoints))
			for i, e := range slice.Endpoints {
				endpoints[i] = discoveryv1.Endpoint{Addresses: e.Addresses, Hostname: e.Hostname, Conditions: e.Conditions}
			}
			return &discoveryv1.EndpointSlice{
				ObjectMeta:  metav1.ObjectMeta{Labels: map[string]string{discoveryv1.LabelServiceName: slice.Labels[discoveryv1.LabelServiceName]}},
				AddressType: slice.AddressType, Ports: slice.Ports, Endpoints: endpoints,
			}
		},
	},
}

// subject is an object of one of the sources.
type subject struct {
	source int
	key    object.Key
}

func watchSources(env *loop.Env, changed func(subject)) {
	for i, source := range sources {
		env.Watch(source.resource, client.Scope{}, func(old, obj object.Object) { changed(subject{i, object.KeyOf(loop.Latest(old, obj))}) })
	}
}
