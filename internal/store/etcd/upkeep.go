package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
)

const (
	// After making room, or failing to, a server waits this long. That doubles up to longestReclaimPause.
	reclaimPause, longestReclaimPause = time.Second, 10 * time.Minute
	defragmentTimeout                 = 2 * time.Minute
)

// keepHouse drops the history that is older than one interval. Every server does, which is harmless.
func (b *Backend) keepHouse() {
	var ticks <-chan time.Time
	if every := b.options.CompactEvery; every > 0 {
		ticks = time.Tick(every)
	}
	old, wait := b.revision(), reclaimPause
	for {
		select {
		case <-b.ctx.Done():
			return
		case <-ticks:
			if err := b.compact(old, false); err != nil && b.ctx.Err() == nil {
				b.log.Warn("cannot compact etcd's history", "error", err)
			}
			old = b.revision()
		case <-b.full:
			err := b.reclaim()
			if wait = min(2*wait, longestReclaimPause); err == nil {
				wait = reclaimPause
				b.log.Warn("etcd was full, and has room again now that its history is gone: raise its --quota-backend-bytes")
			} else if b.ctx.Err() == nil {
				b.log.Error("etcd is full, and takes only deletions: delete objects, or raise its --quota-backend-bytes", "error", err)
			}
			pause(b.ctx, wait)
			select {
			case <-b.full: // it dates from before
			default:
			}
		}
	}
}

func (b *Backend) revision() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.applied
}

func (b *Backend) compact(revision int64, now bool) error {
	_, err := ask(b.ctx, b.Client, pb.KVClient.Compact, &pb.CompactionRequest{Revision: revision, Physical: now})
	if errors.Is(err, rpctypes.ErrGRPCCompacted) {
		return nil
	}
	return err
}

// reclaim frees the room that history takes, and lifts the alarm if that is enough.
func (b *Backend) reclaim() error {
	if b.options.CompactEvery == 0 {
		return errors.New("--etcd-compaction-interval=0 leaves it to you to compact it, defragment it and disarm its alarm")
	}
	ctx, cancel := context.WithTimeout(b.ctx, defragmentTimeout)
	defer cancel()
	if err := errors.Join(b.catchUp(ctx), b.compact(b.revision(), true)); err != nil {
		return err
	}
	roomy := func(size int64, of *pb.StatusResponse) bool { return size < of.DbSizeQuota/10*9 }
	for _, m := range b.members {
		upkeep := pb.NewMaintenanceClient(m.conn)
		state, err := upkeep.Status(ctx, &pb.StatusRequest{})
		switch {
		case err != nil:
			continue // if it is still full when it is back, it raises the alarm again
		case !roomy(state.DbSizeInUse, state):
			return fmt.Errorf("%s uses %d of %d bytes without any history", m.url, state.DbSizeInUse, state.DbSizeQuota)
		case !roomy(state.DbSize, state):
			if _, err := upkeep.Defragment(ctx, &pb.DefragmentRequest{}); err != nil {
				return fmt.Errorf("defragmenting %s: %w", m.url, err)
			}
		}
	}
	upkeep := pb.NewMaintenanceClient(b.member().conn)
	raised, err := upkeep.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_GET})
	for _, alarm := range raised.GetAlarms() {
		if alarm.Alarm == pb.AlarmType_NOSPACE && err == nil {
			_, err = upkeep.Alarm(ctx, &pb.AlarmRequest{Action: pb.AlarmRequest_DEACTIVATE, MemberID: alarm.MemberID, Alarm: alarm.Alarm})
		}
	}
	return err
}

// Size implements store.Sizer.
func (b *Backend) Size(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, shortestPatience)
	defer cancel()
	state, err := pb.NewMaintenanceClient(b.member().conn).Status(ctx, &pb.StatusRequest{})
	return state.GetDbSize(), err
}
