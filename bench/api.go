//go:build linux

package main

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
)

// The counts of one round.
const (
	creates       = 4000
	gets          = 8000
	applies       = 3000
	lists         = 50
	watchers      = 100
	watchedWrites = 500
	// standing is how many objects the gets, applies and lists are of.
	standing = 1000
)

// A load readies a namespace of its own, and returns one round of work there. A round
// returns its figure.
type load func(ctx context.Context, c *cluster, maps core.ConfigMapInterface) (round func() (float64, error), err error)

func measureAPI(ctx context.Context, c *cluster) error {
	loads := map[string]load{"create": createLoad, "get": getLoad, "apply": applyLoad, "list": listLoad, "watch": watchLoad}
	for _, r := range c.rows {
		if err := c.measureLoad(ctx, r.name, loads[r.name]); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	return nil
}

func (c *cluster) measureLoad(ctx context.Context, name string, ready load) error {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "bench-" + name}}
	if _, err := c.core.Namespaces().Create(ctx, namespace, metav1.CreateOptions{}); err != nil {
		return err
	}
	round, err := ready(ctx, c, c.core.ConfigMaps(namespace.Name))
	if err != nil {
		return err
	}
	if _, err := round(); err != nil { // to warm up
		return err
	}
	for range c.Settings.Repeat {
		figure, err := round()
		if err != nil {
			return err
		}
		c.record(name, figure)
	}
	return nil
}

// payload returns 1 KiB that differs for each i, so that no server gains by sharing it.
func payload(i int) string {
	random, raw := rand.NewPCG(uint64(i), 0), make([]byte, 768)
	for n := range raw {
		raw[n] = byte(random.Uint64())
	}
	return base64.RawURLEncoding.EncodeToString(raw)
}

func mapName(i int) string { return fmt.Sprint("map-", i) }

// creator returns a function that creates n more ConfigMaps, and says how many a second.
func creator(maps core.ConfigMapInterface) func(ctx context.Context, n int) (float64, error) {
	made := 0
	return func(ctx context.Context, n int) (float64, error) {
		objects := make([]corev1.ConfigMap, n)
		for i := range objects {
			objects[i].Name, objects[i].Data = mapName(made), map[string]string{"value": payload(made)}
			made++
		}
		return rate(ctx, n, func(ctx context.Context, i int) error {
			_, err := maps.Create(ctx, &objects[i], metav1.CreateOptions{})
			return err
		})
	}
}

func rate(ctx context.Context, n int, request func(context.Context, int) error) (float64, error) {
	began := time.Now()
	err := together(ctx, n, inFlight, request)
	return float64(n) / time.Since(began).Seconds(), err
}

func microsecondsEach(d time.Duration, n int) float64 { return d.Seconds() * 1e6 / float64(n) }

func createLoad(ctx context.Context, c *cluster, maps core.ConfigMapInterface) (func() (float64, error), error) {
	create := creator(maps)
	return func() (float64, error) { return create(ctx, c.count(creates)) }, nil
}

func getLoad(ctx context.Context, c *cluster, maps core.ConfigMapInterface) (func() (float64, error), error) {
	objects := c.count(standing)
	_, err := creator(maps)(ctx, objects)
	return func() (float64, error) {
		return rate(ctx, c.count(gets), func(ctx context.Context, i int) error {
			_, err := maps.Get(ctx, mapName(i%objects), metav1.GetOptions{})
			return err
		})
	}, err
}

// applyLoad changes an object with every request. The warm-up creates them.
func applyLoad(ctx context.Context, c *cluster, maps core.ConfigMapInterface) (func() (float64, error), error) {
	objects, sent := c.count(standing), 0
	return func() (float64, error) {
		bodies := make([][]byte, c.count(applies))
		for i := range bodies {
			bodies[i] = fmt.Appendf(nil, `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":%q},"data":{"value":%q}}`, mapName(i%objects), payload(sent))
			sent++
		}
		return rate(ctx, len(bodies), func(ctx context.Context, i int) error {
			_, err := maps.Patch(ctx, mapName(i%objects), types.ApplyPatchType, bodies[i], metav1.PatchOptions{FieldManager: "bench"})
			return err
		})
	}, nil
}

func listLoad(ctx context.Context, c *cluster, maps core.ConfigMapInterface) (func() (float64, error), error) {
	_, err := creator(maps)(ctx, c.count(standing))
	return func() (float64, error) {
		items := 0
		used, err := cpuDuring(func() error {
			for range c.count(lists) {
				list, err := maps.List(ctx, metav1.ListOptions{})
				if err != nil {
					return err
				}
				items += len(list.Items)
			}
			return nil
		})
		return microsecondsEach(used, items), err
	}, err
}

// watchLoad divides the cost of writes and their delivery by the events delivered.
func watchLoad(ctx context.Context, c *cluster, maps core.ConfigMapInterface) (func() (float64, error), error) {
	create, writes := creator(maps), c.count(watchedWrites)
	return func() (float64, error) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		list, err := maps.List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return 0, err
		}
		watches := make([]watch.Interface, watchers)
		for i := range watches {
			if watches[i], err = maps.Watch(ctx, metav1.ListOptions{ResourceVersion: list.ResourceVersion}); err != nil {
				return 0, err
			}
			defer watches[i].Stop()
		}
		used, err := cpuDuring(func() error {
			return together(ctx, watchers+1, watchers+1, func(ctx context.Context, i int) error {
				if i == watchers {
					_, err := create(ctx, writes)
					return err
				}
				return receive(ctx, maps, watches[i], list.ResourceVersion, writes)
			})
		})
		return microsecondsEach(used, watchers*writes), err
	}, nil
}

// receive reads a watch until it has brought n of the benchmark's ConfigMaps. A server may
// drop a watcher that lags, which then resumes as any client would.
func receive(ctx context.Context, maps core.ConfigMapInterface, watcher watch.Interface, version string, n int) error {
	for n > 0 {
		event, err := nextEvent(ctx, watcher)
		if errors.Is(err, errWatchEnded) {
			resumed, err := maps.Watch(ctx, metav1.ListOptions{ResourceVersion: version})
			if err != nil {
				return err
			}
			defer resumed.Stop()
			return receive(ctx, maps, resumed, version, n)
		}
		if err != nil {
			return err
		}
		received := event.Object.(*corev1.ConfigMap)
		if version = received.ResourceVersion; received.Data["value"] != "" {
			n--
		}
	}
	return nil
}
