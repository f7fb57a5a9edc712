package kinds

import (
	"slices"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// CSINode lists the storage drivers that a node has.
var CSINode = define(Info{
	Group: storagev1.GroupName, Version: "v1", Kind: "CSINode", Plural: "csinodes", NeedsResourceVersion: true, ReturnsDeleted: true,
}, Rules[*storagev1.CSINode]{
	Default:        func(n *storagev1.CSINode) { fill.NilIfEmpty(&n.Spec.Drivers) },
	ValidateCreate: validateCSINode,
	ValidateUpdate: revalidate(validateCSINode, func(errs *check.Errors, n, old *storagev1.CSINode) {
		for _, before := range old.Spec.Drivers {
			for _, driver := range n.Spec.Drivers {
				if driver.Name == before.Name && (driver.NodeID != before.NodeID || !slices.Equal(driver.TopologyKeys, before.TopologyKeys)) {
					errs.Invalid(specPath.Child("drivers"), driver, apivalidation.FieldImmutableErrorMsg)
				}
			}
		}
	}),
	Columns: columns{nameColumn, countColumn("Drivers", "How many drivers the node has."), ageColumn},
	Row: func(n *storagev1.CSINode, now time.Time) metav1.TableRow {
		return row(n.Name, int64(len(n.Spec.Drivers)), age(n.CreationTimestamp, now))
	},
})

func validateCSINode(n *storagev1.CSINode) field.ErrorList {
	errs, names := checkCoreMeta(&n.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain), sets.Set[string]{}
	for i, driver := range n.Spec.Drivers {
		at, keys := specPath.Child("drivers").Index(i), sets.Set[string]{}
		errs.DriverName(at.Child("name"), driver.Name)
		if check.Repeats(names, driver.Name) {
			errs.Duplicate(at.Child("name"), driver.Name)
		}
		if errs.Present(at.Child("nodeID"), driver.NodeID) && len(driver.NodeID) > 256 {
			errs.Invalid(at.Child("nodeID"), driver.NodeID, "must be 256 characters or less")
		}
		if driver.Allocatable != nil {
			check.NotNegativeIfSet(&errs, at.Child("allocatable", "count"), driver.Allocatable.Count)
		}
		for _, key := range driver.TopologyKeys {
			errs.Present(at, key)
			errs.Text(at, key, content.IsLabelKey)
			if check.Repeats(keys, key) {
				errs.Duplicate(at, key)
			}
		}
	}
	return errs.List
}
