package etcd

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc/metadata"

	"github.com/proa-project/proa/internal/pause"
)

const (
	// probeEvery is the longest time between reads.
	probeEvery = time.Second / 2
	// A member is left when a read takes shortestPatience. That doubles while no member does better.
	shortestPatience, longestPatience = time.Second, 4 * time.Second
	// lagPatience is how long the watch may be behind a read before it is asked how far it has
	// come. It hears nothing of others' keys.
	lagPatience = 3 * time.Millisecond
	// txnTimeout is past that of etcd itself.
	txnTimeout = 10 * time.Second
)

var (
	errCompacted = errors.New("etcd has compacted changes that this server has not seen")
	errNewLeader = errors.New("etcd has a new leader")
)

// fatal is an error after which the mirror cannot go on.
type fatal struct{ error }

// session is the use of one member under one leader. All its calls end with it: what was on its
// way to an earlier leader would get no answer for many seconds.
type session struct {
	*member
	ctx      context.Context
	end      context.CancelCauseFunc
	patience time.Duration
	// term is 0 until a read has succeeded.
	term uint64
}

func (s *session) txn(request *pb.TxnRequest) (*pb.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(s.ctx, txnTimeout)
	defer cancel()
	return s.Txn(ctx, request)
}

// follow keeps the mirror current, through one member after another.
func (b *Backend) follow() {
	for patience := shortestPatience; b.ctx.Err() == nil; {
		s, began := &session{member: b.member(), patience: patience}, time.Now()
		// A member that is cut off from the rest then says so, and ends the watch.
		s.ctx, s.end = context.WithCancelCause(metadata.AppendToOutgoingContext(b.ctx, rpctypes.MetadataRequireLeaderKey, rpctypes.MetadataHasLeader))
		err := b.attend(s)
		if s.end(err); !errors.As(err, new(fatal)) {
			err = context.Cause(s.ctx)
		}
		if b.change(func() { b.session = nil }); s.term != 0 && b.ctx.Err() == nil {
			b.log.Warn("connecting to etcd anew", "member", s.url, "cause", err)
		}
		if errors.Is(err, errCompacted) {
			err = b.skip()
		}
		if failure, is := errors.AsType[fatal](err); is {
			b.fail(failure.error)
			return
		}
		if s.term != 0 {
			patience = shortestPatience
		} else if time.Since(began) >= patience {
			patience = min(2*patience, longestPatience)
		}
		if err != nil && !errors.Is(err, errNewLeader) {
			b.turn.Add(1)
			pause.For(b.ctx, retryPause)
		}
	}
}

func (b *Backend) attend(s *session) error {
	if err := b.read(s); err != nil {
		return err
	}
	stream, err := pb.NewWatchClient(s.conn).Watch(s.ctx)
	if err != nil {
		return err
	}
	from, to := b.everything()
	// It begins at the last revision seen, not the next: a compaction at that one would drop its deletions without a word.
	create := &pb.WatchCreateRequest{Key: from, RangeEnd: to, StartRevision: b.applied}
	if err := stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: create}}); err != nil {
		return err
	}
	b.change(func() { b.session = s })
	var reading sync.WaitGroup
	reading.Go(func() { s.end(b.keepReading(s, stream)) })
	defer reading.Wait()
	for {
		response, err := stream.Recv()
		if err == nil {
			err = b.take(response)
		}
		if err != nil {
			s.end(err)
			return err
		}
	}
}

func (b *Backend) keepReading(s *session, stream pb.Watch_WatchClient) error {
	probe, lag := time.NewTimer(probeEvery), time.NewTimer(lagPatience)
	defer probe.Stop()
	defer lag.Stop()
	for wait, armed := lagPatience, true; ; {
		select {
		case <-s.ctx.Done():
			return nil
		case <-lag.C:
			b.mu.Lock()
			armed = b.applied < b.latest
			b.mu.Unlock()
			if !armed {
				continue
			}
			if err := stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}}); err != nil {
				return err
			}
			wait = min(2*wait, retryPause)
			lag.Reset(wait)
			continue
		case <-probe.C:
		case <-b.wanted:
		}
		if err := b.read(s); err != nil {
			return err
		}
		if probe.Reset(probeEvery); !armed {
			wait, armed = lagPatience, true
			lag.Reset(wait)
		}
	}
}

// read learns etcd's revision, linearizably, and that it still has the same cluster.
func (b *Backend) read(s *session) error {
	b.mu.Lock()
	b.reads++
	number, applied := b.reads, b.applied
	b.mu.Unlock()
	ctx, cancel := context.WithTimeout(s.ctx, s.patience)
	defer cancel()
	answer, err := s.Range(ctx, &pb.RangeRequest{Key: b.key(headerPath), KeysOnly: true})
	switch {
	case err != nil:
		return err
	case answer.Header.ClusterId != b.began.at.ClusterId:
		return fatal{fmt.Errorf("%s is a member of another etcd than the one that this server began with", s.url)}
	case answer.Header.Revision < applied || len(answer.Kvs) == 0 || answer.Kvs[0].ModRevision != b.began.written:
		return errReplaced
	}
	b.silence.Reset(awayAfter)
	b.change(func() {
		if b.away {
			b.log.Info("etcd answers again")
		}
		b.answered, b.latest, b.away = number, answer.Header.Revision, false
	})
	if s.term != 0 && s.term != answer.Header.RaftTerm {
		return errNewLeader
	}
	s.term = answer.Header.RaftTerm
	return nil
}
