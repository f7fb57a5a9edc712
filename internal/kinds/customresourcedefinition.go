package kinds

import (
	"reflect"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type definition = apiextensionsv1.CustomResourceDefinition

// CustomResourceDefinition adds a kind to the API.
var CustomResourceDefinition = define(Info{
	Group: apiextensionsv1.GroupName, Version: "v1", Kind: "CustomResourceDefinition", Plural: "customresourcedefinitions",
	ShortNames: []string{"crd", "crds"}, Categories: []string{"api-extensions"}, StorageName: "apiextensions.k8s.io/customresourcedefinitions",
	NeedsResourceVersion: true,
}, Rules[*definition]{
	Default: func(d *definition) {
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(d)
		canonicalize(reflect.ValueOf(&d.Spec))
	},
	PrepareCreate: func(d *definition, _ time.Time) {
		d.Status, d.Generation = apiextensionsv1.CustomResourceDefinitionStatus{}, 1
		recordStorageVersion(d)
	},
	PrepareUpdate: func(d, old *definition) {
		if d.Status = old.Status; !reflect.DeepEqual(&d.Spec, &old.Spec) {
			d.Generation++
		}
		recordStorageVersion(d)
	},
	ValidateCreate: validateDefinition,
	ValidateUpdate: validateDefinitionUpdate,
	Warnings:       warnOfFormats,
	Subresources:   statusSubresource(func(d, old *definition) { d.Spec = old.Spec }, validateDefinitionStatus),
	PrepareDelete:  markDefinition,
	Columns:        columns{nameColumn, {Name: "Created At", Type: "date", Description: ageColumn.Description}},
	Row: func(d *definition, _ time.Time) metav1.TableRow {
		return row(d.Name, d.CreationTimestamp.UTC().Format(time.RFC3339))
	},
})

func recordStorageVersion(d *definition) {
	if version, err := apihelpers.GetCRDStorageVersion(d); err == nil && !apihelpers.IsStoredVersion(d, version) {
		d.Status.StoredVersions = append(slices.Clip(d.Status.StoredVersions), version)
	}
}

// markDefinition holds a deleted definition until its objects are gone.
func markDefinition(d *definition, now time.Time) {
	if !slices.Contains(d.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer) {
		d.Finalizers = append(slices.Clip(d.Finalizers), apiextensionsv1.CustomResourceCleanupFinalizer)
	}
	others := slices.DeleteFunc(slices.Clone(d.Status.Conditions), func(c apiextensionsv1.CustomResourceDefinitionCondition) bool {
		return c.Type == apiextensionsv1.Terminating
	})
	d.Status.Conditions = slices.Concat(others, []apiextensionsv1.CustomResourceDefinitionCondition{{
		Type: apiextensionsv1.Terminating, Status: apiextensionsv1.ConditionTrue, LastTransitionTime: metav1.NewTime(now),
		Reason: "InstanceDeletionPending", Message: "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon",
	}})
}
