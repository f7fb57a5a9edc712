package kinds

import (
	"reflect"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	"github.com/proa-project/proa/internal/object"
)

// Nonsense must be refused rather than crash a rule, and defaults must be idempotent.
func TestRandomObjects(t *testing.T) {
	for _, kind := range Builtin {
		if kind == CustomResourceDefinition || kind.Transient || kind.ReadOnly {
			continue // a random schema branches without end, and the others are never updated
		}
		t.Run(kind.Kind, func(t *testing.T) {
			for seed := range int64(200) {
				obj := kind.New()
				randfill.NewWithSeed(seed).NilChance(float64(seed%9+1)/10).NumElements(0, 2).MaxDepth(20).Funcs(fillRaw).Fill(obj)
				kind.Default(obj)
				again := object.Copy(obj)
				kind.Default(again)
				if !reflect.DeepEqual(obj, again) {
					t.Fatalf("seed %d: defaulting twice changed the object", seed)
				}
				kind.PrepareCreate(obj, time.Time{})
				if len(kind.ValidateCreate(obj)) == 0 && kind.Namespaced {
					t.Fatalf("seed %d: accepted %v", seed, obj)
				}
				kind.PrepareUpdate(again, obj)
				kind.ValidateUpdate(again, obj)
			}
		})
	}
}

func fillRaw(raw *runtime.RawExtension, c randfill.Continue) { c.Fill(&raw.Raw) }
