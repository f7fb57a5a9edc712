// Package volume works out what a Pod's volumes should hold, and puts that on the host.
package volume

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"

	corev1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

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
	// HugePageBytes, if set, makes the directory of huge pages of that size.
	HugePageBytes int64
	// Group, if not nil, is the Pod's fsGroup: it owns the directory and all that is made in it.
	Group *int64
	// Files, if not nil, is all that the directory holds, by relative path.
	Files map[string]File
}

// File is one file of a managed volume.
type File struct {
	Data []byte
	Mode fs.FileMode
	// User owns it.
	User int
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
	if shared := pod.Spec.SecurityContext; shared != nil && v.HostPath == nil {
		// These volumes begin empty or are the node's to write, so fsGroupChangePolicy has no say.
		spec.Group = shared.FSGroup
	}
	switch {
	case v.HostPath != nil:
		return spec, nil
	case v.EmptyDir != nil:
		return emptyDir(spec, v.EmptyDir, pod, node)
	case !Managed(v):
		return spec, errors.New("this type of volume is not supported by Proa")
	}

	sources, defaultMode := asProjected(v)
	p := projection{files: map[string]File{}, defaultMode: defaultMode, grouped: spec.Group != nil}
	var failures []error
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
		failures = append(failures, err)
	}
	return spec, utilerrors.Reduce(utilerrors.NewAggregate(failures))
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
	// grouped lets the Pod's fsGroup read every file.
	grouped bool
}

func (p projection) add(name string, data []byte, mode *int32) {
	file := File{Data: data, Mode: fs.FileMode(*cmp.Or(mode, p.defaultMode, new(int32(0o644))))}
	if p.grouped {
		file.Mode |= 0o440
	}
	p.files[path.Clean(name)] = file
}

// missingKey words the lack of a key for each kind.
var missingKey = map[string]string{
	"configmap": "configmap references non-existent config key",
	"secret":    "references non-existent secret key",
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
			return fmt.Errorf("%s: %s", missingKey[kind], item.Key)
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
