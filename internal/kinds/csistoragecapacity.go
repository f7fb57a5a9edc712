package kinds

import (
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
)

// CSIStorageCapacity reports how much a storage class can provision for some nodes.
var CSIStorageCapacity = define(Info{
	Group: storagev1.GroupName, Version: "v1", Kind: "CSIStorageCapacity", Plural: "csistoragecapacities", Namespaced: true, NeedsResourceVersion: true,
}, Rules[*storagev1.CSIStorageCapacity]{
	ValidateCreate: validateStorageCapacity,
	ValidateUpdate: revalidate(validateStorageCapacity, func(errs *check.Errors, c, old *storagev1.CSIStorageCapacity) {
		errs.Immutable(field.NewPath("nodeTopology"), c.NodeTopology, old.NodeTopology)
		errs.Immutable(field.NewPath("storageClassName"), c.StorageClassName, old.StorageClassName)
	}),
	Columns: createdColumns,
	Row:     createdRow[*storagev1.CSIStorageCapacity],
})

func validateStorageCapacity(c *storagev1.CSIStorageCapacity) field.ErrorList {
	errs := checkCoreMeta(&c.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	errs.Selector(field.NewPath("nodeTopology"), c.NodeTopology)
	errs.Text(field.NewPath("storageClassName"), c.StorageClassName, content.IsDNS1123Subdomain)
	if c.Capacity != nil {
		errs.Quantity(field.NewPath("capacity"), "", *c.Capacity)
	}
	return errs.List
}
