package selfdescription

import (
	"maps"
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
)

const managedLabel = "kube-aggregator.kubernetes.io/automanaged"

// keepLocalServices keeps an APIService for each group and version that Proa serves, unless
// a user has made one of that name.
func keepLocalServices(env *loop.Env) {
	queue := loop.NewQueue(env, func(struct{}) loop.Plan {
		wanted := localServices(client.List[*apiextensionsv1.CustomResourceDefinition](env, object.Query{}))
		var steps []loop.Step
		for _, found := range client.List[*registrationv1.APIService](env, object.Query{}) {
			if wanted[found.Name] == nil && found.Labels[managedLabel] != "" && found.Spec.Service == nil && found.DeletionTimestamp == nil {
				steps = append(steps, loop.Write(client.Delete(found)))
			}
			delete(wanted, found.Name)
		}
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			steps = append(steps, loop.Write(client.Create(wanted[name])))
		}
		return loop.Do(steps...)
	})
	loop.Watch(env, client.Scope{}, func(_, _ *registrationv1.APIService) { queue.Add(struct{}{}) })
	loop.Watch(env, client.Scope{}, func(_, _ *apiextensionsv1.CustomResourceDefinition) { queue.Add(struct{}{}) })
	queue.Add(struct{}{})
}

func localServices(definitions []*apiextensionsv1.CustomResourceDefinition) map[string]*registrationv1.APIService {
	services := map[string]*registrationv1.APIService{}
	add := func(group, version, managed string, versionPriority int32) {
		if name := version + "." + group; services[name] == nil && group != registrationv1.GroupName {
			services[name] = &registrationv1.APIService{
				ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{managedLabel: managed}},
				Spec:       registrationv1.APIServiceSpec{Group: group, Version: version, GroupPriorityMinimum: kinds.GroupPriority(group), VersionPriority: versionPriority},
			}
		}
	}
	for _, kind := range kinds.Builtin {
		add(kind.Group, kind.Version, "onstart", kinds.BuiltinVersionPriority)
	}
	for _, definition := range definitions {
		for _, version := range definition.Spec.Versions {
			if version.Served {
				add(definition.Spec.Group, version.Name, "true", kinds.CustomVersionPriority)
			}
		}
	}
	return services
}
