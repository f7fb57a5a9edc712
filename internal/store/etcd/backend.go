package etcd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/proa-project/proa/internal/pause"
	"github.com/proa-project/proa/internal/store"
)

// awayAfter is how long a server goes without an answer from etcd before it refuses requests.
const awayAfter = 5 * time.Second

// Backend implements store.Backend. Revisions in its fields are etcd's, without the offset.
type Backend struct {
	*Client
	log    *slog.Logger
	mirror store.Mirror
	began  found

	ctx     context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
	failed  chan error
	// wanted asks for a read, and full for room to be made.
	wanted, full chan struct{}
	// silence fires when etcd has not answered for awayAfter.
	silence *time.Timer

	// doubts counts the commits whose outcome was unknown, and settled those that the fence has passed.
	doubts, settled atomic.Int64
	settling        sync.Mutex

	mu sync.Mutex
	// news is closed, and replaced, when anything below changes.
	news chan struct{}
	// session is nil between members.
	session *session
	// away is set while etcd does not answer, and stuck while the mirror puts off a change.
	away, stuck bool
	// applied is how far the mirror has come, and fence the revision of that key there.
	applied, fence int64
	// reads counts the linearizable reads that have begun. The one numbered answered found etcd at latest.
	reads, answered, latest int64
	// turns has the commit under way for each key.
	turns map[string]*turn
}

// Open returns a backend on the cluster that the client reaches. It closes the client.
func Open(client *Client, log *slog.Logger) *Backend {
	b := &Backend{
		Client: client, log: log, failed: make(chan error, 1), wanted: make(chan struct{}, 1), full: make(chan struct{}, 1),
		news: make(chan struct{}), turns: map[string]*turn{},
	}
	b.ctx, b.stop = context.WithCancel(context.Background())
	return b
}

// Failed receives once if the mirror can no longer follow etcd. The backend then refuses everything.
func (b *Backend) Failed() <-chan error { return b.failed }

// Trouble implements store.Troubled. It is not enough for etcd to be electing a leader, or a load
// balancer would then drop every server at once.
func (b *Backend) Trouble() error {
	return b.await(context.Background(), func() bool { return !b.away && !b.stuck })
}

func (b *Backend) fail(err error) {
	b.stop()
	b.mirror.Interrupt()
	b.failed <- fmt.Errorf("%v: %w", b.Client, err)
}

// Follow implements store.Backend.
func (b *Backend) Follow(mirror store.Mirror) (revision int64, err error) {
	b.mirror = mirror
	if b.began, err = b.inspect(b.ctx); err != nil {
		return 0, err
	}
	// This server's last process may have left commits on their way.
	if _, err := ask(b.ctx, b.Client, pb.KVClient.Txn, b.fencing()); err != nil && !isFull(err) {
		return 0, err
	}
	if b.applied, b.fence, err = b.list(mirror.Load); err != nil {
		return 0, fmt.Errorf("reading %v: %w", b.Client, err)
	}
	revision = b.applied + b.began.Offset
	b.silence = time.AfterFunc(time.Hour, b.goAway)
	b.silence.Reset(awayAfter)
	b.running.Go(b.follow)
	b.running.Go(b.keepHouse)
	return revision, nil
}

// goAway is repeated, for a watch that had passed its barrier the first time.
func (b *Backend) goAway() {
	if b.ctx.Err() != nil {
		return
	}
	b.change(func() {
		if !b.away {
			b.log.Error("etcd does not answer: refusing requests until it does")
		}
		b.away = true
	})
	b.mirror.Interrupt()
	b.silence.Reset(awayAfter)
}

func (b *Backend) change(update func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	update()
	close(b.news)
	b.news = make(chan struct{})
}

// await returns once holds, which runs under the lock, is true.
func (b *Backend) await(ctx context.Context, holds func() bool) error {
	for {
		b.mu.Lock()
		done, away, news := b.ctx.Err() == nil && holds(), b.away || b.stuck, b.news
		b.mu.Unlock()
		switch {
		case done:
			return nil
		case away:
			return store.ErrUnavailable
		}
		select {
		case <-news:
		case <-b.ctx.Done():
			return store.ErrUnavailable
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", store.ErrUnavailable, context.Cause(ctx))
		}
	}
}

func nudge(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Barrier implements store.Backend.
func (b *Backend) Barrier(ctx context.Context) error {
	// While etcd is full it takes no late commit either, and reads must go on.
	if err := b.settle(ctx); err != nil && !isFull(err) {
		return err
	}
	return b.catchUp(ctx)
}

// catchUp shares one read among all who wait, which begins after each of them did.
func (b *Backend) catchUp(ctx context.Context) error {
	b.mu.Lock()
	next := b.reads + 1
	b.mu.Unlock()
	nudge(b.wanted)
	var target int64
	return b.await(ctx, func() bool {
		if target == 0 && b.answered >= next {
			target = b.latest
		}
		return target > 0 && b.applied >= target
	})
}

func (b *Backend) fencing() *pb.TxnRequest {
	return &pb.TxnRequest{Compare: []*pb.Compare{unchanged(b.key(headerPath), b.began.written)}, Success: []*pb.RequestOp{put(b.key(fencePath), nil)}}
}

// settle moves the fence, if a commit that got no answer might otherwise still be made.
func (b *Backend) settle(ctx context.Context) error {
	owed := b.doubts.Load()
	if b.settled.Load() >= owed {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	b.settling.Lock()
	defer b.settling.Unlock()
	for b.settled.Load() < owed {
		s, _, err := b.ready(ctx)
		if err != nil {
			return err
		}
		covered := b.doubts.Load()
		switch _, err := s.txn(b.fencing()); {
		case err == nil:
			b.settled.Store(covered)
		case isFull(err):
			return err
		case !pause.For(ctx, retryPause):
			return errors.Join(store.ErrUnavailable, err)
		}
	}
	return nil
}

// ready returns the session, and the fence.
func (b *Backend) ready(ctx context.Context) (s *session, fence int64, err error) {
	err = b.await(ctx, func() bool {
		s, fence = b.session, b.fence
		return s != nil && s.ctx.Err() == nil
	})
	return s, fence, err
}

// Close implements store.Backend.
func (b *Backend) Close() error {
	b.stop()
	if b.running.Wait(); b.silence != nil {
		b.silence.Stop()
	}
	return b.Client.Close()
}
