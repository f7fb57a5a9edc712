package ui

import (
	"context"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/inspect"
	"github.com/proa-project/proa/internal/object"
)

// typesAge is how soon a new kind is noticed.
const typesAge = 30 * time.Second

// mirror is an explain.Source that watches each resource from the first time that it is listed.
type mirror struct {
	*inspect.Cluster
	ctx   context.Context
	home  string
	board board
	// shown are the caches that the page draws.
	shown   []*cache
	running sync.WaitGroup

	mu      sync.Mutex
	caches  map[object.Resource]*cache
	types   inspect.Types
	typesAt time.Time
}

func startMirror(ctx context.Context, cluster *inspect.Cluster, types inspect.Types, home string) *mirror {
	m := &mirror{Cluster: cluster, ctx: ctx, home: home, caches: map[object.Resource]*cache{}, types: types, typesAt: time.Now()}
	for _, resource := range []object.Resource{
		corev1.Resource("pods"), corev1.Resource("nodes"), corev1.Resource("namespaces"), corev1.Resource("events"),
		appsv1.Resource("deployments"), appsv1.Resource("replicasets"), appsv1.Resource("statefulsets"), appsv1.Resource("daemonsets"),
		batchv1.Resource("cronjobs"), batchv1.Resource("jobs"),
	} {
		if t, served := types.Of(resource); served {
			m.shown = append(m.shown, m.cacheOf(t))
		}
	}
	return m
}

func (m *mirror) cacheOf(t inspect.Type) *cache {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := m.caches[t.Resource]
	if c == nil {
		c = &cache{Type: t, cluster: m.Cluster, home: m.home, tried: make(chan struct{})}
		c.changed = func(obj object.Object, gone bool) { m.board.post(rowOf(t, obj), gone) }
		if m.caches[t.Resource] = c; m.ctx.Err() == nil {
			m.running.Go(func() { c.run(m.ctx) })
		}
	}
	return c
}

func (m *mirror) existing(resource object.Resource) *cache {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.caches[resource]
}

// wait returns when the caches have stopped, after the end of the context.
func (m *mirror) wait() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.running.Wait()
}

// Types implements explain.Source.
func (m *mirror) Types(ctx context.Context) (inspect.Types, error) {
	m.mu.Lock()
	types, fresh := m.types, time.Since(m.typesAt) < typesAge
	m.mu.Unlock()
	if fresh {
		return types, nil
	}
	types, err := m.Cluster.Types(ctx)
	if err == nil {
		m.mu.Lock()
		m.types, m.typesAt = types, time.Now()
		m.mu.Unlock()
	}
	return types, err
}

// List implements explain.Source.
func (m *mirror) List(ctx context.Context, t inspect.Type, namespace string) ([]object.Object, string, error) {
	if !slices.Contains(t.Verbs, "watch") {
		return m.Cluster.List(ctx, t, namespace)
	}
	c := m.cacheOf(t)
	switch r := c.await(ctx); {
	case r.narrowed != nil && namespace == "":
		return nil, "", r.narrowed
	case r.narrowed != nil && namespace != r.namespace, c.Version != t.Version:
		return m.Cluster.List(ctx, t, namespace)
	case r.failed != nil:
		return nil, "", r.failed
	}
	return c.in(namespace), "", nil
}

// Get implements explain.Source. One object is no reason to watch all of its kind.
func (m *mirror) Get(ctx context.Context, t inspect.Type, key object.Key) (object.Object, error) {
	if c := m.existing(t.Resource); c != nil && c.isTried() && c.Version == t.Version {
		if r := c.reached(); r.failed == nil && (r.narrowed == nil || r.namespace == key.Namespace) {
			if obj := c.get(key); obj != nil {
				return obj, nil
			}
			return nil, apierrors.NewNotFound(t.Resource, key.Name)
		}
	}
	return m.Cluster.Get(ctx, t, key)
}

// TryDelete implements explain.Source, and tries nothing: a page that is left open must not fill
// the audit log with deletions, even dry ones.
func (*mirror) TryDelete(context.Context, inspect.Type, object.Key) error { return nil }
