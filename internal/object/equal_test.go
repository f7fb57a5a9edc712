package object_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"

	"github.com/proa-project/proa/internal/object"
)

// Each value has few choices, so that many pairs are equal, and some only in meaning.
func TestEqualAgreesWithApimachinery(t *testing.T) {
	type sample struct {
		Limits corev1.ResourceList
		Times  []metav1.Time
		Micro  *metav1.MicroTime
		Data   []byte
	}
	filler := randfill.NewWithSeed(1).NumElements(0, 1).NilChance(0.3).Funcs(
		func(name *corev1.ResourceName, c randfill.Continue) {
			*name = corev1.ResourceName(rune('a' + c.Intn(2)))
		},
		func(b *byte, c randfill.Continue) { *b = byte(c.Intn(2)) },
		func(q *resource.Quantity, c randfill.Continue) {
			*q = resource.MustParse([]string{"1", "1000m", "2"}[c.Intn(3)])
		},
		func(at *metav1.MicroTime, c randfill.Continue) { at.Time = time.UnixMicro(c.Int63n(2)) },
		func(at *metav1.Time, c randfill.Continue) {
			at.Time = time.Unix(c.Int63n(2), 0).In(time.FixedZone("", 3600*c.Intn(2)))
		},
	)
	equal := 0
	for range 5000 {
		var a, b sample
		filler.Fill(&a)
		filler.Fill(&b)
		want := equality.Semantic.DeepEqual(a, b)
		if object.Equal(a, b) != want || object.Equal[any](&a, &b) != want {
			t.Fatalf("%+v and %+v: want %v", a, b, want)
		}
		if want {
			equal++
		}
	}
	if equal < 50 {
		t.Errorf("only %d pairs were equal", equal)
	}
}
