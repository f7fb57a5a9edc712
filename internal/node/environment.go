package node

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/node/downward"
	"github.com/proa-project/proa/internal/object"
)

// variables is a container's environment.
type variables map[string]string

func (v variables) pairs() []string {
	pairs := make([]string, 0, len(v))
	for _, name := range slices.Sorted(maps.Keys(v)) {
		pairs = append(pairs, name+"="+v[name])
	}
	return pairs
}

func (v variables) expand(text string) string {
	return expand(text, func(name string) (string, bool) {
		value, set := v[name]
		return value, set
	})
}

// expand replaces $(NAME) where NAME is set, and $$ by $.
func expand(text string, lookUp func(name string) (value string, set bool)) string {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(text, "$")
		if out.WriteString(before); !found {
			return out.String()
		}
		end := strings.IndexByte(after, ')')
		if !strings.HasPrefix(after, "(") || end < 0 {
			out.WriteByte('$')
			text = strings.TrimPrefix(after, "$")
			continue
		}
		value, set := lookUp(after[1:end])
		if !set {
			value = "$" + after[:end+1]
		}
		out.WriteString(value)
		text = after[end+1:]
	}
}

func (v variables) expandAll(texts []string) []string {
	var expanded []string
	for _, text := range texts {
		expanded = append(expanded, v.expand(text))
	}
	return expanded
}

func linksServices(pod *corev1.Pod) bool {
	return pod.Spec.EnableServiceLinks == nil || *pod.Spec.EnableServiceLinks
}

// environment layers the variables of Services, then envFrom, then env.
func (a *agent) environment(state *podState, m member) (variables, error) {
	pod, container, env := state.pod, m.spec, variables{}
	env.link(client.Get[*corev1.Service](a.env, apiService))
	if linksServices(pod) && !a.simulated() { // no process would read them
		for _, service := range client.List[*corev1.Service](a.env, object.Query{Namespace: pod.Namespace}) {
			env.link(service)
		}
	}
	for _, source := range container.EnvFrom {
		var data map[string]string
		var err error
		if ref := source.ConfigMapRef; ref != nil {
			data, err = a.configMapData(state, ref.Name, ref.Optional)
		} else if ref := source.SecretRef; ref != nil {
			data, err = a.secretData(state, ref.Name, ref.Optional)
		}
		if err != nil {
			return nil, err
		}
		for name, value := range data {
			env[source.Prefix+name] = value
		}
	}
	for i, variable := range container.Env {
		if variable.ValueFrom == nil {
			env[variable.Name] = env.expand(variable.Value)
			continue
		}
		value, set, err := a.valueFrom(state, container, variable.ValueFrom)
		if read, fromFile := m.fileValues[i]; fromFile {
			value, set, err = read.value, read.set, read.err
		}
		if err != nil {
			return nil, err
		}
		if set {
			env[variable.Name] = value
		}
	}
	return env, nil
}

func (a *agent) valueFrom(state *podState, container *corev1.Container, from *corev1.EnvVarSource) (value string, set bool, err error) {
	pod := state.pod
	pick := func(data map[string]string, kind, name, key string, optional *bool) {
		if value, set = data[key]; !set && err == nil && !isTrue(optional) {
			err = fmt.Errorf("couldn't find key %s in %s %s/%s", key, kind, pod.Namespace, name)
		}
	}
	var data map[string]string
	switch {
	case from.FieldRef != nil:
		placed := object.Shallow(pod)
		a.place(&placed.Status, state)
		value, err = downward.Field(placed, from.FieldRef.FieldPath)
		return value, true, err
	case from.ResourceFieldRef != nil:
		value, err = downward.Resource(pod, container.Name, from.ResourceFieldRef, a.self.allocatable)
		return value, true, err
	case from.ConfigMapKeyRef != nil:
		ref := from.ConfigMapKeyRef
		data, err = a.configMapData(state, ref.Name, ref.Optional)
		pick(data, "ConfigMap", ref.Name, ref.Key, ref.Optional)
	case from.SecretKeyRef != nil:
		ref := from.SecretKeyRef
		data, err = a.secretData(state, ref.Name, ref.Optional)
		pick(data, "Secret", ref.Name, ref.Key, ref.Optional)
	}
	return value, set, err
}

// fileValue is a variable that was looked for in a file of a volume.
type fileValue struct {
	value string
	set   bool
	err   error
}

func fileKeyOf(variable corev1.EnvVar) *corev1.FileKeySelector {
	if variable.ValueFrom == nil {
		return nil
	}
	return variable.ValueFrom.FileKeyRef
}

// readFileValues returns a step that reads the variables that a container's next run takes from files, if any are unread.
func (a *agent) readFileValues(state *podState, m member) (_ loop.Step, unread bool) {
	if m.fileValues != nil || !slices.ContainsFunc(m.spec.Env, func(v corev1.EnvVar) bool { return fileKeyOf(v) != nil }) {
		return loop.Step{}, false
	}
	values, paths := map[int]fileValue{}, maps.Clone(state.volumePaths)
	return a.step(state, func(ctx context.Context) error {
		for i, variable := range m.spec.Env {
			ref := fileKeyOf(variable)
			if ref == nil {
				continue
			}
			read := fileValue{err: fmt.Errorf("volume %q is not ready", ref.VolumeName)}
			if path, ready := paths[ref.VolumeName]; ready {
				read.value, read.set, read.err = a.Volumes.Variable(ctx, path, ref.Path, ref.Key)
			}
			if read.err == nil && !read.set && !isTrue(ref.Optional) {
				read.err = fmt.Errorf("environment variable key %q not found in file %q", ref.Key, ref.Path)
			}
			values[i] = read
		}
		return nil
	}, func(error) { m.fileValues = values }), true
}

func isTrue(b *bool) bool { return b != nil && *b }

func (a *agent) configMapData(state *podState, name string, optional *bool) (map[string]string, error) {
	if found := client.Get[*corev1.ConfigMap](a.readerFor(state), object.Key{Namespace: state.pod.Namespace, Name: name}); found != nil {
		return found.Data, nil
	}
	if isTrue(optional) {
		return nil, nil
	}
	return nil, fmt.Errorf("configmap %q not found", name)
}

func (a *agent) secretData(state *podState, name string, optional *bool) (map[string]string, error) {
	data := map[string]string{}
	if found := client.Get[*corev1.Secret](a.readerFor(state), object.Key{Namespace: state.pod.Namespace, Name: name}); found != nil {
		for key, value := range found.Data {
			data[key] = string(value)
		}
	} else if !isTrue(optional) {
		return nil, fmt.Errorf("secret %q not found", name)
	}
	return data, nil
}

// link adds the variables that tell where a Service is, Docker's older ones included.
func (v variables) link(service *corev1.Service) {
	if service == nil || service.Spec.ClusterIP == "" || service.Spec.ClusterIP == corev1.ClusterIPNone {
		return
	}
	shout := func(name string) string { return strings.ToUpper(strings.ReplaceAll(name, "-", "_")) }
	prefix, address := shout(service.Name), service.Spec.ClusterIP
	v[prefix+"_SERVICE_HOST"] = address
	for i, port := range service.Spec.Ports {
		number, protocol := strconv.Itoa(int(port.Port)), strings.ToLower(string(port.Protocol))
		url := protocol + "://" + net.JoinHostPort(address, number)
		if i == 0 {
			v[prefix+"_SERVICE_PORT"], v[prefix+"_PORT"] = number, url
		}
		if port.Name != "" {
			v[prefix+"_SERVICE_PORT_"+shout(port.Name)] = number
		}
		link := prefix + "_PORT_" + number + "_" + string(port.Protocol)
		v[link], v[link+"_PROTO"], v[link+"_PORT"], v[link+"_ADDR"] = url, protocol, number, address
	}
}
