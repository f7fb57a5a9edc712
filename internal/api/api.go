// Package api is the one path that every write takes, whether from kubectl or from a
// controller: default, admit, validate, commit. It also answers reads. It knows nothing of HTTP.
package api

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/proa-project/proa/internal/kinds"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/wire"
)

// Config holds the funnel's inputs.
type Config struct {
	Backend store.Backend
	Now     func() time.Time
	// Random must be safe for concurrent use.
	Random       rand.Source
	ServiceRange netip.Prefix
}

// API is safe for concurrent use.
type API struct {
	store        *store.Store
	now          func() time.Time
	random       *rand.Rand
	serviceRange netip.Prefix
	kinds        map[object.Resource]*kinds.Kind
	served       []*kinds.Kind
}

// Open loads the backend's objects, and makes those that every cluster has. It closes the
// backend if it fails.
func Open(ctx context.Context, config Config) (*API, error) {
	a := &API{
		now:          config.Now,
		random:       rand.New(config.Random),
		serviceRange: config.ServiceRange,
		kinds:        map[object.Resource]*kinds.Kind{},
		served:       slices.DeleteFunc(slices.Clone(kinds.Builtin), func(k *kinds.Kind) bool { return k.Internal }),
	}
	var collections []store.Collection
	for _, kind := range kinds.Builtin {
		a.kinds[kind.Resource()] = kind
		collections = append(collections, store.Collection{
			Resource:    kind.Resource(),
			Name:        cmp.Or(kind.StorageName, kind.Plural),
			Codec:       protobufCodec{kind},
			KeepEncoded: kind.KeepEncoded,
		})
	}
	var err error
	if a.store, err = store.Open(config.Backend, collections, config.Now); err == nil {
		err = a.bootstrap(ctx)
	}
	if err != nil {
		_ = config.Backend.Close() // the first error is the one to tell
		return nil, err
	}
	return a, nil
}

// Close closes the backend. No call may be under way.
func (a *API) Close() error { return a.store.Close() }

// Kind returns the kind of a resource, or nil.
func (a *API) Kind(resource object.Resource) *kinds.Kind { return a.kinds[resource] }

// Kinds lists the kinds that are served.
func (a *API) Kinds() []*kinds.Kind { return a.served }

// Barrier returns once reads reflect every write made anywhere before the call.
func (a *API) Barrier(ctx context.Context) error { return a.store.Barrier(ctx) }

// View is a collection as this process has it now. It allows no writes.
type View interface {
	Get(key object.Key) *store.Record
	List(q object.Query) []*store.Record
	Subscribe(q object.Query, notify func(store.Change)) (cancel func())
}

// View returns the view of a resource that Kind knows.
func (a *API) View(resource object.Resource) View { return a.store.Table(resource) }

type protobufCodec struct{ kind *kinds.Kind }

func (protobufCodec) Encode(obj object.Object) ([]byte, error) {
	return wire.AppendProtobuf(make([]byte, 0, 64), obj)
}

func (c protobufCodec) Decode(data []byte) (object.Object, error) {
	obj := c.kind.New()
	return obj, wire.DecodeProtobuf(data, obj)
}
