package podspec

import (
	"cmp"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"

	"github.com/proa-project/proa/internal/object"
)

// Seccomp and AppArmor profiles are named by fields, and by the annotations that came before them.
const (
	seccompPodKey          = corev1.SeccompPodAnnotationKey
	seccompContainerPrefix = corev1.SeccompContainerAnnotationKeyPrefix
	appArmorPrefix         = corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix

	localProfilePrefix = "localhost/"
	runtimeProfile     = "runtime/default"
	oldRuntimeProfile  = "docker/default"
	noProfile          = "unconfined"
)

func (v *validator) profiles(context *field.Path, seccomp *corev1.SeccompProfile, appArmor *corev1.AppArmorProfile) {
	if seccomp != nil {
		v.seccomp(context.Child("seccompProfile"), seccomp)
	}
	if appArmor != nil {
		v.appArmor(context.Child("appArmorProfile"), appArmor)
	}
}

func (v *validator) seccomp(at *field.Path, profile *corev1.SeccompProfile) {
	if profile.Type == "" {
		v.Required(at.Child("type"), "type is required when seccompProfile is set")
	} else {
		check.OneOf(&v.Errors, at.Child("type"), profile.Type,
			corev1.SeccompProfileTypeLocalhost, corev1.SeccompProfileTypeRuntimeDefault, corev1.SeccompProfileTypeUnconfined)
	}
	switch file, local := at.Child("localhostProfile"), profile.Type == corev1.SeccompProfileTypeLocalhost; {
	case local && profile.LocalhostProfile == nil:
		v.Required(file, "must be set when seccomp type is Localhost")
	case local:
		v.Text(file, *profile.LocalhostProfile, staysInside)
	case profile.LocalhostProfile != nil:
		v.Invalid(file, profile, "can only be set when seccomp type is Localhost")
	}
}

func (v *validator) appArmor(at *field.Path, profile *corev1.AppArmorProfile) {
	const maxName = 4095
	file, name := at.Child("localhostProfile"), ptr.Deref(profile.LocalhostProfile, "")
	switch profile.Type {
	case corev1.AppArmorProfileTypeLocalhost:
		switch {
		case name == "":
			v.Required(file, "must be set when AppArmor type is Localhost")
		case name != strings.TrimSpace(name):
			v.Invalid(file, name, "must not be padded with whitespace")
		case len(name) > maxName:
			v.Add(field.TooLong(file, name, maxName))
		}
	case corev1.AppArmorProfileTypeRuntimeDefault, corev1.AppArmorProfileTypeUnconfined:
		if profile.LocalhostProfile != nil {
			v.Invalid(file, name, "can only be set when AppArmor type is Localhost")
		}
	case "":
		v.Required(at.Child("type"), "type is required when appArmorProfile is set")
	default:
		check.OneOf(&v.Errors, at.Child("type"), profile.Type,
			corev1.AppArmorProfileTypeLocalhost, corev1.AppArmorProfileTypeRuntimeDefault, corev1.AppArmorProfileTypeUnconfined)
	}
}

func (v *validator) profileAnnotations(at *field.Path, annotations map[string]string) {
	for key, value := range annotations {
		file, local := strings.CutPrefix(value, localProfilePrefix)
		builtIn := value == runtimeProfile || value == noProfile
		if key == seccompPodKey || strings.HasPrefix(key, seccompContainerPrefix) {
			if local {
				v.Text(at.Child(key), file, staysInside)
			} else if !builtIn && value != oldRuntimeProfile {
				v.Invalid(at.Child(key), value, "must be a valid seccomp profile")
			}
		}
		if name, ok := strings.CutPrefix(key, appArmorPrefix); ok {
			if _, found := v.find(name); !found {
				v.Invalid(at.Key(key), name, "container not found")
			}
			if value != "" && !local && !builtIn {
				v.Invalid(at.Key(key), value, fmt.Sprintf("invalid AppArmor profile name: %q", value))
			}
		}
	}
}

// profilesAgree checks that where a field and an annotation both name a profile, it is the same one.
func (v *validator) profilesAgree(spec *field.Path, annotations map[string]string) {
	if len(annotations) == 0 {
		return
	}
	seccomp := func(owner *field.Path, key string, profile *corev1.SeccompProfile) {
		if value, set := annotations[key]; set && profile != nil {
			if value == oldRuntimeProfile {
				value = runtimeProfile
			}
			v.profileAgrees(owner.Child("securityContext", "seccompProfile"), "seccomp", value, string(profile.Type), profile.LocalhostProfile)
		}
	}
	seccomp(spec, seccompPodKey, v.spec.SecurityContext.SeccompProfile)
	for where, c := range allContainers(v.spec) {
		appArmor := v.spec.SecurityContext.AppArmorProfile
		if c.SecurityContext != nil {
			seccomp(where.under(spec), seccompContainerPrefix+c.Name, c.SecurityContext.SeccompProfile)
			appArmor = cmp.Or(c.SecurityContext.AppArmorProfile, appArmor)
		}
		if value, set := annotations[appArmorPrefix+c.Name]; set && appArmor != nil && !isWindows(v.spec) {
			v.profileAgrees(where.under(spec).Child("securityContext", "appArmorProfile"), "apparmor", value, string(appArmor.Type), appArmor.LocalhostProfile)
		}
	}
}

func (v *validator) profileAgrees(at *field.Path, mechanism, annotation, profileType string, file *string) {
	annotatedType, annotatedFile := parseProfile(annotation)
	switch {
	case profileType != "Localhost" && profileType != "RuntimeDefault" && profileType != "Unconfined":
	case annotatedType != profileType:
		v.Forbidden(at.Child("type"), mechanism+" type in annotation and field must match")
	case annotatedFile != nil && !ptr.Equal(annotatedFile, file):
		v.Forbidden(at.Child("localhostProfile"), mechanism+" profile in annotation and field must match")
	}
}

// parseProfile turns an annotation into a profile's fields. The type is empty if it names none.
func parseProfile(annotation string) (profileType string, file *string) {
	switch name, local := strings.CutPrefix(annotation, localProfilePrefix); {
	case local:
		return "Localhost", &name
	case annotation == runtimeProfile:
		return "RuntimeDefault", nil
	case annotation == noProfile:
		return "Unconfined", nil
	}
	return "", nil
}

// adoptAppArmorAnnotations copies each valid AppArmor annotation to its container's field.
func adoptAppArmorAnnotations(pod *corev1.Pod) {
	if len(pod.Annotations) == 0 || isWindows(&pod.Spec) {
		return
	}
	for _, c := range allContainers(&pod.Spec) {
		profileType, file := parseProfile(pod.Annotations[appArmorPrefix+c.Name])
		if profileType == "" {
			continue
		}
		profile := &corev1.AppArmorProfile{Type: corev1.AppArmorProfileType(profileType), LocalhostProfile: file}
		var trial validator
		trial.appArmor(nil, profile)
		if len(trial.List) == 0 && !object.Equal(profile, pod.Spec.SecurityContext.AppArmorProfile) {
			fill.Nil(&c.SecurityContext, corev1.SecurityContext{})
			fill.Zero(&c.SecurityContext.AppArmorProfile, profile)
		}
	}
}
