package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

// claimTemplate checks the PersistentVolumeClaim that an ephemeral volume asks for.
func (v *validator) claimTemplate(at *field.Path, template *corev1.PersistentVolumeClaimTemplate) {
	if template == nil {
		v.Required(at, "")
		return
	}
	v.templateMeta(at.Child("metadata"), &template.ObjectMeta)
	v.claimSpec(at.Child("spec"), &template.Spec)
}

func (v *validator) templateMeta(meta *field.Path, m *metav1.ObjectMeta) {
	v.Add(apivalidation.ValidateAnnotations(m.Annotations, meta.Child("annotations"))...)
	v.Labels(meta.Child("labels"), m.Labels)
	v.forbidAll(meta, "cannot be set", []presence{
		{"name", m.Name != ""}, {"generateName", m.GenerateName != ""}, {"namespace", m.Namespace != ""},
		{"uid", m.UID != ""}, {"resourceVersion", m.ResourceVersion != ""}, {"generation", m.Generation != 0},
		{"creationTimestamp", !m.CreationTimestamp.IsZero()}, {"deletionTimestamp", m.DeletionTimestamp != nil},
		{"deletionGracePeriodSeconds", m.DeletionGracePeriodSeconds != nil}, {"ownerReferences", len(m.OwnerReferences) > 0},
		{"finalizers", len(m.Finalizers) > 0}, {"managedFields", len(m.ManagedFields) > 0},
	})
}

func (v *validator) claimSpec(at *field.Path, claim *corev1.PersistentVolumeClaimSpec) {
	v.accessModes(at.Child("accessModes"), claim.AccessModes)
	v.Selector(at.Child("selector"), claim.Selector)
	switch size, given := claim.Resources.Requests[corev1.ResourceStorage]; {
	case !given:
		v.Required(at.Child("resources").Key("storage"), "")
	case size.Sign() <= 0:
		v.Invalid(at.Child("resources").Key("storage"), check.Amount(size), "must be greater than zero")
	}
	v.OptionalText(at.Child("storageClassName"), ptr.Deref(claim.StorageClassName, ""), content.IsDNS1123Subdomain)
	v.OptionalText(at.Child("volumeAttributesClassName"), ptr.Deref(claim.VolumeAttributesClassName, ""), content.IsDNS1123Subdomain)
	check.OptionalOneOf(&v.Errors, at.Child("volumeMode"), claim.VolumeMode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)

	source, ref := claim.DataSource, claim.DataSourceRef
	if source != nil {
		v.dataSource(at.Child("dataSource"), source.APIGroup, source.Kind, source.Name)
	}
	if ref != nil {
		v.dataSource(at.Child("dataSourceRef"), ref.APIGroup, ref.Kind, ref.Name)
		v.OptionalText(at.Child("dataSourceRef", "namespace"), ptr.Deref(ref.Namespace, ""), content.IsDNS1123Label)
	}
	switch {
	case source == nil || ref == nil:
	case ptr.Deref(ref.Namespace, "") != "":
		v.Invalid(at, "dataSource", "may not be specified when dataSourceRef.namespace is specified")
	case !ptr.Equal(source.APIGroup, ref.APIGroup) || source.Kind != ref.Kind || source.Name != ref.Name:
		v.Invalid(at, struct{}{}, "must match dataSourceRef")
	}
}

func (v *validator) accessModes(at *field.Path, modes []corev1.PersistentVolumeAccessMode) {
	if len(modes) == 0 {
		v.Required(at, "at least 1 access mode is required")
	}
	shared := false
	for _, mode := range modes {
		check.OneOf(&v.Errors, at, mode, corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce, corev1.ReadWriteOncePod)
		shared = shared || mode == corev1.ReadOnlyMany || mode == corev1.ReadWriteMany || mode == corev1.ReadWriteOnce
	}
	if shared && slices.Contains(modes, corev1.ReadWriteOncePod) {
		v.Forbidden(at, "may not use ReadWriteOncePod with other access modes")
	}
}

func (v *validator) dataSource(at *field.Path, apiGroup *string, kind, name string) {
	v.Present(at.Child("name"), name)
	v.Present(at.Child("kind"), kind)
	group := ptr.Deref(apiGroup, "")
	if group == "" && kind != "PersistentVolumeClaim" {
		v.Invalid(at, kind, "must be 'PersistentVolumeClaim' when referencing the default apiGroup")
	}
	v.OptionalText(at.Child("apiGroup"), group, content.IsDNS1123Subdomain)
}
