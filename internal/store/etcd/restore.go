package etcd

import (
	"context"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/proa-project/proa/internal/store"
)

// A transaction stays within etcd's default limits.
const batchKeys, batchBytes = 100, 1 << 20

// ErrOccupied means that a restore would replace something.
var ErrOccupied = errors.New("is not empty")

// Restore makes a cluster of entries and notes, at revisions past both least and any that were
// there. No server takes it for one until all is written, and those that run stop. Only with
// replace does it delete what is there.
func (c *Client) Restore(ctx context.Context, least int64, replace bool, notes map[Note][]byte, each func(func(store.Entry) error) error) error {
	before, err := c.inspect(ctx)
	if err != nil && !errors.Is(err, ErrEmpty) && !errors.Is(err, errRestoring) {
		return err
	}
	if err := c.checkRoom(ctx, each); err != nil {
		return err
	}
	headerKey, next := c.key(headerPath), header{Format: Format, Restoring: true}
	// The offset is there from the first step, for a restore that follows one which was cut off.
	next.Offset = max(before.Offset, least-before.at.Revision)
	from, to := c.everything()
	// A transaction may not put a key that it deletes.
	begin := &pb.TxnRequest{Success: []*pb.RequestOp{remove(from, headerKey), remove(append(c.key(headerPath), 0), to), put(headerKey, next.encoded())}}
	if !replace {
		begin.Compare = []*pb.Compare{c.empty()}
	}
	begun, err := c.insist(ctx, begin)
	if err != nil {
		return err
	}
	if !begun.Succeeded {
		return fmt.Errorf("%v %w", c, ErrOccupied)
	}

	var batch []*pb.RequestOp
	size := 0
	flush := func() error {
		done, err := c.insist(ctx, &pb.TxnRequest{Compare: []*pb.Compare{unchanged(headerKey, begun.Header.Revision)}, Success: batch})
		if batch, size = nil, 0; err == nil && !done.Succeeded {
			err = fmt.Errorf("another restore to %v has begun", c)
		}
		return err
	}
	err = each(func(entry store.Entry) (err error) {
		if len(batch) == batchKeys || size > 0 && size+len(entry.Value) > batchBytes {
			err = flush()
		}
		batch, size = append(batch, put(c.key(entry.Key), entry.Value)), size+len(entry.Key)+len(entry.Value)
		return err
	})
	if err == nil {
		err = flush()
	}
	if err != nil {
		return err
	}
	for note, value := range notes {
		batch = append(batch, put(c.key(notesPath+string(note)), value))
	}
	if err := flush(); err != nil {
		return err
	}
	next.Restoring = false
	batch = append(batch, put(headerKey, next.encoded()))
	return flush()
}

// checkRoom refuses entries that etcd could not hold even if it had nothing else.
func (c *Client) checkRoom(ctx context.Context, each func(func(store.Entry) error) error) error {
	var size int64
	err := each(func(entry store.Entry) error {
		size += int64(len(entry.Key) + len(entry.Value))
		return nil
	})
	state, statusErr := pb.NewMaintenanceClient(c.member().conn).Status(ctx, &pb.StatusRequest{})
	if quota := state.GetDbSizeQuota(); err == nil && statusErr == nil && quota > 0 && size > quota/10*8 {
		return fmt.Errorf("the snapshot's %d bytes leave too little of etcd's quota of %d: raise its --quota-backend-bytes", size, quota)
	}
	return err
}

// insist makes room if need be. What a restore has deleted takes up as much as before, as history.
func (c *Client) insist(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	answer, err := ask(ctx, c, pb.KVClient.Txn, request)
	if !isFull(err) {
		return answer, err
	}
	if err := c.reclaim(ctx); err != nil {
		return nil, fmt.Errorf("etcd is full (%w): raise its --quota-backend-bytes, and restore again", err)
	}
	return ask(ctx, c, pb.KVClient.Txn, request)
}
