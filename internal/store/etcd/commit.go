package etcd

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/proa-project/proa/internal/store"
)

const (
	// maxPipelined bounds the commits that one call has under way.
	maxPipelined = 64
	// maxSends ends the tries of a commit that gets no answer.
	maxSends = 4
)

// turn is a commit under way. A key has one at a time, so that the change which it makes can
// be known when etcd tells of it, which may be before its answer.
type turn struct {
	*store.Txn
	// adopted is set once the mirror has taken a change just like it, and blurred once it
	// has skipped changes, among which this one may be.
	adopted, blurred bool
}

// Commit implements store.Backend.
func (b *Backend) Commit(ctx context.Context, txns []store.Txn) []error {
	if len(txns) == 1 {
		return []error{b.commit(ctx, &txns[0])}
	}
	errs := make([]error, len(txns))
	var pipeline errgroup.Group
	pipeline.SetLimit(maxPipelined)
	// Those to one key keep their order.
	var later []int
	keys := map[string]bool{}
	for i := range txns {
		if keys[txns[i].Key] {
			later = append(later, i)
			continue
		}
		keys[txns[i].Key] = true
		pipeline.Go(func() error {
			errs[i] = b.commit(ctx, &txns[i])
			return nil
		})
	}
	_ = pipeline.Wait() // the errors are in errs
	for _, i := range later {
		errs[i] = b.commit(ctx, &txns[i])
	}
	return errs
}

func (b *Backend) commit(ctx context.Context, txn *store.Txn) error {
	mine := &turn{Txn: txn}
	err := b.await(ctx, func() bool {
		if b.turns[txn.Key] == nil {
			b.turns[txn.Key] = mine
		}
		return b.turns[txn.Key] == mine
	})
	if err != nil {
		return err
	}
	defer b.change(func() { delete(b.turns, txn.Key) })
	for unanswered := 0; ; {
		s, fence, err := b.ready(ctx)
		if err != nil {
			return err
		}
		if !txn.Holds(b.mirror.Revision) {
			return store.ErrConflict
		}
		answer, err := s.txn(b.request(txn, fence))
		switch {
		case err == nil && answer.Succeeded:
			return b.confirm(context.WithoutCancel(ctx), mine, answer.Header.Revision)
		case err == nil: // what stood in its way may have been only the fence
			if err := b.catchUp(ctx); err != nil {
				return err
			}
		case errors.Is(err, rpctypes.ErrGRPCRequestTooLarge):
			return store.ErrTooLarge
		case isFull(err): // etcd makes the commit that fills it, and refuses it too
			nudge(b.full)
			return inDoubt(err)
		default:
			b.doubts.Add(1)
			if unanswered++; !b.disproved(ctx, mine) || unanswered == maxSends {
				return inDoubt(err)
			}
		}
	}
}

// inDoubt wraps nothing, since the cause may be one that promises that nothing was written.
func inDoubt(cause error) error {
	return fmt.Errorf("the write may or may not have been stored: %s", status.Convert(cause).Message())
}

func isFull(err error) bool {
	return errors.Is(err, rpctypes.ErrGRPCNoSpace)
}

func (b *Backend) request(txn *store.Txn, fence int64) *pb.TxnRequest {
	require := func(guard store.Guard) *pb.Compare {
		if guard.Revision != 0 {
			guard.Revision -= b.began.Offset
		}
		return unchanged(b.key(guard.Key), guard.Revision)
	}
	request := &pb.TxnRequest{Compare: []*pb.Compare{unchanged(b.key(headerPath), b.began.written), unchanged(b.key(fencePath), fence), require(txn.Guard)}}
	for _, guard := range txn.Guards {
		request.Compare = append(request.Compare, require(guard))
	}
	if request.Success = []*pb.RequestOp{put(b.key(txn.Key), txn.Value)}; txn.Value == nil {
		request.Success[0] = remove(b.key(txn.Key), nil)
	}
	return request
}

// confirm waits for the mirror to have a commit that etcd has made.
func (b *Backend) confirm(ctx context.Context, mine *turn, revision int64) error {
	adopted := false
	err := b.await(ctx, func() bool {
		adopted = mine.adopted
		return b.applied >= revision
	})
	if err != nil || !adopted {
		return inDoubt(errors.New("this server lost touch with etcd meanwhile"))
	}
	return nil
}

// disproved reports whether a commit that got no answer has not been made, and never will be.
// One that seems to have been made stays in doubt, since another server may have made its twin.
func (b *Backend) disproved(ctx context.Context, mine *turn) bool {
	if b.settle(ctx) != nil || b.catchUp(ctx) != nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return !mine.adopted && !mine.blurred
}
