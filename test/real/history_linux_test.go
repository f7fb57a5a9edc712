package real

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

// A register is a ConfigMap with a value that no other write has, and the value that it replaced.
const registerLabel = "register"

// operation is what a client asked. Expected is the value of the version that an update or a delete names.
type operation struct{ verb, key, value, expected string }

// answer has the value that a read found, or that a patch replaced.
type answer struct {
	value            string
	refused, unknown bool
}

// registers is the model that each history must fit. The state is the value, or "" if there is none.
var registers = porcupine.Model{
	Init: func() any { return "" },
	Step: func(state, input, output any) (bool, any) {
		asked, got := input.(operation), output.(answer)
		applies := state == asked.expected
		switch asked.verb {
		case "get", "list":
			return got.value == state, state
		case "patch":
			if applies = state != ""; !got.unknown && got.value != state {
				return false, state
			}
		}
		if applies {
			return !got.refused, asked.value
		}
		return got.refused || got.unknown, state
	},
}

// history is what some clients did to a cluster, each call at any of its servers, and what they were told.
type history struct {
	t       *testing.T
	servers []rest.Interface
	began   time.Time
	stop    context.CancelFunc
	clients sync.WaitGroup
	// round names the registers in use. A new one for each fault keeps the search for an order short.
	round atomic.Int64
	// written counts the writes that each server has acknowledged.
	written []atomic.Int64

	mu    sync.Mutex
	calls map[string][]porcupine.Operation
	// acknowledged has the value that was written at each revision.
	acknowledged map[int64]string
	watchers     []*watcher
}

func record(t *testing.T, seed uint64, servers ...rest.Interface) *history {
	const clients = 6
	h := &history{
		t: t, servers: servers, began: time.Now(), written: make([]atomic.Int64, len(servers)),
		calls: map[string][]porcupine.Operation{}, acknowledged: map[int64]string{},
	}
	var ctx context.Context
	ctx, h.stop = context.WithCancel(t.Context())
	for i := range servers {
		h.watchers = append(h.watchers, startWatcher(t, servers, i))
	}
	for id := range clients {
		h.clients.Go(func() { h.play(ctx, id, rand.New(rand.NewPCG(seed, uint64(id)))) })
	}
	t.Cleanup(h.clients.Wait)
	return h
}

func (h *history) play(ctx context.Context, id int, random *rand.Rand) {
	known := map[string]*corev1.ConfigMap{}
	for n := 0; ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(random.IntN(20)) * time.Millisecond):
		}
		asked := operation{key: fmt.Sprintf("r%d-%d", h.round.Load(), random.IntN(2)), value: fmt.Sprint(id, ".", n)}
		asked.verb = []string{"get", "get", "get", "list", "patch", "patch", "patch", "update", "update", "delete"}[random.IntN(10)]
		if known[asked.key] == nil && asked.verb != "get" && asked.verb != "patch" {
			asked.verb = "create"
		}
		known[asked.key] = h.call(random.IntN(len(h.servers)), asked, known[asked.key])
	}
}

func request(server rest.Interface, asked *operation, last *corev1.ConfigMap) *rest.Request {
	at := func(r *rest.Request) *rest.Request {
		return r.MaxRetries(0).Namespace("default").Resource("configmaps")
	}
	next := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: asked.key, Labels: map[string]string{registerLabel: ""}}, Data: map[string]string{"value": asked.value, "replaced": ""},
	}
	switch asked.verb {
	case "list":
		return at(server.Get()).Param("fieldSelector", "metadata.name="+asked.key)
	case "create":
		return at(server.Post()).Body(next)
	case "patch": // one that is made twice replaces its own value
		return at(server.Patch(types.JSONPatchType)).Name(asked.key).Body(fmt.Appendf(nil,
			`[{"op":"copy","from":"/data/value","path":"/data/replaced"},{"op":"replace","path":"/data/value","value":%q}]`, asked.value))
	case "update":
		asked.expected, next.ResourceVersion = last.Data["value"], last.ResourceVersion
		next.Data["replaced"] = asked.expected
		return at(server.Put()).Name(asked.key).Body(next)
	case "delete":
		asked.expected, asked.value = last.Data["value"], ""
		return at(server.Delete()).Name(asked.key).Body(metav1.NewRVDeletionPrecondition(last.ResourceVersion))
	}
	return at(server.Get()).Name(asked.key)
}

// call returns the version that it learnt of, if any.
func (h *history) call(server int, asked operation, last *corev1.ConfigMap) (found *corev1.ConfigMap) {
	ctx, cancel := context.WithTimeout(context.Background(), patience/30)
	defer cancel()
	call := porcupine.Operation{Call: int64(time.Since(h.began))}
	obj, err := request(h.servers[server], &asked, last).Do(ctx).Get()
	call.Return = int64(time.Since(h.began))
	if list, is := obj.(*corev1.ConfigMapList); is && len(list.Items) > 0 {
		obj = &list.Items[0]
	}
	found, _ = obj.(*corev1.ConfigMap)

	var got answer
	reads := asked.verb == "get" || asked.verb == "list"
	switch {
	case apierrors.IsNotFound(err), apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		got.refused = true
	case err != nil && (reads || apierrors.IsServiceUnavailable(err) || errors.Is(err, syscall.ECONNREFUSED)):
		return nil // it must have had no effect
	case err != nil:
		got.unknown, call.Return = true, math.MaxInt64
	case found != nil && reads:
		got.value = found.Data["value"]
	case found != nil:
		got.value = found.Data["replaced"]
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil && !reads && found != nil {
		h.acknowledged[revisionOf(found)] = asked.value
		h.written[server].Add(1)
	}
	call.Input, call.Output = asked, got
	h.calls[asked.key] = append(h.calls[asked.key], call)
	return found
}

// awaitWrites returns once each of some servers has acknowledged a few more.
func (h *history) awaitWrites(servers ...int) {
	h.t.Helper()
	for _, server := range servers {
		for want, began := h.written[server].Load()+3, time.Now(); h.written[server].Load() < want; <-time.After(5 * time.Millisecond) {
			if time.Since(began) > patience {
				h.t.Fatalf("server %d takes no writes", server)
			}
		}
	}
}

// check ends the clients, reads every register at every server, and judges it all.
func (h *history) check() {
	h.stop()
	h.clients.Wait()
	last := h.call(0, operation{verb: "create", key: "last", value: "last"}, nil)
	if last == nil {
		h.t.Fatal("the last write failed")
	}
	calls, unknown, resumed, relisted, watched := 0, 0, 0, 0, map[string]bool{}
	for _, w := range h.watchers {
		w.finish(h.acknowledged)
		resumed, relisted = resumed+w.resumed, relisted+len(w.spans)-1
		for _, value := range w.seen {
			watched[value] = true
		}
	}
	for key := range h.calls {
		for server := range h.servers {
			before := len(h.calls[key])
			if h.call(server, operation{verb: "get", key: key}, nil); len(h.calls[key]) == before {
				h.t.Errorf("server %d did not answer the last read of %s", server, key)
			}
		}
		for _, call := range h.calls[key] {
			if calls++; call.Output.(answer).unknown {
				unknown++
			}
		}
		if result := porcupine.CheckOperationsTimeout(registers, withoutTraceless(h.calls[key], watched), patience); result != porcupine.Ok {
			h.t.Errorf("linearizability: the history of %s is %s:\n%.6000s", key, result, fmt.Sprint(h.calls[key]))
		}
	}
	h.t.Logf("%d calls, %d acknowledged writes and %d of unknown outcome; watches resumed %d times, and listed again %d times", calls, len(h.acknowledged), unknown, resumed, relisted)
}

// withoutTraceless leaves out the writes of unknown outcome whose value nobody saw, and all but the
// first of such deletes of one version. Each would double the search, and to take it as never made
// can only fail a history.
func withoutTraceless(calls []porcupine.Operation, seen map[string]bool) []porcupine.Operation {
	for _, call := range calls {
		seen[call.Output.(answer).value], seen[call.Input.(operation).expected] = true, true
	}
	deleted := map[string]bool{}
	slices.SortFunc(calls, func(a, b porcupine.Operation) int { return cmp.Compare(a.Call, b.Call) })
	return slices.DeleteFunc(slices.Clone(calls), func(call porcupine.Operation) (traceless bool) {
		asked := call.Input.(operation)
		if unknown := call.Output.(answer).unknown; !unknown || asked.verb != "delete" {
			return unknown && !seen[asked.value]
		}
		traceless, deleted[asked.expected] = deleted[asked.expected], true
		return traceless
	})
}
