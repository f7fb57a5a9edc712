package ownership

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
	"sigs.k8s.io/structured-merge-diff/v6/merge"

	"github.com/proa-project/proa/internal/object"
)

// scaleVersion is the version that conflicts at the scale subresource are reported in.
const scaleVersion = "autoscaling/v1"

// Scale is Update for the scale subresource, which changes spec.replicas alone. When apply
// is set the writer applied a Scale, and conflicts unless it forces or agrees on the value.
//
// Upstream tracks such a write on a Scale that carries only the owners of spec.replicas, and
// leaves out a count of zero. So no time is recorded, and an update gains the field only if
// it had an owner and is not now zero.
func Scale(obj, old object.Object, w Writer, apply, force bool) error {
	ms, err := managers(nil).decode(old.GetManagedFields())
	if err != nil {
		return failure("failed to decode managed fields: %v", err)
	}
	names := strings.Split(cmp.Or(w.ReplicasPath, ".spec.replicas"), ".")[1:]
	path := pathOf(names...)
	replicas := fieldpath.NewSet(path)
	owns := func(m manager) bool { return m.fields != nil && m.fields.paths.Has(path) }
	grant := func(id identity) {
		var m *manager
		ms, m = ms.including(id, w.APIVersion)
		m.fields = m.fields.with(replicas)
	}

	from, to := replicasOf(old, names), replicasOf(obj, names)
	owned := slices.ContainsFunc(ms, owns)
	writer := w.identity(byUpdate)
	if apply {
		writer = w.identity(byApply)
		if !owned && from != 0 {
			grant(identify(beforeFirstApply, byUpdate, w.APIVersion, w.Subresource))
		}
	}
	var conflicts merge.Conflicts
	for i, m := range ms {
		if from == to || !owns(m) {
			continue
		}
		ms[i].fields = m.fields.without(replicas)
		if m.identity != writer {
			owner := identify(m.Name, m.Operation, scaleVersion, m.Subresource)
			conflicts = append(conflicts, merge.Conflict{Manager: owner.key(), Path: pathOf("spec", "replicas")})
		}
	}
	if apply && !force && len(conflicts) > 0 {
		return conflictError(conflicts)
	}
	if apply || (owned && from != to && to != 0) {
		grant(writer)
	}
	obj.SetManagedFields(ms.encode())
	return nil
}

func replicasOf(obj object.Object, names []string) int64 {
	if custom, is := obj.(*object.Custom); is {
		count, _, _ := unstructured.NestedInt64(custom.Content, names...) // anything else counts as none
		return count
	}
	count := contentOf(reflect.ValueOf(obj).Elem().FieldByName("Spec").FieldByName("Replicas"))
	if !count.IsValid() {
		return 0
	}
	return count.Int()
}
