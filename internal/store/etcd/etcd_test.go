package etcd_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/store"
	"github.com/proa-project/proa/internal/store/etcd"
	"github.com/proa-project/proa/internal/testetcd"
	"github.com/proa-project/proa/internal/wire"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var maps = corev1.Resource("configmaps")

var config = store.Config{Collections: []store.Collection{{Resource: maps, Name: "configmaps", Codec: codec{}}}, Now: time.Now}

type codec struct{}

func (codec) Append(buf []byte, obj object.Object) ([]byte, error) {
	return wire.AppendProtobuf(buf, obj)
}

func (codec) Decode(data []byte) (object.Object, error) {
	decoded := &corev1.ConfigMap{}
	return decoded, wire.DecodeProtobuf(data, decoded)
}

// meddler decides what becomes of each commit to an object.
type meddler struct {
	pb.KVClient
	fate *atomic.Pointer[fate]
}

type fate func(send func() (*pb.TxnResponse, error)) (*pb.TxnResponse, error)

func (m meddler) Txn(ctx context.Context, request *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	if decide := m.fate.Load(); decide != nil && strings.Contains(string(request.Success[0].GetRequestPut().GetKey()), "configmaps") {
		return (*decide)(func() (*pb.TxnResponse, error) { return m.KVClient.Txn(context.WithoutCancel(ctx), request) })
	}
	return m.KVClient.Txn(ctx, request)
}

type server struct {
	*store.Store
	backend *etcd.Backend
	fate    atomic.Pointer[fate]
}

func open(t *testing.T, options etcd.Options) *server {
	s, client := &server{}, must(etcd.Dial(options))
	client.Intercept(func(next pb.KVClient) pb.KVClient { return meddler{next, &s.fate} })
	must(0, client.Found(t.Context(), []byte("keys")))
	s.backend = etcd.Open(client, slog.New(slog.NewTextHandler(t.Output(), nil)))
	s.Store = must(store.Open(s.backend, config))
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (s *server) create(ctx context.Context, name string) error {
	return s.Commit(ctx, store.Commit{Resource: maps, Key: object.Key{Name: name}, Object: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}})[0].Err
}

func (s *server) has(name string) bool {
	must(0, s.Barrier(context.Background()))
	return s.Table(maps).Get(object.Key{Name: name}) != nil
}

func TestACommitWithoutAnAnswerIsSettled(t *testing.T) {
	lone := testetcd.Start(t)
	s, ctx := open(t, lone.Options(lone.URL)), t.Context()
	var delayed []func() (*pb.TxnResponse, error)
	delay := func(times int) *fate {
		return new(fate(func(send func() (*pb.TxnResponse, error)) (*pb.TxnResponse, error) {
			if times--; times < 0 {
				return send()
			}
			delayed = append(delayed, send)
			return nil, rpctypes.ErrGRPCTimeout
		}))
	}
	if s.fate.Store(delay(1)); s.create(ctx, "retried") != nil || !s.has("retried") {
		t.Error("a commit that was lost on its way was not sent again")
	}

	s.fate.Store(delay(100))
	if err := s.create(ctx, "late"); err == nil || errors.Is(err, store.ErrUnavailable) || s.has("late") {
		t.Errorf("a commit that never got through gave %v", err)
	}
	for _, send := range delayed {
		must(send())
	}
	if s.has("late") {
		t.Error("a commit was made after a barrier had shown that it was not")
	}

	s.fate.Store(new(fate(func(send func() (*pb.TxnResponse, error)) (*pb.TxnResponse, error) {
		must(send())
		return nil, rpctypes.ErrGRPCTimeout
	})))
	if err := s.create(ctx, "unanswered"); !strings.Contains(fmt.Sprint(err), "may or may not") || !s.has("unanswered") {
		t.Errorf("a commit whose answer was lost gave %v", err)
	}
}

func TestAServerTurnsToAnotherMember(t *testing.T) {
	lone := testetcd.Start(t)
	links := []*testetcd.Link{lone.NewLink(t), lone.NewLink(t)}
	s := open(t, lone.Options(links[0].URL, links[1].URL))
	for i := range 4 {
		links[i%2].SetCut(true)
		links[1-i%2].SetCut(false)
		if err := s.create(t.Context(), fmt.Sprint(i)); err != nil {
			t.Error(err)
		}
	}
}

func TestAServerStopsWhenItsClusterIsReplaced(t *testing.T) {
	lone := testetcd.Start(t)
	options := lone.Options(lone.URL)
	s, client := open(t, options), must(etcd.Dial(options))
	defer func() { _ = client.Close() }()
	must(0, s.create(t.Context(), "old"))
	entries := func(failure error) func(func(store.Entry) error) error {
		return func(take func(store.Entry) error) error {
			for i := range 250 {
				name := fmt.Sprint(i)
				must(0, take(store.Entry{Key: "/registry/configmaps/" + name, Value: must(codec{}.Append(nil, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}))}))
			}
			return failure
		}
	}
	if err := client.Restore(t.Context(), 1000, false, nil, entries(nil)); !errors.Is(err, etcd.ErrOccupied) || !s.has("old") {
		t.Errorf("a restore that was not told to replace gave %v", err)
	}
	passes := 0 // the first only adds up their size
	cutOff := func(take func(store.Entry) error) error {
		passes++
		return entries(map[bool]error{true: errors.New("cut off")}[passes > 1])(take)
	}
	if client.Restore(t.Context(), 1000, true, nil, cutOff) == nil {
		t.Error("half a restore succeeded")
	}
	if err := <-s.backend.Failed(); !strings.Contains(err.Error(), "has been restored") || s.create(t.Context(), "stale") == nil || s.Table(maps).Len() != 1 {
		t.Errorf("the server that ran got %v, and has %d objects", err, s.Table(maps).Len())
	}
	if _, err := client.Read(t.Context(), etcd.Keys); !strings.Contains(fmt.Sprint(err), "is being restored") {
		t.Errorf("half a cluster gave %v", err)
	}
	must(0, client.Restore(t.Context(), 0, true, nil, entries(nil)))
	if s = open(t, options); s.Table(maps).Len() != 250 || s.Table(maps).Get(object.Key{Name: "0"}).Revision <= 1000 || s.create(t.Context(), "new") != nil {
		t.Errorf("there are %d objects at revision %d", s.Table(maps).Len(), s.Revision())
	}
}

func TestARestoreMakesRoomAndSparesOthersData(t *testing.T) {
	lone := testetcd.Start(t, "--quota-backend-bytes=8000000", "--backend-batch-interval=1ms")
	client := must(etcd.Dial(lone.Options(lone.URL)))
	defer func() { _ = client.Close() }()
	restore := func(count int) string {
		return fmt.Sprint(client.Restore(t.Context(), 0, true, nil, func(take func(store.Entry) error) (err error) {
			for i := 0; i < count && err == nil; i++ {
				err = take(store.Entry{Key: fmt.Sprint("/registry/x/", i), Value: make([]byte, 100_000)})
			}
			return err
		}))
	}
	foreign := []byte("/registry/pods/theirs")
	must(lone.Put(t.Context(), &pb.PutRequest{Key: foreign}))
	if got := restore(1); !strings.Contains(got, "not Proa's") || must(lone.DeleteRange(t.Context(), &pb.DeleteRangeRequest{Key: foreign})).Deleted != 1 {
		t.Errorf("over others' data: %s", got)
	}
	for range 3 {
		if got := restore(50); got != "<nil>" {
			t.Fatalf("with more than half the quota: %s", got)
		}
	}
	if got := restore(80); !strings.Contains(got, "quota") {
		t.Errorf("with all of it: %s", got)
	}
	must(client.Read(t.Context(), etcd.Keys))
}

// hesitant is a mirror that puts off every change while it is told to.
type hesitant struct {
	store.Mirror
	store.Backend
	waits *atomic.Bool
}

func (h hesitant) Follow(mirror store.Mirror) (int64, error) {
	h.Mirror = mirror
	return h.Backend.Follow(h)
}

func (h hesitant) Apply(entry store.Entry) error {
	if h.waits.Load() {
		return store.ErrLater
	}
	return h.Mirror.Apply(entry)
}

func TestAChangeThatCannotBeTakenInYetIsTriedAgain(t *testing.T) {
	lone, waits := testetcd.Start(t), &atomic.Bool{}
	writer := open(t, lone.Options(lone.URL))
	backend := etcd.Open(must(etcd.Dial(lone.Options(lone.URL))), slog.New(slog.DiscardHandler))
	reader := &server{Store: must(store.Open(hesitant{Backend: backend, waits: waits}, config))}
	defer func() { _ = reader.Close() }()
	waits.Store(true)
	must(0, writer.create(t.Context(), "sealed"))
	if err := reader.Barrier(t.Context()); !errors.Is(err, store.ErrUnavailable) || backend.Trouble() == nil {
		t.Errorf("a server that is behind gave %v", err)
	}
	waits.Store(false)
	for backend.Trouble() != nil && len(backend.Failed()) == 0 {
		runtime.Gosched()
	}
	if !reader.has("sealed") {
		t.Error("the change was dropped")
	}
}

func TestWhatCannotBeUsedIsNamed(t *testing.T) {
	lone := testetcd.Start(t)
	must(lone.Put(t.Context(), &pb.PutRequest{Key: []byte("/upstream/pods/a")}))
	must(lone.Put(t.Context(), &pb.PutRequest{Key: []byte("/newer/proa/format"), Value: []byte(`{"format":99}`)}))
	stranger := must(testetcd.Certify(t.TempDir())).Options()
	for want, change := range map[string]func(*etcd.Options){
		"holds no cluster":          func(*etcd.Options) {},
		"data that is not Proa's":   func(o *etcd.Options) { o.Prefix = "/upstream" },
		"use a newer Proa":          func(o *etcd.Options) { o.Prefix = "/newer/" },
		"not a path of one part":    func(o *etcd.Options) { o.Prefix = "/registry/inner" },
		"is not a URL":              func(o *etcd.Options) { o.Servers = []string{"10.0.0.1:2379"} },
		"every Secret in the clear": func(o *etcd.Options) { o.Servers = []string{"http://etcd.invalid"} },
		"go together":               func(o *etcd.Options) { o.KeyFile = "" },
		"--etcd-cafile":             func(o *etcd.Options) { o.CAFile = o.KeyFile },
		"unknown authority":         func(o *etcd.Options) { o.CAFile = stranger.CAFile },
		"cannot reach etcd":         func(o *etcd.Options) { o.CertFile, o.KeyFile = "", "" },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			options := lone.Options(lone.URL)
			change(&options)
			var client *etcd.Client
			err := options.Check()
			if err == nil {
				client, err = etcd.Dial(options)
			}
			if err == nil {
				defer func() { _ = client.Close() }()
				_, err = client.Read(t.Context(), etcd.Keys)
			}
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Error(err)
			}
		})
	}
}
