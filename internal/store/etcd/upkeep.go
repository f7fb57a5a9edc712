package etcd

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/proa-project/proa/internal/pause"
)

const (
	// After making room, or failing to, a server waits this long. That doubles up to longestReclaimPause.
	reclaimPause, longestReclaimPause = time.Second, 30 * time.Second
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
			if _, err := b.compact(b.ctx, old, false); err != nil && b.ctx.Err() == nil {
				b.log.Warn("cannot compact etcd's history", "error", err)
			}
			old = b.revision()
		case <-b.full:
			err := errors.New("--etcd-compaction-interval=0 leaves it to you to compact it, defragment it and disarm its alarm")
			if b.options.CompactEvery > 0 {
				err = b.reclaim(b.ctx)
			}
			if wait = min(2*wait, longestReclaimPause); err == nil {
				wait = reclaimPause
				b.log.Warn("etcd was full, and has room again now that its history is gone: raise its --quota-backend-bytes")
			} else if b.ctx.Err() == nil {
				b.log.Error("etcd is full, and controllers stop: raise its --quota-backend-bytes, or delete objects that go at once, such as Events, ConfigMaps and Secrets", "error", err)
			}
			pause.For(b.ctx, wait)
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

func (c *Client) compact(ctx context.Context, revision int64, now bool) (dropped bool, err error) {
	_, err = ask(ctx, c, pb.KVClient.Compact, &pb.CompactionRequest{Revision: revision, Physical: now})
	if errors.Is(err, rpctypes.ErrGRPCCompacted) {
		return false, nil
	}
	return err == nil, err
}

// reclaim frees the room that history takes, and lifts the alarm if that is enough.
func (c *Client) reclaim(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, defragmentTimeout)
	defer cancel()
	now, err := ask(ctx, c, pb.KVClient.Range, &pb.RangeRequest{Key: c.key(headerPath), KeysOnly: true})
	if err != nil {
		return err
	}
	dropped, err := c.compact(ctx, now.Header.Revision, true)
	if err != nil {
		return err
	}
	for _, m := range c.members {
		upkeep := pb.NewMaintenanceClient(m.conn)
		state, err := upkeep.Status(ctx, &pb.StatusRequest{})
		if err != nil {
			continue // if it is still full when it is back, it raises the alarm again
		}
		enough := state.DbSizeQuota / 10 * 9
		// Pages that were freed just now still count as in use.
		if dropped || state.DbSizeInUse < enough {
			if _, err = upkeep.Defragment(ctx, &pb.DefragmentRequest{}); err == nil {
				state, err = upkeep.Status(ctx, &pb.StatusRequest{})
			}
			if err != nil {
				return fmt.Errorf("defragmenting %s: %w", m.url, err)
			}
		}
		if state.DbSize >= enough {
			return fmt.Errorf("%s uses %d of %d bytes without any history", m.url, state.DbSize, state.DbSizeQuota)
		}
	}
	upkeep := pb.NewMaintenanceClient(c.member().conn)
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
