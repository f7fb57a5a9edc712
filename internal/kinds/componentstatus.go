package kinds

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// ComponentStatus says whether a part of the control plane runs.
var ComponentStatus = define(Info{
	Version: "v1", Kind: "ComponentStatus", Plural: "componentstatuses", ShortNames: []string{"cs"}, ReadOnly: true,
	Deprecation: "v1 ComponentStatus is deprecated in v1.19+",
}, Rules[*corev1.ComponentStatus]{
	// Only the server writes them.
	ValidateCreate: func(*corev1.ComponentStatus) field.ErrorList { return nil },
	ValidateUpdate: func(_, _ *corev1.ComponentStatus) field.ErrorList { return nil },
	Columns: columns{
		nameColumn, column("Status", "Whether it runs."), column("Message", "What it says of itself."), column("Error", "Why it does not run."),
	},
	Row: func(status *corev1.ComponentStatus, _ time.Time) metav1.TableRow {
		cells := []any{status.Name, "Unknown", "", ""}
		for _, c := range status.Conditions {
			if cells[1], cells[2], cells[3] = "Unhealthy", c.Message, c.Error; c.Status == corev1.ConditionTrue {
				cells[1] = "Healthy"
			}
		}
		return metav1.TableRow{Cells: cells}
	},
})
