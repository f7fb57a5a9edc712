package origin

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/proa-project/proa/internal/api"
	"github.com/proa-project/proa/internal/backup"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

// Snapshot copies a file that `proa snapshot` has saved. It takes Secrets by their keys alone,
// so they may be encrypted.
func Snapshot(path string) (*Copy, error) {
	saved, err := backup.Open(path)
	if err != nil {
		return nil, err
	}
	var objects []object.Object
	layout, whole := api.NewLayout(), sets.New[schema.GroupKind]()
	err = saved.Each(func(entry store.Entry) error {
		resource, key, codec := layout.Locate(entry)
		switch {
		case codec == nil, slices.ContainsFunc(kinds.Builtin, func(k *kinds.Kind) bool { return k.Stored == nil && k.Resource() == resource && !bears(k) }):
			return nil
		case resource == kinds.Secret.Resource():
			objects = append(objects, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}})
			return nil
		case bytes.HasPrefix(entry.Value, []byte("k8s:enc:")):
			return fmt.Errorf("its %s are encrypted: rehearse on the running cluster instead", resource)
		}
		obj, err := codec.Decode(entry.Value)
		if err != nil {
			return fmt.Errorf("reading %s: %w", entry.Key, err)
		}
		objects = append(objects, obj)
		whole.Insert(obj.GetObjectKind().GroupVersionKind().GroupKind())
		return nil
	})
	if err != nil {
		return nil, err
	}
	c := &Copy{Taken: saved.Taken.Truncate(time.Second).Add(time.Second), KnowsSecrets: true}
	return c, c.build(objects, whole)
}
