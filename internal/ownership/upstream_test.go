package ownership

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/proa-project/proa/internal/object"
)

var seeds = flag.Int("seeds", 4, "random histories for each kind")

var converter = applyconfigurations.NewTypeConverter(scheme.Scheme)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestHistoriesMatchUpstream(t *testing.T) {
	for _, example := range []object.Object{
		&corev1.Pod{}, &corev1.Service{}, &corev1.Node{}, &corev1.ConfigMap{}, &corev1.Secret{}, &corev1.PersistentVolume{},
		&appsv1.Deployment{}, &batchv1.Job{}, &discoveryv1.EndpointSlice{}, &coordinationv1.Lease{}, &rbacv1.RoleBinding{},
	} {
		kinds, _, _ := scheme.Scheme.ObjectKinds(example)
		t.Run(kinds[0].Kind, func(t *testing.T) {
			t.Parallel()
			for seed := range int64(*seeds) {
				h := history{T: t, chance: chance{rand.New(rand.NewSource(seed))}, seed: seed, kind: kinds[0]}
				h.run()
			}
		})
	}
}

// history gives the same random writes to this package and to upstream's field manager.
type history struct {
	*testing.T
	chance
	seed int64
	step int
	kind schema.GroupVersionKind
	live object.Object // nil until created
}

func (h *history) run() {
	// Every third history has enough updaters to pass the cap.
	crowded := h.seed%3 == 0
	for h.step = range 40 {
		w := Writer{
			Manager: pick(h.chance, "kubectl", "kubectl", "a", "b", ""), APIVersion: h.kind.GroupVersion().String(),
			Time: time.Unix(int64(1000+h.step), 0),
		}
		if crowded {
			w.Manager = fmt.Sprint("writer", h.Intn(30))
		}
		if h.Intn(4) == 0 {
			w.Subresource, w.Ignores = "status", []string{"spec", "metadata.labels"}
		} else if h.Intn(2) == 0 {
			w.Ignores = []string{"status"}
		}
		live, before := h.current(), object.Copy(h.current())
		if h.Intn(5) < 2 && (!crowded || h.Intn(3) == 0) {
			h.apply(live, w)
		} else {
			h.update(live, w, !crowded)
		}
		if !reflect.DeepEqual(live, before) {
			h.Fatalf("seed %d, step %d: the stored object was written to", h.seed, h.step)
		}
		if h.live != nil {
			h.live.SetUID("uid")
		}
	}
}

func (h *history) empty() object.Object {
	obj := must(scheme.Scheme.New(h.kind)).(object.Object)
	obj.GetObjectKind().SetGroupVersionKind(h.kind)
	return obj
}

func (h *history) current() object.Object {
	if h.live == nil {
		return h.empty()
	}
	return h.live
}

func (h *history) upstream(w Writer) *managedfields.FieldManager {
	ignored := fieldpath.NewSet()
	for _, path := range w.Ignores {
		ignored.Insert(pathOf(strings.Split(path, ".")...))
	}
	filters := map[fieldpath.APIVersion]fieldpath.Filter{fieldpath.APIVersion(w.APIVersion): fieldpath.NewExcludeSetFilter(ignored)}
	s := scheme.Scheme
	return must(managedfields.NewDefaultFieldManager(converter, s, s, s, h.kind, h.kind.GroupVersion(), w.Subresource, filters))
}

func (h *history) update(live object.Object, w Writer, tamper bool) {
	obj := object.Copy(live)
	if h.Intn(8) > 0 {
		h.mutate(obj)
	}
	// Upstream compares atomic lists as Go values, and so sees changes that JSON does not
	// carry, such as nanoseconds. Requests have passed through JSON.
	sent := must(json.Marshal(obj))
	obj = h.empty()
	if err := json.Unmarshal(sent, obj); err != nil {
		h.Fatal(err)
	}
	switch entries := obj.GetManagedFields(); h.Intn(20) {
	case 0, 1, 2:
		obj.SetManagedFields(nil)
	case 3:
		obj.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: "incomplete"}})
	case 4:
		if tamper {
			obj.SetManagedFields([]metav1.ManagedFieldsEntry{{}})
		}
	case 5:
		if tamper && len(entries) > 0 {
			entries[0].Manager = "a"
		}
	case 6, 7, 8:
		manifest := object.Copy(obj)
		manifest.SetManagedFields(nil)
		manifest.SetAnnotations(nil)
		obj.SetAnnotations(map[string]string{lastApplied: string(must(json.Marshal(manifest)))})
	case 9, 10:
		for _, entry := range entries { // the same sets, as another encoder might write them
			entry.FieldsV1.SetRawString(strings.ReplaceAll(entry.FieldsV1.GetRawString(), `:{}`, `: {}`))
		}
	default:
		obj.SetManagedFields(live.GetManagedFields())
	}
	want, err := h.upstream(w).Update(object.Copy(live), object.Copy(obj), w.Manager)
	if err != nil {
		return // an item has none of its list's keys, which validation refuses
	}
	Update(obj, h.live, w)
	h.expect(obj, want.(object.Object), w)
}

func (h *history) apply(live object.Object, w Writer) {
	source := h.empty()
	if h.Intn(2) == 0 {
		source = object.Copy(live)
		source.SetManagedFields(nil)
	}
	if h.Intn(4) > 0 {
		h.mutate(source)
	}
	var config map[string]any
	if err := json.Unmarshal(must(json.Marshal(source)), &config); err != nil {
		h.Fatal(err)
	}
	force := h.Intn(2) == 0
	want, wantErr := h.upstream(w).Apply(object.Copy(live), &unstructured.Unstructured{Object: runtime.DeepCopyJSON(config)}, w.Manager, force)
	got, err := Apply(live, config, w, force)
	if diff := gocmp.Diff(summarize(wantErr), summarize(err)); diff != "" {
		h.Fatalf("seed %d, step %d: errors differ (-upstream +ours):\n%s", h.seed, h.step, diff)
	}
	if err == nil {
		h.expect(got, want.(object.Object), w)
	}
}

// summarize returns an error's lines and causes, less the order that upstream leaves to chance.
func summarize(err error) []string {
	if err == nil {
		return nil
	}
	lines := strings.Split(err.Error(), "\n")
	var status *apierrors.StatusError
	if !errors.As(err, &status) || !apierrors.IsConflict(err) {
		return slices.Sorted(slices.Values(lines))
	}
	for _, cause := range status.ErrStatus.Details.Causes {
		lines = append(lines, fmt.Sprint(cause))
	}
	slices.Sort(lines[len(lines)-len(status.ErrStatus.Details.Causes):])
	return lines
}

func (h *history) expect(got, want object.Object, w Writer) {
	for i, entry := range want.GetManagedFields() {
		if entry.Time != nil && entry.Time.After(w.Time) {
			want.GetManagedFields()[i].Time = stamp(w.Time) // upstream read the wall clock
		}
	}
	text := func(obj object.Object) string {
		return strings.ReplaceAll(string(must(json.Marshal(obj))), `,"`, ",\n\"")
	}
	if diff := gocmp.Diff(text(want), text(got)); diff != "" {
		h.Fatalf("seed %d, step %d, %s (-upstream +ours):\n%s", h.seed, h.step, cmp.Or(w.Manager, "no manager"), diff)
	}
	h.live = got
}
