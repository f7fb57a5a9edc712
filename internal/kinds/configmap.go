package kinds

import (
	"bytes"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/kinds/check"
)

// ConfigMap holds configuration for Pods.
var ConfigMap = define(Info{
	Version: "v1", Kind: "ConfigMap", Plural: "configmaps", ShortNames: []string{"cm"}, Namespaced: true,
}, Rules[*corev1.ConfigMap]{
	ValidateCreate: validateConfigMap,
	ValidateUpdate: revalidate(validateConfigMap, func(errs *check.Errors, c, old *corev1.ConfigMap) {
		if ptr.Deref(old.Immutable, false) {
			checkFrozen(errs, "immutable", ptr.Deref(c.Immutable, false))
			checkFrozen(errs, "data", maps.Equal(c.Data, old.Data))
			checkFrozen(errs, "binaryData", maps.EqualFunc(c.BinaryData, old.BinaryData, bytes.Equal))
		}
	}),
	Columns: columns{nameColumn, column("Data", "The number of keys."), ageColumn},
	Row: func(c *corev1.ConfigMap, now time.Time) metav1.TableRow {
		return row(c.Name, int64(len(c.Data)+len(c.BinaryData)), age(c.CreationTimestamp, now))
	},
})

func validateConfigMap(c *corev1.ConfigMap) field.ErrorList {
	errs := checkCoreMeta(&c.ObjectMeta, namespaced, apivalidation.NameIsDNSSubdomain)
	size := checkKeys(&errs, "data", c.Data) + checkKeys(&errs, "binaryData", c.BinaryData)
	for key := range c.BinaryData {
		if _, both := c.Data[key]; both {
			errs.Invalid(field.NewPath("data").Key(key), key, "duplicate of key present in binaryData")
		}
	}
	if size > corev1.MaxSecretSize {
		errs.Add(field.TooLong(field.NewPath(""), "", corev1.MaxSecretSize))
	}
	return errs.List
}

// checkKeys checks that keys can be file names, and returns the size of the values.
func checkKeys[V string | []byte](errs *check.Errors, name string, data map[string]V) (size int) {
	for key, value := range data {
		errs.Text(field.NewPath(name).Key(key), key, validation.IsConfigMapKey)
		size += len(value)
	}
	return size
}

func checkFrozen(errs *check.Errors, name string, unchanged bool) {
	if !unchanged {
		errs.Forbidden(field.NewPath(name), "field is immutable when `immutable` is set")
	}
}
