package api

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/crd"
	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
)

var builtinCatalog = sync.OnceValue(func() *kinds.Catalog { return kinds.NewCatalog(kinds.Builtin) })

// catalogs derives the catalog from the stored definitions when it is first asked for after
// one changes. So a kind is served from the very commit that establishes it.
type catalogs struct {
	// changes counts the changes to definitions, and current.seen those that it reflects.
	changes atomic.Int64
	current atomic.Pointer[datedCatalog]

	mu      sync.Mutex
	defined map[types.UID]definedKinds
}

type datedCatalog struct {
	*kinds.Catalog
	seen int64
}

type definedKinds struct {
	definition *apiextensionsv1.CustomResourceDefinition
	kinds      []*kinds.Kind
}

func (a *API) followDefinitions() {
	a.catalogs.current.Store(&datedCatalog{Catalog: builtinCatalog()})
	a.definitions().Subscribe(object.Query{}, func(store.Change) { a.catalogs.changes.Add(1) })
}

func (a *API) definitions() *store.Table {
	return a.store.Table(kinds.CustomResourceDefinition.Resource())
}

// Catalog returns the kinds that the cluster has now. It is the same value until they change.
func (a *API) Catalog() *kinds.Catalog {
	c := &a.catalogs
	wanted := c.changes.Load()
	if current := c.current.Load(); current.seen >= wanted {
		return current.Catalog
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	current, seen := c.current.Load(), c.changes.Load()
	if current.seen >= wanted {
		return current.Catalog
	}

	all, defined, changed := slices.Clone(kinds.Builtin), map[types.UID]definedKinds{}, false
	for _, record := range a.definitions().List(object.Query{}) {
		definition := record.Object().(*apiextensionsv1.CustomResourceDefinition)
		known := c.defined[definition.UID]
		if len(known.kinds) == 0 || !sameKinds(known.definition, definition) {
			known.kinds = nil
			// A definition cannot take the place of a built-in resource.
			if resource := (object.Resource{Group: definition.Spec.Group, Resource: definition.Spec.Names.Plural}); !isBuiltin(resource) {
				known.kinds = crd.Kinds(definition, a.Dialer)
			}
			changed = changed || len(known.kinds) > 0
		}
		if len(known.kinds) > 0 {
			defined[definition.UID], all = definedKinds{definition, known.kinds}, append(all, known.kinds...)
		}
	}
	catalog := current.Catalog
	if changed || len(defined) != len(c.defined) {
		catalog = kinds.NewCatalog(all)
	}
	c.defined = defined
	c.current.Store(&datedCatalog{catalog, seen})
	return catalog
}

func isBuiltin(resource object.Resource) bool {
	return slices.ContainsFunc(kinds.Builtin, func(kind *kinds.Kind) bool { return kind.Resource() == resource })
}

// sameKinds reports whether two versions of a definition define the same kinds.
func sameKinds(a, b *apiextensionsv1.CustomResourceDefinition) bool {
	// Deletion moves the generation too, and must not end the watches of finalizing controllers.
	sameSpec := a.Generation == b.Generation || reflect.DeepEqual(&a.Spec, &b.Spec)
	return a.UID == b.UID && sameSpec && reflect.DeepEqual(&a.Status.AcceptedNames, &b.Status.AcceptedNames)
}

// untilRedefined calls ended when a custom kind's definition changes or goes.
func (a *API) untilRedefined(kind *kinds.Kind, ended func()) (cancel func()) {
	made := kind.Custom.Definition
	cancel = a.definitions().Subscribe(object.Query{Name: made.Name}, func(change store.Change) {
		if now, _ := change.New.Object().(*apiextensionsv1.CustomResourceDefinition); now == nil || !sameKinds(made, now) {
			ended()
		}
	})
	if a.definitions().Get(object.KeyOf(made)) == nil {
		ended()
	}
	return cancel
}

// checkDefinition keeps an object from being made for a definition that is going, which
// would leave it behind.
func (w *attempt) checkDefinition(name string) error {
	if w.Kind.Custom == nil {
		return nil
	}
	definition := w.Rely(kinds.CustomResourceDefinition.Resource(), object.KeyOf(w.Kind.Custom.Definition))
	if definition != nil && definition.GetDeletionTimestamp() == nil {
		return nil
	}
	return apierrors.NewForbidden(w.Kind.Resource(), name, fmt.Errorf("create not allowed while custom resource definition is terminating"))
}

// shown returns a stored object in the version of a kind.
func shown(ctx context.Context, kind *kinds.Kind, stored object.Object) (object.Object, error) {
	if kind.FromStored == nil || stored == nil {
		return stored, nil
	}
	converted, err := kind.FromStored(ctx, []object.Object{stored})
	if err != nil {
		return nil, statusOf(err)
	}
	return converted[0], nil
}
