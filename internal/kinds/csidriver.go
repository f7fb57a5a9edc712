package kinds

import (
	"strings"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
)

// CSIDriver tells the cluster how to work with a storage driver.
var CSIDriver = define(Info{
	Group: storagev1.GroupName, Version: "v1", Kind: "CSIDriver", Plural: "csidrivers", NeedsResourceVersion: true, ReturnsDeleted: true,
}, Rules[*storagev1.CSIDriver]{
	Default: func(d *storagev1.CSIDriver) {
		fill.Nil(&d.Spec.AttachRequired, true)
		fill.Nil(&d.Spec.PodInfoOnMount, false)
		fill.Nil(&d.Spec.StorageCapacity, false)
		fill.Nil(&d.Spec.RequiresRepublish, false)
		fill.Nil(&d.Spec.SELinuxMount, false)
		fill.Nil(&d.Spec.FSGroupPolicy, storagev1.ReadWriteOnceWithFSTypeFSGroupPolicy)
		if len(d.Spec.VolumeLifecycleModes) == 0 {
			d.Spec.VolumeLifecycleModes = []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent}
		}
	},
	// preventPodSchedulingIfMissing belongs to a feature that is off by default.
	PrepareCreate: func(d *storagev1.CSIDriver, _ time.Time) { fill.Drop(&d.Spec.PreventPodSchedulingIfMissing) },
	PrepareUpdate: func(d, old *storagev1.CSIDriver) {
		fill.Drop(&d.Spec.PreventPodSchedulingIfMissing)
		countChange(&d.ObjectMeta, &d.Spec, &old.Spec)
	},
	ValidateCreate: validateCSIDriver,
	ValidateUpdate: revalidate(validateCSIDriver, func(errs *check.Errors, d, old *storagev1.CSIDriver) {
		errs.Immutable(specPath.Child("attachedRequired"), d.Spec.AttachRequired, old.Spec.AttachRequired) // as Kubernetes spells it here
		errs.Immutable(specPath.Child("volumeLifecycleModes"), d.Spec.VolumeLifecycleModes, old.Spec.VolumeLifecycleModes)
	}),
	Columns: columns{
		nameColumn, flagColumn("AttachRequired", "Whether volumes are attached before they are mounted."),
		flagColumn("PodInfoOnMount", "Whether the driver is told about the Pod."), flagColumn("StorageCapacity", "Whether it reports capacity."),
		column("TokenRequests", "The audiences of the tokens that it gets."), flagColumn("RequiresRepublish", "Whether mounts are refreshed."),
		column("Modes", "The sorts of volume that it has."), ageColumn,
	},
	Row: func(d *storagev1.CSIDriver, now time.Time) metav1.TableRow {
		var modes, audiences []string
		for _, mode := range d.Spec.VolumeLifecycleModes {
			modes = append(modes, string(mode))
		}
		for _, token := range d.Spec.TokenRequests {
			audiences = append(audiences, token.Audience)
		}
		if audiences == nil {
			audiences = []string{unset}
		}
		return row(d.Name, *d.Spec.AttachRequired, *d.Spec.PodInfoOnMount, *d.Spec.StorageCapacity, strings.Join(audiences, ","),
			*d.Spec.RequiresRepublish, strings.Join(modes, ","), age(d.CreationTimestamp, now))
	},
})

func validateCSIDriver(d *storagev1.CSIDriver) field.ErrorList {
	errs, spec, audiences := checkCoreMeta(&d.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain), &d.Spec, sets.Set[string]{}
	check.OneOf(&errs, specPath.Child("fsGroupPolicy"), *spec.FSGroupPolicy, "File", "None", "ReadWriteOnceWithFSType")
	for _, mode := range spec.VolumeLifecycleModes {
		check.OneOf(&errs, specPath.Child("volumeLifecycleModes"), mode, storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral)
	}
	for i, token := range spec.TokenRequests {
		switch at, seconds := specPath.Child("tokenRequests").Index(i), ptr.Deref(token.ExpirationSeconds, 600); {
		case check.Repeats(audiences, token.Audience):
			errs.Duplicate(at.Child("audience"), token.Audience)
		case seconds < 600:
			errs.Invalid(at.Child("expirationSeconds"), seconds, "may not specify a duration less than 10 minutes")
		case seconds > 1<<32:
			errs.Invalid(at.Child("expirationSeconds"), seconds, "may not specify a duration larger than 2^32 seconds")
		}
	}
	if period := ptr.Deref(spec.NodeAllocatableUpdatePeriodSeconds, 10); period < 10 {
		errs.Invalid(specPath.Child("nodeAllocatableUpdatePeriodSeconds"), period, "must be greater than or equal to 10 seconds")
	}
	if spec.ServiceAccountTokenInSecrets != nil && len(spec.TokenRequests) == 0 {
		errs.Invalid(specPath.Child("serviceAccountTokenInSecrets"), *spec.ServiceAccountTokenInSecrets, "serviceAccountTokenInSecrets is set but no tokenRequests are specified")
	}
	return errs.List
}
