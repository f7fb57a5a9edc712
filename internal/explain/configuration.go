package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/nearest"
	"github.com/proa-project/proa/internal/object"
)

// reference is a spec's need of a ConfigMap or a Secret, or of some keys in one. Name points into the spec.
type reference struct {
	kind string
	name *string
	keys []string
}

type references []reference

func (all *references) add(kind string, name *string, optional *bool, keys ...string) {
	if !ptr.Deref(optional, false) {
		*all = append(*all, reference{kind, name, keys})
	}
}

func variablesOf(c *corev1.Container) (all references) {
	for _, from := range c.EnvFrom {
		if ref := from.ConfigMapRef; ref != nil {
			all.add("ConfigMap", &ref.Name, ref.Optional)
		} else if ref := from.SecretRef; ref != nil {
			all.add("Secret", &ref.Name, ref.Optional)
		}
	}
	for _, variable := range c.Env {
		from := ptr.Deref(variable.ValueFrom, corev1.EnvVarSource{})
		if ref := from.ConfigMapKeyRef; ref != nil {
			all.add("ConfigMap", &ref.Name, ref.Optional, ref.Key)
		} else if ref := from.SecretKeyRef; ref != nil {
			all.add("Secret", &ref.Name, ref.Optional, ref.Key)
		}
	}
	return all
}

func mountsOf(spec *corev1.PodSpec) (all references) {
	keys := func(items []corev1.KeyToPath) (keys []string) {
		for _, item := range items {
			keys = append(keys, item.Key)
		}
		return keys
	}
	for _, volume := range spec.Volumes {
		if v := volume.ConfigMap; v != nil {
			all.add("ConfigMap", &v.Name, v.Optional, keys(v.Items)...)
		} else if v := volume.Secret; v != nil {
			all.add("Secret", &v.SecretName, v.Optional, keys(v.Items)...)
		}
		for _, source := range ptr.Deref(volume.Projected, corev1.ProjectedVolumeSource{}).Sources {
			if v := source.ConfigMap; v != nil {
				all.add("ConfigMap", &v.Name, v.Optional, keys(v.Items)...)
			} else if v := source.Secret; v != nil {
				all.add("Secret", &v.Name, v.Optional, keys(v.Items)...)
			}
		}
	}
	return all
}

func (q *inquiry) missingMounts(pod *corev1.Pod) []Problem {
	said := ""
	if event := q.event(pod, "", "FailedMount"); event != nil {
		said = event.Message
	}
	return q.missing(pod, mountsOf(&pod.Spec), said)
}

// missing checks a Pod's references. Secrets are not read, so for their keys it goes by what the node said.
func (q *inquiry) missing(pod *corev1.Pod, all references, said string) (problems []Problem) {
	for _, ref := range all {
		resource, key := corev1.Resource(strings.ToLower(ref.kind)+"s"), object.Key{Namespace: pod.Namespace, Name: *ref.name}
		var found object.Object
		seen := q.sees(func() { found = q.Get(resource, key) })
		if seen && found == nil || !seen && strings.Contains(said, fmt.Sprintf("%s %q not found", strings.ToLower(ref.kind), key.Name)) {
			problems = append(problems, q.missingSource(pod, ref.kind, key, all))
			continue
		}
		for _, name := range ref.keys {
			if problem, lacks := missingKey(found, name, said); lacks {
				problems = append(problems, problem)
			}
		}
	}
	return problems
}

func (q *inquiry) missingSource(pod *corev1.Pod, kind string, key object.Key, needs references) Problem {
	problem := Problem{Cause: MissingConfiguration, Chain: absent("", kind, key), Summary: fmt.Sprintf("The %s %s does not exist in the namespace %s.", kind, key.Name, key.Namespace)}
	for _, near := range nearest.Matches(key.Name, q.names(corev1.Resource(strings.ToLower(kind)+"s"), key.Namespace)) {
		problem.Fixes = append(problem.Fixes, q.change(pod, fmt.Sprintf("If %s was meant, name that.", near), func(spec *corev1.PodSpec) {
			all := mountsOf(spec)
			for _, c := range containersOf(spec) {
				all = append(all, variablesOf(c)...)
			}
			for _, ref := range all {
				if ref.kind == kind && *ref.name == key.Name {
					*ref.name = near
				}
			}
		}))
	}
	var literals []string
	for _, ref := range needs {
		for _, name := range ref.keys {
			if literal := "--from-literal=" + name + "=<VALUE>"; ref.kind == kind && *ref.name == key.Name && !slices.Contains(literals, literal) {
				literals = append(literals, literal)
			}
		}
	}
	if literals == nil {
		literals = []string{"--from-literal=<KEY>=<VALUE>"}
	}
	what := map[string]string{"ConfigMap": "configmap", "Secret": "secret generic"}[kind]
	problem.Fixes = append(problem.Fixes, fix("Create it. The Pod then starts by itself.", createNamed(what, key, literals...)...))
	return problem
}

func missingKey(source object.Object, name, said string) (problem Problem, lacks bool) {
	field := "stringData"
	switch source := source.(type) {
	case *corev1.ConfigMap:
		keys := slices.Concat(slices.Sorted(maps.Keys(source.Data)), slices.Sorted(maps.Keys(source.BinaryData)))
		field, lacks, problem.Evidence = "data", !slices.Contains(keys, name), []string{fmt.Sprintf("Its keys are [%s].", some(keys))}
	case *corev1.Secret:
		lacks = strings.Contains(said, fmt.Sprintf("key %s in Secret %v", name, object.KeyOf(source))) || strings.HasSuffix(said, "secret key: "+name)
		problem.Evidence = []string{"The node says: " + said}
	}
	if lacks {
		problem.Cause, problem.Summary = MissingConfiguration, fmt.Sprintf("The %s %s has no key %s.", refTo(source).Kind, source.GetName(), name)
		problem.Chain = []Link{{refTo(source), "lacks the key " + name}}
		problem.Fixes = []Fix{fix("Add it. The Pod then starts by itself.", patch(source, "<VALUE>", field, name))}
	}
	return problem, lacks
}

func (q *inquiry) unconfigured(c container, waiting corev1.ContainerStateWaiting) []Problem {
	if problems := q.missing(c.pod, variablesOf(c.Container), waiting.Message); problems != nil {
		return problems
	}
	problem := Problem{Cause: ContainerConfiguration, Summary: fmt.Sprintf("%v cannot be set up.", c), Evidence: nonEmpty(waiting.Message), Fixes: q.rollBack(c.pod)}
	if strings.Contains(waiting.Message, "runAsNonRoot") {
		const nobody = 65532
		problem.Summary = fmt.Sprintf("%v must not run as root, and its image does not name another user by number.", c)
		problem.Fixes = []Fix{q.change(c.pod, "Give it a user, one that the image can work as.", c.edited(func(c *corev1.Container) {
			c.SecurityContext = cmp.Or(c.SecurityContext, &corev1.SecurityContext{})
			c.SecurityContext.RunAsUser = new(int64(nobody))
		}))}
	}
	return []Problem{problem}
}

func (q *inquiry) unpulled(c container, waiting corev1.ContainerStateWaiting) []Problem {
	problem := Problem{Cause: ImagePull, Summary: fmt.Sprintf("The image %s cannot be pulled.", c.Image), Evidence: nonEmpty(waiting.Message)}
	if event := q.eventOf(c, "Failed to pull", "Failed"); event != nil {
		problem.Evidence = q.quote(event)
	}
	said := strings.ToLower(strings.Join(problem.Evidence, " "))
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(said, word) })
	}
	login := func(name string) []Command {
		return createNamed("secret docker-registry", object.Key{Namespace: c.pod.Namespace, Name: name}, "--docker-server=<REGISTRY>", "--docker-username=<USER>", "--docker-password=<PASSWORD>")
	}
	for _, secret := range c.pod.Spec.ImagePullSecrets {
		if q.lacks(inspect.Secrets, object.Key{Namespace: c.pod.Namespace, Name: secret.Name}) {
			problem.Evidence = append(problem.Evidence, fmt.Sprintf("Its pull secret %s does not exist.", secret.Name))
			problem.Fixes = append(problem.Fixes, fix("Create the pull secret.", login(secret.Name)...))
		}
	}
	switch {
	case waiting.Reason == "InvalidImageName":
		problem.Summary = fmt.Sprintf("%q is not the name of an image.", c.Image)
	case waiting.Reason == "ErrImageNeverPull":
		problem.Summary = fmt.Sprintf("The node %s lacks the image %s, and imagePullPolicy is Never.", c.pod.Spec.NodeName, c.Image)
		problem.Fixes = append(problem.Fixes, q.change(c.pod, "Load the image on the node, or let it be pulled.", c.edited(func(c *corev1.Container) { c.ImagePullPolicy = corev1.PullIfNotPresent })))
	case says("unauthorized", "denied", "forbidden", "authorization failed", "no basic auth"):
		problem.Summary = fmt.Sprintf("The registry refuses the image %s. Many answer alike for one that is private and one that does not exist.", c.Image)
		if len(c.pod.Spec.ImagePullSecrets) == 0 {
			use := q.change(c.pod, "", func(spec *corev1.PodSpec) { spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: "registry"}} })
			problem.Fixes = append(problem.Fixes, fix("If it is private, give the Pod a login.", append(login("registry"), use.Commands...)...))
		}
	case says("no such host", "dial tcp", "timeout", "x509", "connection refused"):
		problem.Summary = fmt.Sprintf("The registry of the image %s cannot be reached from the Pod's node.", c.Image)
	case says("not found", "manifest unknown", "manifest_unknown", "name_unknown"):
		problem.Summary = fmt.Sprintf("The registry has no image %s.", c.Image)
	}
	problem.Fixes = slices.Concat(problem.Fixes, q.rollBack(c.pod), []Fix{q.change(c.pod, "Name an image that can be had.", c.edited(func(c *corev1.Container) { c.Image = "<IMAGE>" }))})
	return []Problem{problem}
}
