package kinds

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/object"
)

// example is a write, and what Kubernetes' API server made of it, admission aside.
type example struct {
	Name string
	// Object is created and then, if there is a Patch, updated by merging that in.
	Object, Patch json.RawMessage

	Errors, Warnings []string
	Stored           json.RawMessage
	Row              map[string]any
}

// examplesOf reads a kind's examples. Those of a second version have a file of their own.
func examplesOf(t *testing.T, kind *Kind) (examples []example) {
	t.Helper()
	name := kind.Kind
	if kind.Stored != nil {
		name += "." + kind.Version
	}
	text, err := os.ReadFile(filepath.Join("testdata", name+".yaml"))
	must(t, err)
	must(t, yaml.UnmarshalStrict(text, &examples))
	return examples
}

func TestExamples(t *testing.T) {
	for _, kind := range Builtin {
		// The kinds left out here have tests of their own.
		if kind.Internal || kind == CustomResourceDefinition || kind == APIService || kind.Transient || kind.ReadOnly {
			continue
		}
		for _, e := range examplesOf(t, kind) {
			t.Run(kind.Kind+"/"+e.Name, func(t *testing.T) { e.run(t, kind) })
		}
	}
}

func (e example) run(t *testing.T, kind *Kind) {
	obj := decode(t, kind, e.Object)
	kind.Default(obj)
	kind.PrepareCreate(obj, time.Time{})
	faults := kind.ValidateCreate(obj)
	var old object.Object
	if e.Patch != nil {
		must(t, faults.ToAggregate())
		old = obj
		old.SetResourceVersion("1")
		untouched := object.Copy(old)
		patched, err := jsonpatch.MergePatch([]byte(encode(t, untouched.DeepCopyObject())), e.Patch)
		must(t, err)
		obj = decode(t, kind, patched)
		kind.Default(obj)
		kind.PrepareUpdate(obj, old)
		faults = kind.ValidateUpdate(obj, old)
		obj.SetResourceVersion("")
		if !reflect.DeepEqual(old, untouched) {
			t.Error("the update wrote to the old object")
		}
	}

	messages := sets.New[string]()
	for _, fault := range faults {
		firstLine, _, _ := strings.Cut(fault.Error(), "\n")
		messages.Insert(firstLine)
	}
	expectSet(t, "errors", messages, e.Errors)
	if len(faults) > 0 || len(e.Errors) > 0 {
		return
	}
	expectSet(t, "warnings", sets.New(kind.Warnings(obj, old)...), e.Warnings)
	if got, want := encode(t, decode(t, kind, []byte(encode(t, obj)))), encode(t, decode(t, kind, e.Stored)); got != want {
		t.Errorf("stored\n%s\nwant\n%s", got, want)
	}
	cells := map[string]any{}
	for i, cell := range kind.Row(obj, time.Time{}).Cells {
		cells[kind.Columns[i].Name] = cell
	}
	for _, timed := range []string{"Age", "Created At", "First Seen", "Last Seen"} {
		delete(cells, timed)
	}
	if got, want := encode(t, cells), encode(t, e.Row); got != want {
		t.Errorf("row %s, want %s", got, want)
	}
}

func expectSet(t *testing.T, what string, got sets.Set[string], want []string) {
	t.Helper()
	if want := sets.New(want...); !got.Equal(want) {
		t.Errorf("%s\nunexpected: %q\nmissing: %q", what, sets.List(got.Difference(want)), sets.List(want.Difference(got)))
	}
}

func decode(t *testing.T, kind *Kind, text []byte) object.Object {
	t.Helper()
	obj := kind.New()
	must(t, json.Unmarshal(text, obj))
	if kind.Namespaced {
		obj.SetNamespace(metav1.NamespaceDefault)
	}
	return obj
}

func encode(t *testing.T, value any) string {
	t.Helper()
	text, err := json.Marshal(value)
	must(t, err)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
