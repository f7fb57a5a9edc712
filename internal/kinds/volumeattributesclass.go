package kinds

import (
	"maps"
	"strings"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

// VolumeAttributesClass names settings that a driver can change on a live volume.
var VolumeAttributesClass = define(Info{
	Group: storagev1.GroupName, Version: "v1", Kind: "VolumeAttributesClass", Plural: "volumeattributesclasses", ShortNames: []string{"vac"}, ReturnsDeleted: true,
}, Rules[*storagev1.VolumeAttributesClass]{
	ValidateCreate: validateAttributesClass,
	ValidateUpdate: revalidate(validateAttributesClass, func(errs *check.Errors, c, old *storagev1.VolumeAttributesClass) {
		if c.DriverName != old.DriverName {
			errs.Forbidden(field.NewPath("driverName"), "updates to driverName are forbidden.")
		}
		if !maps.Equal(c.Parameters, old.Parameters) {
			errs.Forbidden(field.NewPath("parameters"), "updates to parameters are forbidden.")
		}
	}),
	Columns: columns{nameColumn, column("DriverName", "The driver that understands it."), ageColumn},
	Row: func(c *storagev1.VolumeAttributesClass, now time.Time) metav1.TableRow {
		return row(c.Name, c.DriverName, age(c.CreationTimestamp, now))
	},
})

func validateAttributesClass(c *storagev1.VolumeAttributesClass) field.ErrorList {
	errs := checkCoreMeta(&c.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	errs.RequiredText(field.NewPath("driverName"), strings.ToLower(c.DriverName), content.IsLabelKey)
	checkStorageParameters(&errs, c.Parameters)
	if len(c.Parameters) == 0 {
		errs.Required(field.NewPath("parameters"), "must contain at least one key/value pair")
	}
	return errs.List
}
