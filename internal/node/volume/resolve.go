// Package volume works out what a Pod's volumes should hold, and puts that on the host.
package volume

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/node/downward"
	"github.com/proa-project/proa/internal/object"
)

// Spec is what one volume should be: a path of the host, or a directory of the Pod's own.
type Spec struct {
	Name     string
	HostPath *corev1.HostPathVolumeSource
	// MemoryBytes, if set, keeps the directory in memory and limits its size.
	MemoryBytes int64
	// Files, if not nil, is all that the directory holds, by relative path.
	Files map[string]File
}

// File is one file of a managed volume.
type File struct {
	Data []byte
	Mode fs.FileMode
	// User and Group own it.
	User, Group int
}

// Managed reports whether the node writes the volume's files, and containers may not.
func Managed(v *corev1.Volume) bool {
	return v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.Projected != nil
}

// Sources returns what a managed volume is made of, as if it were a projected one.
func Sources(v *corev1.Volume) []corev1.VolumeProjection {
	sources, _ := asProjected(v)
	return sources
}

func asProjected(v *corev1.Volume) (sources []corev1.VolumeProjection, defaultMode *int32) {
	switch {
	case v.ConfigMap != nil:
		return []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: v.ConfigMap.LocalObjectReference, Items: v.ConfigMap.Items, Optional: v.ConfigMap.Optional,
		}}}, v.ConfigMap.DefaultMode
	case v.Secret != nil:
		return []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: v.Secret.SecretName}, Items: v.Secret.Items, Optional: v.Secret.Optional,
		}}}, v.Secret.DefaultMode
	case v.DownwardAPI != nil:
		return []corev1.VolumeProjection{{DownwardAPI: &corev1.DownwardAPIProjection{Items: v.DownwardAPI.Items}}}, v.DownwardAPI.DefaultMode
	case v.Projected != nil:
		return v.Projected.Sources, v.Projected.DefaultMode
	}
	return nil, nil
}

// Resolve returns what a volume should be now. node is the node's capacity.
func Resolve(v *corev1.Volume, pod *corev1.Pod, cluster client.Reader, node corev1.ResourceList, tokens Tokens) (Spec, error) {
	spec := Spec{Name: v.Name, HostPath: v.HostPath}
	switch {
	case v.HostPath != nil, v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault:
		return spec, nil
	case v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumMemory:
		spec.MemoryBytes = memoryFor(pod, v.EmptyDir, node)
		return spec, nil
	case !Managed(v):
		return spec, errors.New("this type of volume is not supported by Proa")
	}

	sources, defaultMode := asProjected(v)
	p := projection{files: map[string]File{}, defaultMode: defaultMode}
	spec.Files = p.files
	for _, source := range sources {
		var err error
		switch {
		case source.ConfigMap != nil:
			found := client.Get[*corev1.ConfigMap](cluster, object.Key{Namespace: pod.Namespace, Name: source.ConfigMap.Name})
			err = p.addKeys("configmap", source.ConfigMap.Name, configMapBytes(found), source.ConfigMap.Items, source.ConfigMap.Optional)
		case source.Secret != nil:
			spec.MemoryBytes = node.Memory().Value() // a Secret never reaches the node's disk
			found := client.Get[*corev1.Secret](cluster, object.Key{Namespace: pod.Namespace, Name: source.Secret.Name})
			err = p.addKeys("secret", source.Secret.Name, secretBytes(found), source.Secret.Items, source.Secret.Optional)
		case source.ServiceAccountToken != nil:
			spec.MemoryBytes = node.Memory().Value() // nor does a token
			err = p.addToken(pod, source.ServiceAccountToken, tokens)
		case source.DownwardAPI != nil:
			err = p.addDownward(pod, source.DownwardAPI.Items, node)
		}
		if err != nil {
			return spec, err
		}
	}
	return spec, nil
}

func memoryFor(pod *corev1.Pod, dir *corev1.EmptyDirVolumeSource, node corev1.ResourceList) int64 {
	size := node.Memory().Value()
	limits := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	if limit := limits.Memory().Value(); limit > 0 {
		size = min(size, limit)
	}
	if dir.SizeLimit != nil && dir.SizeLimit.Value() > 0 {
		size = min(size, dir.SizeLimit.Value())
	}
	return size
}

// configMapBytes and secretBytes return nil only for an object that does not exist.
func configMapBytes(configMap *corev1.ConfigMap) map[string][]byte {
	if configMap == nil {
		return nil
	}
	data := map[string][]byte{}
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	for key, value := range configMap.BinaryData {
		data[key] = value
	}
	return data
}

func secretBytes(secret *corev1.Secret) map[string][]byte {
	switch {
	case secret == nil:
		return nil
	case secret.Data == nil:
		return map[string][]byte{}
	default:
		return secret.Data
	}
}

type projection struct {
	files       map[string]File
	defaultMode *int32
}

func (p projection) add(name string, data []byte, mode *int32) {
	p.files[path.Clean(name)] = File{Data: data, Mode: fs.FileMode(*cmp.Or(mode, p.defaultMode, new(int32(0o644))))}
}

func (p projection) addKeys(kind, name string, data map[string][]byte, items []corev1.KeyToPath, optional *bool) error {
	required := optional == nil || !*optional
	if data == nil && required {
		return fmt.Errorf("%s %q not found", kind, name)
	}
	if len(items) == 0 {
		for key, value := range data {
			p.add(key, value, nil)
		}
	}
	for _, item := range items {
		if value, found := data[item.Key]; found {
			p.add(item.Path, value, item.Mode)
		} else if required {
			return fmt.Errorf("%s %q has no key %s", kind, name, item.Key)
		}
	}
	return nil
}

func (p projection) addDownward(pod *corev1.Pod, items []corev1.DownwardAPIVolumeFile, node corev1.ResourceList) error {
	for _, item := range items {
		var value string
		var err error
		if item.FieldRef != nil {
			value, err = downward.Field(pod, item.FieldRef.FieldPath)
		} else {
			value, err = downward.Resource(pod, "", item.ResourceFieldRef, node)
		}
		if err != nil {
			return err
		}
		p.add(item.Path, []byte(value), item.Mode)
	}
	return nil
}
