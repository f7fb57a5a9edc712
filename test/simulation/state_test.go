package simulation

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// state is what the log amounts to, whatever any server has seen of it.
type state struct {
	tables map[object.Resource]*store.Table
	byPath map[string]object.Object
	byUID  map[types.UID]object.Object
}

func newState() *state {
	return &state{tables: map[object.Resource]*store.Table{}, byPath: map[string]object.Object{}, byUID: map[types.UID]object.Object{}}
}

func (s *state) table(resource object.Resource) *store.Table {
	if s.tables[resource] == nil {
		s.tables[resource] = store.NewTable()
	}
	return s.tables[resource]
}

// put stores obj, or with nil deletes, and returns what was there.
func (s *state) put(path string, obj object.Object, revision int64) (old object.Object) {
	if old = s.byPath[path]; old != nil {
		delete(s.byUID, old.GetUID())
	}
	if obj == nil {
		delete(s.byPath, path)
		s.table(kinds.ResourceOf(old)).Put(object.KeyOf(old), nil, revision)
		return old
	}
	s.byPath[path], s.byUID[obj.GetUID()] = obj, obj
	s.table(kinds.ResourceOf(obj)).Put(object.KeyOf(obj), store.NewRecord(obj, revision), revision)
	return old
}

func list[T object.Object](r *run, q object.Query) (found []T) {
	for _, record := range r.state.table(client.ResourceOf[T]()).List(q) {
		found = append(found, record.Object().(T))
	}
	return found
}

func all[T object.Object](r *run) []T { return list[T](r, object.Query{}) }

func within[T object.Object](r *run, namespace string) []T {
	return list[T](r, object.Query{Namespace: namespace})
}

func get[T object.Object](r *run, namespace, name string) T {
	found, _ := r.state.table(client.ResourceOf[T]()).Get(object.Key{Namespace: namespace, Name: name}).Object().(T)
	return found
}

func owned[T object.Object](r *run, owner object.Object) []T { return list[T](r, client.Owned(owner)) }

// controllerOf returns nil unless obj's controller exists and has that type.
func controllerOf[T object.Object](r *run, obj object.Object) (controller T) {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil {
		controller, _ = r.state.byUID[ref.UID].(T)
	}
	return controller
}

// occupants returns the Pods that hold room on a node.
func (r *run) occupants(node string) []*corev1.Pod {
	return where(list[*corev1.Pod](r, object.Where(object.ByNode, node)), unfinished)
}

func unfinished(pod *corev1.Pod) bool {
	return pod != nil && pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func active(pod *corev1.Pod) bool { return unfinished(pod) && pod.DeletionTimestamp == nil }

func serving(pod *corev1.Pod) bool {
	return active(pod) && conditionOf(pod, corev1.PodReady).Status == corev1.ConditionTrue
}

func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return corev1.PodCondition{}
}

func nameOf(obj object.Object) string { return fmt.Sprint(kinds.Of(obj).Kind, " ", object.KeyOf(obj)) }

// difference describes a commit, as a merge patch.
func difference(old, obj object.Object) string {
	if obj == nil {
		return "removed"
	}
	if event, is := obj.(*corev1.Event); is {
		return event.Reason + ": " + event.Message
	}
	encode := func(obj object.Object) []byte {
		if obj == nil {
			return []byte("{}")
		}
		obj = object.Shallow(obj)
		obj.SetManagedFields(nil)
		obj.SetResourceVersion("")
		return must(json.Marshal(obj))
	}
	return string(must(jsonpatch.CreateMergePatch(encode(old), encode(obj))))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// everything returns all objects, in the order of their keys.
func (r *run) everything() (objects []object.Object) {
	for _, path := range slices.Sorted(maps.Keys(r.state.byPath)) {
		objects = append(objects, r.state.byPath[path])
	}
	return objects
}
