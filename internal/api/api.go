// Package api is the one path that every write takes, whether from kubectl or from a
// controller: default, admit, validate, commit. It also answers reads. It knows nothing of HTTP.
package api

import (
	"context"
	"iter"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/admission/dynamic"
	"github.com/proa-project/proa/internal/admission/escalation"
	"github.com/proa-project/proa/internal/admission/noderestriction"
	"github.com/proa-project/proa/internal/auth/authn"
	"github.com/proa-project/proa/internal/auth/authz"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
	"github.com/proa-project/proa/internal/settings"
	"github.com/proa-project/proa/internal/store"
)

// Config holds the funnel's inputs.
type Config struct {
	Backend store.Backend
	Now     func() time.Time
	// Hold is the store's.
	Hold func() (release func())
	// Random must be safe for concurrent use.
	Random rand.Source
	// ServiceRanges has one range of each family, the primary first.
	ServiceRanges []netip.Prefix
	// Simulated holds the addresses of simulated nodes and their Pods.
	Simulated []netip.Prefix
	Settings  settings.Settings
	// AddOn is the part that built-in add-ons have in admission.
	AddOn admission.Plugin
	// Authentication needs only its keys and its log.
	Authentication authn.Config
	// Unserved says that no client will connect, so what only they use need not be kept: the history
	// for watches, and the owners of statuses and of objects that nobody has applied.
	Unserved bool
}

// API is safe for concurrent use.
type API struct {
	// Dialer makes the calls that leave the process.
	Dialer        *reach.Dialer
	Authenticator *authn.Authenticator
	Authorizer    authz.Chain

	store         *store.Store
	reader        object.Reader
	now           func() time.Time
	random        *rand.Rand
	serviceRanges serviceRanges
	catalogs      catalogs
	admission     []admission.Plugin
	unserved      bool
	// bookmarked maps each *Watcher that allows bookmarks to the function that wakes it.
	bookmarked sync.Map
}

// Open loads the backend's objects, and makes those that every cluster has. It closes the
// backend if it fails.
func Open(ctx context.Context, config Config) (*API, error) {
	a := &API{now: config.Now, random: rand.New(config.Random), serviceRanges: config.ServiceRanges, unserved: config.Unserved}
	stored := store.Config{Collections: builtinCollections(), Custom: customCodec, Now: config.Now, Hold: config.Hold}
	if config.Unserved {
		stored.Now = nil
	}
	var err error
	if a.store, err = store.Open(config.Backend, stored); err == nil {
		err = a.start(ctx, config)
	}
	if err != nil {
		_ = config.Backend.Close() // the first error is the one to tell
		return nil, err
	}
	return a, nil
}

func (a *API) start(ctx context.Context, config Config) (err error) {
	a.reader = reader{a.store}
	a.Dialer = &reach.Dialer{Cluster: a.reader, Simulated: config.Simulated}
	if a.Authorizer, err = authz.New(config.Settings.Authorization, a.reader, config.Now); err != nil {
		return err
	}
	configured := dynamic.Plugins(dynamic.Config{Dialer: a.Dialer, Follow: a.follow})
	plugins, err := admission.Chain(config.Settings.Admission, configured, admission.Guards{NodeRestriction: noderestriction.Admit, Escalation: escalation.Check, AddOn: config.AddOn})
	if err != nil {
		return err
	}
	a.followDefinitions()
	// Admission begins afterwards: a webhook that runs in the cluster cannot answer yet.
	if err := a.bootstrap(ctx); err != nil {
		return err
	}
	a.admission = plugins
	keys := config.Authentication
	keys.Options, keys.Cluster, keys.Now = config.Settings.Authentication, a.reader, config.Now
	keys.Label = a.labelSecret
	a.Authenticator, err = authn.New(keys)
	return err
}

func (a *API) follow(collection object.Resource, changed func()) {
	a.store.Table(collection).Subscribe(object.Query{}, func(store.Change) { changed() })
}

// Close closes the backend. No call may be under way.
func (a *API) Close() error {
	a.Authorizer.Close()
	a.Dialer.Close()
	return a.store.Close()
}

// Barrier returns once reads reflect every write made anywhere before the call.
func (a *API) Barrier(ctx context.Context) error {
	if err := a.store.Barrier(ctx); err != nil {
		return statusOf(err)
	}
	return nil
}

// Dump returns all that is stored, for a snapshot.
func (a *API) Dump(ctx context.Context) (revision int64, entries iter.Seq2[store.Entry, error], err error) {
	return a.store.Dump(ctx)
}

// Revision returns the revision of the latest write.
func (a *API) Revision() int64 { return a.store.Revision() }

// View is a collection as this process has it now. It allows no writes.
type View interface {
	Len() int
	Get(key object.Key) *store.Record
	Subscribe(q object.Query, notify func(store.Change)) (cancel func())
}

// View returns the view of a collection.
func (a *API) View(resource object.Resource) View { return a.store.Table(resource) }

// Reader reads objects as they are stored.
func (a *API) Reader() object.Reader { return a.reader }

type reader struct{ store *store.Store }

func (r reader) Get(collection object.Resource, key object.Key) object.Object {
	return r.store.Table(collection).Get(key).Object()
}

func (r reader) List(collection object.Resource, q object.Query) []object.Object {
	records := r.store.Table(collection).List(q)
	objects := make([]object.Object, len(records))
	for i, record := range records {
		objects[i] = record.Object()
	}
	return objects
}
