package kinds

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// RangeAllocation records a claim on something that must be unique, such as a node port.
var RangeAllocation = define(Info{
	Version: "v1", Kind: "RangeAllocation", Plural: "rangeallocations", StorageName: "ranges", Internal: true,
}, Rules[*corev1.RangeAllocation]{
	ValidateCreate: validateRangeAllocation,
	ValidateUpdate: revalidate(validateRangeAllocation, nil),
	Columns:        columns{nameColumn, ageColumn},
	Row: func(r *corev1.RangeAllocation, now time.Time) metav1.TableRow {
		return row(r.Name, age(r.CreationTimestamp, now))
	},
})

func validateRangeAllocation(r *corev1.RangeAllocation) field.ErrorList {
	return checkMeta(&r.ObjectMeta, clusterScoped, isPathSegment).List
}
