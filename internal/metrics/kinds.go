package metrics

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
)

// These kinds are in no catalog: nothing of them is stored.
var (
	NodeKind = kindOf("NodeMetrics", "nodes", false)
	PodKind  = kindOf("PodMetrics", "pods", true)
)

func kindOf(name, plural string, namespaced bool) *kinds.Kind {
	kind := &kinds.Kind{Info: kinds.Info{
		Group: v1beta1.GroupName, Version: v1beta1.SchemeGroupVersion.Version, Kind: name, Plural: plural, Namespaced: namespaced, ReadOnly: true,
	}}
	kind.Row, kind.Columns = row, []metav1.TableColumnDefinition{
		{Name: "Name", Type: "string", Format: "name", Description: "What was measured."},
		{Name: "cpu", Type: "string", Format: "quantity"}, {Name: "memory", Type: "string", Format: "quantity"},
		{Name: "Window", Type: "string", Format: "duration"},
	}
	return kind
}

func row(obj object.Object, _ time.Time) metav1.TableRow {
	var total corev1.ResourceList
	var window metav1.Duration
	switch measured := obj.(type) {
	case *v1beta1.NodeMetrics:
		total, window = measured.Usage, measured.Window
	case *v1beta1.PodMetrics:
		total, window = corev1.ResourceList{}, measured.Window
		for _, container := range measured.Containers {
			for name, used := range container.Usage {
				used.Add(total[name])
				total[name] = used
			}
		}
	}
	return metav1.TableRow{Cells: []any{obj.GetName(), total.Cpu().String(), total.Memory().String(), window.Duration.String()}}
}
