package audit

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"
)

const (
	bufferedEvents = 10000
	bufferedBytes  = 64 << 20
	// batchBytes ends a batch early.
	batchBytes = 4 << 20
	// closingTime is how long pending events may hold up the end of the process.
	closingTime = 5 * time.Second
)

var errBufferFull = errors.New("its buffer is full")

// sink is where events end up, each as one line of JSON.
type sink interface {
	write(ctx context.Context, events [][]byte) error
	close() error
}

type batching struct {
	buffer, size int
	wait         time.Duration
}

// output feeds a sink, at once or from a bounded buffer, and counts what is lost.
type output struct {
	name, mode string
	sink       sink
	log        *slog.Logger
	lost       atomic.Int64
	// failing keeps an outage to one line of the log.
	failing atomic.Bool

	batching
	pending      chan []byte
	pendingBytes atomic.Int64
	closing      chan struct{}
	ctx          context.Context
	abandon      context.CancelFunc
	sending      sync.WaitGroup
	close        func() error
}

func newOutput(name string, to sink, mode string, b batching, log *slog.Logger) *output {
	o := &output{name: name, mode: mode, sink: to, log: log, batching: b, closing: make(chan struct{})}
	o.ctx, o.abandon = context.WithCancel(context.Background())
	o.close = sync.OnceValue(o.drain)
	if mode == modeBatch {
		o.pending = make(chan []byte, b.buffer)
		o.sending.Go(func() {
			for batch := o.gather(); len(batch) > 0; batch = o.gather() {
				_ = o.write(batch) // it is counted
			}
		})
	}
	return o
}

func (o *output) put(event []byte) error {
	if o.pending == nil {
		return o.write([][]byte{event})
	}
	if o.pendingBytes.Add(int64(len(event))) <= bufferedBytes {
		select {
		case o.pending <- event:
			return nil
		default:
		}
	}
	o.pendingBytes.Add(-int64(len(event)))
	o.lose(1, errBufferFull)
	return errBufferFull
}

func (o *output) write(events [][]byte) error {
	err := o.sink.write(o.ctx, events)
	if err != nil {
		o.lose(len(events), err)
	} else if o.failing.Swap(false) {
		o.log.Warn("the audit "+o.name+" takes events again", "lost", o.lost.Load())
	}
	return err
}

func (o *output) lose(events int, cause error) {
	if o.lost.Add(int64(events)); !o.failing.Swap(true) {
		o.log.Error("the audit "+o.name+" is losing events", "error", cause)
	}
}

// gather waits for a batch. It returns none once the output is closing and nothing is pending.
func (o *output) gather() (batch [][]byte) {
	var due <-chan time.Time
	for size := 0; len(batch) < o.size && size < batchBytes; {
		var event []byte
		if len(o.pending) > 0 {
			event = <-o.pending
		} else {
			select {
			case event = <-o.pending:
			case <-due:
				return batch
			case <-o.closing:
				if len(o.pending) == 0 {
					return batch
				}
				continue
			}
		}
		if due == nil {
			due = time.After(o.wait)
		}
		o.pendingBytes.Add(-int64(len(event)))
		batch, size = append(batch, event), size+len(event)
	}
	return batch
}

func (o *output) drain() error {
	defer o.abandon()
	defer time.AfterFunc(closingTime, o.abandon).Stop()
	close(o.closing)
	o.sending.Wait()
	return o.sink.close()
}
