package store_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/store/disk"
	"github.com/proa-project/proa/internal/wire"
)

var pods = corev1.Resource("pods")

type podCodec struct{}

func (podCodec) Append(buf []byte, obj object.Object) ([]byte, error) {
	return wire.AppendProtobuf(buf, obj)
}

func (podCodec) Decode(data []byte) (object.Object, error) {
	pod := &corev1.Pod{}
	return pod, wire.DecodeProtobuf(data, pod)
}

type harness struct {
	*store.Store
	table *store.Table
	now   time.Time
}

func open(t rapid.TB, backend store.Backend, keepEncoded bool) *harness {
	h := &harness{}
	var err error
	h.Store, err = store.Open(backend, store.Config{
		Collections: []store.Collection{{Resource: pods, Name: "pods", Codec: podCodec{}, KeepEncoded: keepEncoded}},
		Now:         func() time.Time { return h.now },
	})
	if err != nil {
		t.Fatal(err)
	}
	h.table = h.Table(pods)
	return h
}

func onDisk(t rapid.TB, path string) store.Backend {
	backend, err := disk.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	return backend
}

func pod(key object.Key, node string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Spec: corev1.PodSpec{NodeName: node}}
}

// put replaces whatever is at the key. A nil obj deletes it.
func (h *harness) put(key object.Key, obj object.Object) store.Result {
	return h.Commit(context.Background(), store.Commit{Resource: pods, Key: key, Replaces: h.table.Get(key), Object: obj})[0]
}

// state maps "namespace/name" to a node.
type state map[string]string

func (s state) selected(q object.Query) []string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(s)) {
		namespace, name, _ := strings.Cut(key, "/")
		if q.Matches(pod(object.Key{Namespace: namespace, Name: name}, s[key])) {
			lines = append(lines, key+"@"+s[key])
		}
	}
	return lines
}

func line(record *store.Record) string {
	p := record.Object().(*corev1.Pod)
	return object.KeyOf(p).String() + "@" + p.Spec.NodeName
}

// A store, whatever its backend and however often it restarts, answers as a plain map would:
// now, at each past revision, and through a watch from any of them.
func TestStoreAgreesWithAModel(t *testing.T) {
	namespaces, names, nodes := []string{"a", "a-b", "ab", "b"}, []string{"x", "x-1", "y"}, []string{"", "n1", "n2"}
	dir, runs := t.TempDir(), 0
	rapid.Check(t, func(t *rapid.T) {
		runs++
		durable, encoded := rapid.IntRange(0, 9).Draw(t, "backend") == 0, rapid.Bool().Draw(t, "encoded")
		path, backend := filepath.Join(dir, strconv.Itoa(runs)), store.Memory()
		if durable {
			backend = onDisk(t, path)
		}
		h := open(t, backend, encoded)
		defer func() { _ = h.Close() }()
		current := state{}
		past := map[int64]state{h.Revision(): {}}

		key := rapid.Custom(func(t *rapid.T) object.Key {
			return object.Key{Namespace: rapid.SampledFrom(namespaces).Draw(t, "namespace"), Name: rapid.SampledFrom(names).Draw(t, "name")}
		})
		query := rapid.Custom(func(t *rapid.T) (q object.Query) {
			if k := key.Draw(t, "key"); rapid.Bool().Draw(t, "by namespace") {
				q.Namespace = k.Namespace
			}
			if rapid.Bool().Draw(t, "by name") {
				q.Name = names[0]
			}
			if rapid.Bool().Draw(t, "by node") {
				q.Index, q.Value = object.ByNode, "n1"
			}
			return q
		})
		type follower struct {
			q    object.Query
			seen map[string]bool
		}
		var followers []follower
		follow := func(f follower) func(store.Change) {
			return func(change store.Change) {
				if change.Old != nil {
					if !f.seen[line(change.Old)] {
						t.Errorf("told of a change to %s, which it never saw", line(change.Old))
					}
					delete(f.seen, line(change.Old))
				}
				if change.New != nil {
					f.seen[line(change.New)] = true
				}
			}
		}
		pastRevision := func(t *rapid.T) int64 { return rapid.SampledFrom(slices.Sorted(maps.Keys(past))).Draw(t, "revision") }

		t.Repeat(map[string]func(*rapid.T){
			"put": func(t *rapid.T) {
				k, node, before := key.Draw(t, "key"), rapid.SampledFrom(nodes).Draw(t, "node"), h.Revision()
				was, existed := current[k.String()]
				if err := h.put(k, pod(k, node)).Err; err != nil {
					t.Fatal(err)
				}
				if unchanged := existed && was == node; unchanged != (h.Revision() == before) {
					t.Fatalf("unchanged is %v, but the revision went from %d to %d", unchanged, before, h.Revision())
				}
				current[k.String()] = node
			},
			"delete": func(t *rapid.T) {
				k := key.Draw(t, "key")
				if h.table.Get(k) == nil {
					t.Skip()
				}
				if err := h.put(k, nil).Err; err != nil {
					t.Fatal(err)
				}
				delete(current, k.String())
			},
			"restart": func(t *rapid.T) {
				if !durable {
					t.Skip()
				}
				before := h.Revision()
				if err := h.Close(); err != nil {
					t.Fatal(err)
				}
				if h = open(t, onDisk(t, path), encoded); h.Revision() != before {
					t.Fatalf("the revision went from %d to %d", before, h.Revision())
				}
				past, followers = map[int64]state{}, nil
			},
			"subscribe": func(t *rapid.T) {
				f := follower{query.Draw(t, "query"), map[string]bool{}}
				h.table.Subscribe(f.q, follow(f))
				followers = append(followers, f)
			},
			"watch": func(t *rapid.T) {
				f, from := follower{query.Draw(t, "query"), map[string]bool{}}, pastRevision(t)
				for _, line := range past[from].selected(f.q) {
					f.seen[line] = true
				}
				if _, err := h.table.Watch(f.q, from, follow(f)); err != nil {
					t.Fatal(err)
				}
				followers = append(followers, f)
			},
			"page": func(t *rapid.T) {
				q, at, limit := query.Draw(t, "query"), pastRevision(t), rapid.IntRange(1, 4).Draw(t, "limit")
				var got []string
				for after, more := (object.Key{}), true; more; {
					rows, err := h.table.ListAt(q, at, after, limit)
					if err != nil {
						t.Fatal(err)
					}
					for _, row := range rows {
						got, after = append(got, line(row.Record)), row.Key
					}
					more = len(rows) == limit
				}
				if diff := cmp.Diff(past[at].selected(q), got); diff != "" {
					t.Fatal(diff)
				}
			},
			"": func(t *rapid.T) {
				past[h.Revision()] = maps.Clone(current)
				for _, f := range followers {
					if want := current.selected(f.q); !slices.Equal(slices.Sorted(slices.Values(want)), slices.Sorted(maps.Keys(f.seen))) {
						t.Fatalf("a follower of %+v has %v, want %v", f.q, f.seen, want)
					}
				}
			},
		})
	})
}

func TestCommitsAreCompareAndSwap(t *testing.T) {
	h := open(t, store.Memory(), false)
	a, b := object.Key{Namespace: "n", Name: "a"}, object.Key{Namespace: "n", Name: "b"}
	h.put(a, pod(a, "first"))
	stale := h.table.Get(a)
	results := h.Commit(context.Background(),
		store.Commit{Resource: pods, Key: a, Replaces: stale, Object: pod(a, "second")},
		store.Commit{Resource: pods, Key: a, Replaces: stale, Object: pod(a, "third")},
		store.Commit{Resource: pods, Key: a, Object: pod(a, "again")},
		store.Commit{Resource: pods, Key: b, Object: pod(b, ""), Requires: []store.Requirement{{Resource: pods, Key: a, Record: stale}}},
	)
	for i, result := range results {
		if conflict := errors.Is(result.Err, store.ErrConflict); conflict != (i > 0) {
			t.Errorf("commit %d: %v", i, result.Err)
		}
	}
	if got := line(h.table.Get(a)); got != "n/a@second" || h.table.Get(b) != nil {
		t.Errorf("the store holds %s and %v", got, h.table.Get(b))
	}
}

// slowJournal holds each append until the test answers it.
type slowJournal struct {
	appended chan int
	answer   chan error
}

func (slowJournal) Load(func(store.Entry) error) (int64, error) { return 0, nil }
func (slowJournal) Close() error                                { return nil }

func (j slowJournal) Append(entries []store.Entry) error {
	j.appended <- len(entries)
	return <-j.answer
}

func TestAWriteIsSeenOnlyOnceDurable(t *testing.T) {
	journal := slowJournal{make(chan int), make(chan error)}
	h := open(t, store.Journaled(journal), false)
	key, full := object.Key{Namespace: "n", Name: "a"}, errors.New("disk full")
	for _, answer := range []error{full, nil} {
		done := make(chan store.Result)
		go func() { done <- h.put(key, pod(key, "")) }()
		<-journal.appended
		if h.table.Get(key) != nil {
			t.Fatal("seen before the sync")
		}
		journal.answer <- answer
		if err := (<-done).Err; !errors.Is(err, answer) || (h.table.Get(key) == nil) != (answer != nil) {
			t.Fatalf("after the journal said %v: error %v, record %v", answer, err, h.table.Get(key))
		}
	}
}

func TestConcurrentIncrementsAreNotLost(t *testing.T) {
	const writers, each = 16, 10
	h := open(t, onDisk(t, filepath.Join(t.TempDir(), "db")), false)
	defer func() { _ = h.Close() }()
	key := object.Key{Namespace: "n", Name: "counter"}
	h.put(key, pod(key, "0"))
	var group sync.WaitGroup
	for range writers {
		group.Go(func() {
			for done := 0; done < each; {
				record := h.table.Get(key)
				n, _ := strconv.Atoi(record.Object().(*corev1.Pod).Spec.NodeName)
				if h.Commit(context.Background(), store.Commit{Resource: pods, Key: key, Replaces: record, Object: pod(key, strconv.Itoa(n+1))})[0].Err == nil {
					done++
				}
			}
		})
	}
	group.Wait()
	if got, want := line(h.table.Get(key)), fmt.Sprint("n/counter@", writers*each); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestHistoryIsBounded(t *testing.T) {
	key := object.Key{Namespace: "n", Name: "a"}
	for name, fill := range map[string]func(h *harness){
		"by age": func(h *harness) {
			h.put(key, pod(key, "early"))
			h.now = h.now.Add(5*time.Minute + time.Second)
			h.put(key, pod(key, "late"))
		},
		"by count": func(h *harness) {
			for i := range 20_001 {
				h.put(key, pod(key, strconv.Itoa(i)))
			}
		},
		"by size": func(h *harness) {
			for i := range 70 {
				h.put(key, pod(key, strings.Repeat("x", 1<<20+i)))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := open(t, store.Memory(), false)
			start := h.Revision()
			fill(h)
			var expired *store.ExpiredError
			if _, err := h.table.Watch(object.Query{}, start, func(store.Change) {}); !errors.As(err, &expired) {
				t.Fatalf("a watch from the start gave %v", err)
			}
			if _, err := h.table.ListAt(object.Query{}, start, object.Key{}, math.MaxInt); !errors.As(err, &expired) {
				t.Fatalf("a list at the start gave %v", err)
			}
			if _, err := h.table.Watch(object.Query{}, h.Revision()-1, func(store.Change) {}); err != nil {
				t.Fatalf("a recent watch gave %v", err)
			}
		})
	}
}

func TestStoredObjectsShareAndReadBackEqual(t *testing.T) {
	path := filepath.Join(t.TempDir(), "db")
	h := open(t, onDisk(t, path), false)
	for _, name := range []string{"a", "b"} {
		key := object.Key{Namespace: "n", Name: name}
		p := pod(key, name)
		p.OwnerReferences, p.Labels, p.Finalizers = []metav1.OwnerReference{{UID: "owner"}}, map[string]string{}, []string{}
		p.CreationTimestamp = metav1.NewTime(time.Unix(100, 999))
		p.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse("0.5")}}}}
		h.put(key, p)
	}
	both := func() []*corev1.Pod {
		records := h.table.List(object.Query{})
		a, b := records[0].Object().(*corev1.Pod), records[1].Object().(*corev1.Pod)
		if &a.Spec.Containers[0] != &b.Spec.Containers[0] {
			t.Error("siblings do not share their containers")
		}
		return []*corev1.Pod{a, b}
	}
	before := both()
	if err := h.Close(); err != nil {
		t.Fatal(err)
	}
	h = open(t, onDisk(t, path), false)
	defer func() { _ = h.Close() }()
	if diff := cmp.Diff(before, both()); diff != "" {
		t.Errorf("a restart changed the objects:\n%s", diff)
	}
}
