package test

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/internal/store"
)

var epoch = time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC)

// One authority serves all clusters, so that key material never tells two histories apart.
var authority = sync.OnceValue(func() *auth.Authority {
	a, err := auth.NewAuthority()
	if err != nil {
		panic(err)
	}
	return a
})

// world is a cluster on the virtual clock, and a record of all that happened in it.
type world struct {
	seed    uint64
	clock   *loop.Virtual
	cluster *cluster.Cluster

	history    []string
	versions   []version
	invariants []func() error
	problems   problems
}

// version is a stored object, and its digest when it was stored.
type version struct {
	obj    object.Object
	digest string
}

func digestOf(obj object.Object) string {
	encoded, err := json.Marshal(obj)
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(encoded))
}

func (w *world) start(nodes int, config cluster.Config) (err error) {
	config.Log = slog.New(slog.DiscardHandler)
	w.clock = loop.NewVirtual(w.seed, epoch, config.Log)
	config.Loop, config.Backend, config.Trespass = w.clock.Loop, observed{store.Memory(), w}, w.problems.add
	config.Authority, config.FrontProxy = authority(), authority()
	w.cluster, err = cluster.Start(context.Background(), config)
	if err != nil {
		return err
	}
	if _, err := w.cluster.KeepSimNodes(context.Background(), []simulator.Group{{Count: nodes}}); err != nil {
		return err
	}
	return w.clock.Settle()
}

func (w *world) close(t *testing.T) {
	if w.cluster == nil {
		return
	}
	if err := w.cluster.Close(); err != nil {
		t.Error(err)
	}
	for _, v := range w.versions {
		if digestOf(v.obj) != v.digest {
			t.Errorf("%T %s was changed after it was stored", v.obj, object.KeyOf(v.obj))
		}
	}
	for _, err := range w.problems.list[:min(len(w.problems.list), 5)] {
		t.Error(err)
	}
}

// observed is a backend that shows the world each commit.
type observed struct {
	store.Backend
	world *world
}

func (o observed) Follow(mirror store.Mirror) (int64, error) {
	return o.Backend.Follow(observedMirror{mirror, o.world})
}

type observedMirror struct {
	store.Mirror
	world *world
}

func (m observedMirror) Apply(entry store.Entry) error {
	err, w := m.Mirror.Apply(entry), m.world
	state := "deleted"
	if obj, stored := entry.Decoded.(object.Object); stored {
		state = digestOf(obj)
		w.versions = append(w.versions, version{obj, state})
		if shown := masked(obj); shown != obj {
			state = digestOf(shown)
		}
	}
	line := fmt.Sprintf("%d at %v: %s %s", entry.Revision, w.clock.Now().Sub(epoch), entry.Key, state)
	w.history = append(w.history, line)
	for _, invariant := range w.invariants {
		if broken := invariant(); broken != nil {
			w.problems.add(fmt.Errorf("after commit %s: %w", line, broken))
		}
	}
	return err
}
