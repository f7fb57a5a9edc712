package kinds

import (
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
	"github.com/proa-project/proa/internal/kinds/fill"
	"github.com/proa-project/proa/internal/kinds/podspec"
)

// StorageClass says how volumes of one sort are provisioned.
var StorageClass = define(Info{
	Group: storagev1.GroupName, Version: "v1", Kind: "StorageClass", Plural: "storageclasses", ShortNames: []string{"sc"}, ReturnsDeleted: true,
}, Rules[*storagev1.StorageClass]{
	Default: func(c *storagev1.StorageClass) {
		fill.Nil(&c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
		fill.Nil(&c.VolumeBindingMode, storagev1.VolumeBindingImmediate)
	},
	ValidateCreate: validateStorageClass,
	ValidateUpdate: revalidate(validateStorageClass, func(errs *check.Errors, c, old *storagev1.StorageClass) {
		keep := func(name string, kept bool) {
			if !kept {
				errs.Forbidden(field.NewPath(name), "updates to "+name+" are forbidden.")
			}
		}
		keep("parameters", maps.Equal(c.Parameters, old.Parameters))
		keep("provisioner", c.Provisioner == old.Provisioner)
		keep("reclaimPolicy", *c.ReclaimPolicy == *old.ReclaimPolicy)
		errs.Immutable(field.NewPath("volumeBindingMode"), c.VolumeBindingMode, old.VolumeBindingMode)
	}),
	Warnings: func(c, _ *storagev1.StorageClass) (warnings []string) {
		for i, term := range c.AllowedTopologies {
			for j, match := range term.MatchLabelExpressions {
				if advice := podspec.NodeLabelAdvice(match.Key); advice != "" {
					warnings = append(warnings, fmt.Sprintf("allowedTopologies[%d].matchLabelExpressions[%d].key: %s", i, j, advice))
				}
			}
		}
		return warnings
	},
	Columns: columns{
		nameColumn, column("Provisioner", "What makes the volumes."), column("ReclaimPolicy", "What becomes of them after their claims."),
		column("VolumeBindingMode", "When claims are bound."), column("AllowVolumeExpansion", "Whether volumes can grow."), ageColumn,
	},
	Row: func(c *storagev1.StorageClass, now time.Time) metav1.TableRow {
		name := c.Name
		if c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" || c.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true" {
			name += " (default)"
		}
		return row(name, c.Provisioner, string(*c.ReclaimPolicy), string(*c.VolumeBindingMode), ptr.Deref(c.AllowVolumeExpansion, false), age(c.CreationTimestamp, now))
	},
})

func validateStorageClass(c *storagev1.StorageClass) field.ErrorList {
	errs := checkCoreMeta(&c.ObjectMeta, clusterScoped, apivalidation.NameIsDNSSubdomain)
	errs.RequiredText(field.NewPath("provisioner"), strings.ToLower(c.Provisioner), content.IsLabelKey)
	checkStorageParameters(&errs, c.Parameters)
	if *c.ReclaimPolicy != "" {
		check.OneOf(&errs, field.NewPath("reclaimPolicy"), *c.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
	}
	check.OneOf(&errs, field.NewPath("volumeBindingMode"), *c.VolumeBindingMode, storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	seen := sets.Set[string]{}
	for i, term := range c.AllowedTopologies {
		at := field.NewPath("allowedTopologies").Index(i).Child("matchLabelExpressions")
		// Maps print in key order, so equal terms print alike.
		if check.Repeats(seen, fmt.Sprint(checkTopologyTerm(&errs, at, term))) {
			errs.Duplicate(at, "")
		}
	}
	return errs.List
}

// checkTopologyTerm returns the values that the term allows for each key.
func checkTopologyTerm(errs *check.Errors, list *field.Path, term corev1.TopologySelectorTerm) map[string]sets.Set[string] {
	allowed := map[string]sets.Set[string]{}
	for i, match := range term.MatchLabelExpressions {
		at, values := list.Index(i), sets.Set[string]{}
		if len(match.Values) == 0 {
			errs.Required(at.Child("values"), "")
		}
		for j, value := range match.Values {
			if check.Repeats(values, value) {
				errs.Duplicate(at.Child("values").Index(j), value)
			}
		}
		errs.Text(at.Child("key"), match.Key, content.IsLabelKey)
		if allowed[match.Key] != nil {
			errs.Duplicate(at.Child("key"), match.Key)
		}
		allowed[match.Key] = values
	}
	return allowed
}

func checkStorageParameters(errs *check.Errors, parameters map[string]string) {
	const maxCount, maxBytes = 512, 256 << 10
	at, size := field.NewPath("parameters"), 0
	if len(parameters) > maxCount {
		errs.Add(field.TooLong(at, "", maxCount))
		return
	}
	for key, value := range parameters {
		if size += len(key) + len(value); key == "" {
			errs.Invalid(at, key, "field can not be empty.")
		}
	}
	if size > maxBytes {
		errs.Add(field.TooLong(at, "", maxBytes))
	}
}
