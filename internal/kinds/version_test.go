package kinds

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/randfill"

	"github.com/proa-project/proa/internal/object"
)

func expectRoundTrip(t *testing.T, kind *Kind, stored object.Object) {
	t.Helper()
	stored.GetObjectKind().SetGroupVersionKind(kind.Stored.GroupVersionKind())
	untouched := object.Copy(stored)
	shown, err := kind.FromStored(t.Context(), []object.Object{stored})
	must(t, err)
	back, err := kind.ToStored(t.Context(), shown[0])
	must(t, err)
	if !reflect.DeepEqual(stored, untouched) {
		t.Fatal("the conversion wrote to the stored object")
	}
	if !equality.Semantic.DeepEqual(back, untouched) {
		t.Fatalf("got\n%v\nwant\n%v", back, untouched)
	}
}

func TestEventsSurviveConversion(t *testing.T) {
	for seed := range int64(100) {
		event := Event.New()
		randfill.NewWithSeed(seed).NumElements(0, 2).Fill(event)
		expectRoundTrip(t, eventsV1, event)
	}
}

func TestAutoscalersSurviveConversion(t *testing.T) {
	const status = `status:
  conditions: [{type: AbleToScale, status: "True"}]
  currentMetrics:
  - {type: Pods, pods: {metric: {name: m}, current: {averageValue: 1500m}}}
  - {type: External, external: {metric: {name: m}, current: {averageValue: 2}}}
  - {type: Resource, resource: {name: cpu, current: {averageValue: 1, averageUtilization: 40}}}`
	base := patched(t, HorizontalPodAutoscaler, sample(t, HorizontalPodAutoscaler), status)
	for seed := range int64(100) {
		a := object.Copy(base).(*autoscaler)
		random := randfill.NewWithSeed(seed).NumElements(1, 2)
		random.Fill(&a.ObjectMeta)
		random.Fill(&a.Spec.ScaleTargetRef)
		random.Fill(&a.Spec.Metrics[0].Pods.Metric)
		a.Spec.Metrics = a.Spec.Metrics[seed%4:]
		expectRoundTrip(t, horizontalPodAutoscalerV1, a)
	}
}
