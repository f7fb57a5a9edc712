package podspec

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

// The fields of its own Pod that a container may read, besides single labels and annotations.
var (
	envFields = []string{
		"metadata.name", "metadata.namespace", "metadata.uid", "spec.nodeName", "spec.serviceAccountName",
		"status.hostIP", "status.hostIPs", "status.podIP", "status.podIPs",
	}
	volumeFields = []string{"metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"}

	readableResources = []string{
		"limits.cpu", "limits.ephemeral-storage", "limits.memory", "requests.cpu", "requests.ephemeral-storage", "requests.memory",
	}
	byteDivisors = []string{"1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei"}
)

const oneFieldOnly = "may not have more than one field specified at a time"

func (v *validator) env(container *field.Path, c *corev1.Container) {
	for i := range c.Env {
		variable, at := &c.Env[i], container.Child("env").Index(i)
		v.RequiredText(at.Child("name"), variable.Name, validation.IsRelaxedEnvVarName)
		if variable.ValueFrom != nil {
			v.envSource(at.Child("valueFrom"), variable)
		}
	}
	for i, from := range c.EnvFrom {
		at := container.Child("envFrom").Index(i)
		v.OptionalText(at.Child("prefix"), from.Prefix, validation.IsRelaxedEnvVarName)
		if from.ConfigMapRef != nil {
			v.RequiredText(at.Child("configMapRef", "name"), from.ConfigMapRef.Name, isNamePrefix)
		}
		if from.SecretRef != nil {
			v.RequiredText(at.Child("secretRef", "name"), from.SecretRef.Name, isNamePrefix)
		}
		switch check.Count(from.ConfigMapRef != nil, from.SecretRef != nil) {
		case 0:
			v.Invalid(container.Child("envFrom"), "", "must specify one of: `configMapRef` or `secretRef`")
		case 2:
			v.Invalid(container.Child("envFrom"), "", oneFieldOnly)
		}
	}
}

func isNamePrefix(name string) []string { return apivalidation.NameIsDNSSubdomain(name, true) }

func (v *validator) envSource(at *field.Path, variable *corev1.EnvVar) {
	from := variable.ValueFrom
	if from.FieldRef != nil {
		v.fieldRef(at.Child("fieldRef"), from.FieldRef, envFields)
	}
	if from.ResourceFieldRef != nil {
		v.resourceRef(at.Child("resourceFieldRef"), from.ResourceFieldRef)
	}
	if ref := from.ConfigMapKeyRef; ref != nil {
		v.keyRef(at.Child("configMapKeyRef"), ref.Name, ref.Key)
	}
	if ref := from.SecretKeyRef; ref != nil {
		v.keyRef(at.Child("secretKeyRef"), ref.Name, ref.Key)
	}
	if from.FileKeyRef != nil {
		v.fileKeyRef(at.Child("fileKeyRef"), from.FileKeyRef)
	}
	switch sources := check.Count(from.FieldRef != nil, from.ResourceFieldRef != nil,
		from.ConfigMapKeyRef != nil, from.SecretKeyRef != nil, from.FileKeyRef != nil); {
	case sources == 0:
		v.Invalid(at, "", "must specify one of: `fieldRef`, `resourceFieldRef`, `configMapKeyRef`, `secretKeyRef` or `fileKeyRef`")
	case variable.Value != "":
		v.Invalid(at, "", "may not be specified when `value` is not empty")
	case sources > 1:
		v.Invalid(at, "", oneFieldOnly)
	}
}

func (v *validator) keyRef(at *field.Path, name, key string) {
	v.Text(at.Child("name"), name, content.IsDNS1123Subdomain)
	v.RequiredText(at.Child("key"), key, validation.IsConfigMapKey)
}

func (v *validator) fileKeyRef(at *field.Path, ref *corev1.FileKeySelector) {
	v.RequiredText(at.Child("key"), ref.Key, validation.IsRelaxedEnvVarName)
	v.RequiredText(at.Child("volumeName"), ref.VolumeName, content.IsDNS1123Label)
	v.RequiredText(at.Child("path"), ref.Path, hasNoBacksteps)
	switch i := slices.IndexFunc(v.spec.Volumes, func(volume corev1.Volume) bool { return volume.Name == ref.VolumeName }); {
	case i < 0:
		v.Add(field.NotFound(at.Child("volumeName"), ref.VolumeName))
	case v.spec.Volumes[i].EmptyDir == nil:
		v.Invalid(at.Child("volumeName"), ref.VolumeName, "referenced volume must be of type emptyDir")
	}
}

func (v *validator) fieldRef(ref *field.Path, selector *corev1.ObjectFieldSelector, allowed []string) {
	at, name := ref.Child("fieldPath"), selector.FieldPath
	if !v.Present(at, name) {
		return
	}
	unreadable := func(reason string) { v.Invalid(at, name, "error converting fieldPath: "+reason) }
	parent, rest, opened := strings.Cut(name, "['")
	key, closed := strings.CutSuffix(rest, "']")
	switch subscripted := opened && closed && parent != ""; {
	case selector.APIVersion != "v1":
		unreadable("unsupported pod version: " + selector.APIVersion)
	case subscripted && parent == "metadata.labels":
		v.Text(ref, key, content.IsLabelKey)
	case subscripted && parent == "metadata.annotations":
		v.Invalid(ref, key, content.IsLabelKey(strings.ToLower(key))...)
	case subscripted:
		unreadable("field label does not support subscript: " + name)
	case name == "spec.host": // the old name of spec.nodeName
		check.OneOf(&v.Errors, at, "spec.nodeName", allowed...)
	case slices.Contains(envFields, name), slices.Contains(volumeFields, name),
		name == "spec.restartPolicy", name == "spec.schedulerName", name == "status.phase":
		check.OneOf(&v.Errors, at, name, allowed...)
	default:
		unreadable("field label not supported: " + name)
	}
}

func (v *validator) resourceRef(at *field.Path, ref *corev1.ResourceFieldSelector) {
	side, name, _ := strings.Cut(ref.Resource, ".")
	hugePages := (side == "limits" || side == "requests") && check.IsHugePages(corev1.ResourceName(name))
	if !hugePages {
		check.RequiredOneOf(&v.Errors, at.Child("resource"), ref.Resource, readableResources...)
	}
	if ref.Divisor.IsZero() || (!hugePages && !slices.Contains(readableResources, ref.Resource)) {
		return
	}
	divisors, subject := byteDivisors, name
	switch {
	case name == "cpu":
		divisors = []string{"1m", "1"}
	case name == "ephemeral-storage":
		subject = "local ephemeral storage"
	case hugePages:
		subject = "hugepages"
	}
	if !slices.Contains(divisors, check.Amount(ref.Divisor)) {
		listed := strings.Join(divisors, ", ")
		if name == "cpu" {
			listed = strings.Join(divisors, " and ")
		}
		v.Invalid(at.Child("divisor"), ref.Resource, fmt.Sprintf("only divisor's values %s are supported with the %s resource", listed, subject))
	}
}
