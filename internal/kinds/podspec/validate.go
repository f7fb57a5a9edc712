package podspec

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

// validator checks one spec. Its methods are spread over this package's files by topic.
type validator struct {
	check.Errors
	spec *corev1.PodSpec
	// volumes holds the valid volumes by name. An invalid one cannot be mounted.
	volumes map[string]*corev1.VolumeSource
}

// ValidatePod checks the spec and annotations of a defaulted Pod.
func ValidatePod(pod *corev1.Pod) field.ErrorList {
	v, at := validator{spec: &pod.Spec}, field.NewPath("spec")
	v.annotations(field.NewPath("metadata", "annotations"), pod.Annotations)
	v.podSpec(at)
	v.podOnly(at, pod.Name)
	v.profilesAgree(at, pod.Annotations)
	return v.List
}

// ValidateAnnotations checks the annotations that mean something on a Pod.
func ValidateAnnotations(pod *corev1.Pod) field.ErrorList {
	v := validator{spec: &pod.Spec}
	v.annotations(field.NewPath("metadata", "annotations"), pod.Annotations)
	return v.List
}

// ValidateTemplate checks a workload's defaulted template, found at the given path.
func ValidateTemplate(template *corev1.PodTemplateSpec, at *field.Path) field.ErrorList {
	v := validator{spec: &template.Spec}
	v.Labels(at.Child("labels"), template.Labels)
	v.Add(apivalidation.ValidateAnnotations(template.Annotations, at.Child("annotations"))...)
	v.annotations(at.Child("annotations"), template.Annotations)
	v.podSpec(at.Child("spec"))
	v.profilesAgree(at.Child("spec"), template.Annotations)
	if len(template.Spec.EphemeralContainers) > 0 {
		v.Forbidden(at.Child("spec", ephemeralList), "ephemeral containers not allowed in pod template")
	}
	return v.List
}

func (v *validator) podSpec(at *field.Path) {
	spec := v.spec
	v.podVolumes(at.Child("volumes"))
	v.resourceClaims(at.Child("resourceClaims"))
	v.containers(at)
	v.podResources(at)
	v.hostNetworkPorts(at.Child(regularList))
	check.RequiredOneOf(&v.Errors, at.Child("restartPolicy"), spec.RestartPolicy,
		corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	v.dns(at)
	v.scheduling(at)
	v.podSecurity(at)
	v.operatingSystem(at)

	for i, gate := range spec.ReadinessGates {
		v.Text(at.Child("readinessGates").Index(i).Child("conditionType"), string(gate.ConditionType), content.IsLabelKey)
	}
	v.OptionalText(at.Child("serviceAccountName"), spec.ServiceAccountName, content.IsDNS1123Subdomain)
	if spec.RuntimeClassName != nil {
		v.Text(at.Child("runtimeClassName"), *spec.RuntimeClassName, content.IsDNS1123Subdomain)
	}
	if deadline := spec.ActiveDeadlineSeconds; deadline != nil && (*deadline < 1 || *deadline > math.MaxInt32) {
		v.Invalid(at.Child("activeDeadlineSeconds"), *deadline, validation.InclusiveRangeError(1, math.MaxInt32))
	}
	if spec.Overhead != nil {
		v.requirements(at.Child("overhead"), &corev1.ResourceRequirements{Limits: spec.Overhead}, v.containerResourceName)
	}
}

// podOnly holds the checks that a template is spared, as admission may yet complete its Pods.
func (v *validator) podOnly(at *field.Path, podName string) {
	for where, c := range allContainers(v.spec) {
		if c.Image != strings.TrimSpace(c.Image) {
			v.Invalid(where.under(at).Child("image"), c.Image, "must not have leading or trailing whitespace")
		}
	}
	for i := range v.spec.Volumes {
		volume := &v.spec.Volumes[i]
		if volume.Image != nil && volume.Image.Reference == "" {
			v.Required(at.Child("volumes").Index(i).Child("image", "reference"), "")
		}
		if volume.Ephemeral != nil && podName != "" {
			v.ephemeralClaimName(at.Child("volumes"), i, podName+"-"+volume.Name)
		}
		if volume.Projected == nil || v.spec.ServiceAccountName != "" {
			continue
		}
		for j, source := range volume.Projected.Sources {
			if source.ServiceAccountToken != nil {
				v.Forbidden(at.Child("volumes").Index(i).Child("projected", "sources").Index(j).Child("serviceAccountToken"),
					"must not be specified when serviceAccountName is not set")
			}
		}
	}
}

func (v *validator) ephemeralClaimName(volumes *field.Path, index int, claim string) {
	for _, reason := range content.IsDNS1123Subdomain(claim) {
		v.Invalid(volumes.Index(index).Child("name"), v.spec.Volumes[index].Name, fmt.Sprintf("PVC name %q: %v", claim, reason))
	}
	for i := range v.spec.Volumes {
		if other := v.spec.Volumes[i].PersistentVolumeClaim; other != nil && other.ClaimName == claim {
			v.Invalid(volumes.Index(i).Child("persistentVolumeClaim", "claimName"), claim,
				"must not reference a PVC that gets created for an ephemeral volume")
		}
	}
}

func (v *validator) annotations(at *field.Path, annotations map[string]string) {
	if len(annotations) == 0 {
		return
	}
	if value, mirror := annotations[corev1.MirrorPodAnnotationKey]; mirror && v.spec.NodeName == "" {
		v.Invalid(at.Key(corev1.MirrorPodAnnotationKey), value, "must set spec.nodeName if mirror pod annotation is set")
	}
	if text := annotations[corev1.TolerationsAnnotationKey]; text != "" {
		var tolerations []corev1.Toleration
		if err := json.Unmarshal([]byte(text), &tolerations); err != nil {
			v.Invalid(at, corev1.TolerationsAnnotationKey, err.Error())
		}
		v.tolerations(at.Child(corev1.TolerationsAnnotationKey), tolerations)
	}
	if text, set := annotations[corev1.PodDeletionCost]; set {
		_, err := strconv.ParseInt(text, 10, 32)
		if err != nil || text[0] == '+' || (text[0] == '0' && text != "0") {
			v.Invalid(at.Key(corev1.PodDeletionCost), text, "must be a 32bit integer")
		}
	}
	v.profileAnnotations(at, annotations)
}
