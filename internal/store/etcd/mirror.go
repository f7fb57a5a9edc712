package etcd

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"

	"github.com/proa-project/proa/internal/store"
)

const pageKeys = 500

var errReplaced = fatal{errors.New("the cluster has been restored or deleted: start this server again")}

func (b *Backend) entryOf(kv *mvccpb.KeyValue) store.Entry {
	return store.Entry{Key: b.path(kv.Key), Value: kv.Value, Revision: kv.ModRevision + b.began.Offset}
}

// list passes on every entry of one revision.
func (b *Backend) list(each func(store.Entry) error) (revision, fence int64, err error) {
	request, whole := &pb.RangeRequest{Limit: pageKeys}, false
	request.Key, request.RangeEnd = b.everything()
	for {
		page, err := ask(b.ctx, b.Client, pb.KVClient.Range, request)
		if err != nil {
			return 0, 0, err
		}
		if request.Revision == 0 {
			request.Revision = page.Header.Revision
		}
		for _, kv := range page.Kvs {
			switch entry := b.entryOf(kv); entry.Key {
			case fencePath:
				fence = kv.ModRevision
			case headerPath:
				whole = kv.ModRevision == b.began.written
			default:
				if err := each(entry); err != nil {
					return 0, 0, err
				}
			}
		}
		if !page.More && !whole {
			return 0, 0, errReplaced
		} else if !page.More {
			return request.Revision, fence, nil
		}
		request.Key = append(slices.Clone(page.Kvs[len(page.Kvs)-1].Key), 0)
	}
}

// take passes what the watch tells to the mirror.
func (b *Backend) take(response *pb.WatchResponse) error {
	switch {
	case response.CompactRevision != 0:
		return errCompacted
	case response.Canceled:
		return fmt.Errorf("etcd ended the watch: %s", response.CancelReason)
	case response.Created:
		return nil
	}
	reached, fence := b.applied, b.fence
	defer func() { b.change(func() { b.applied, b.fence = reached, fence }) }()
	// A restore deletes the objects in the very transaction that says so.
	if slices.ContainsFunc(response.Events, func(e *mvccpb.Event) bool { return e.Kv.ModRevision > reached && b.path(e.Kv.Key) == headerPath }) {
		return errReplaced
	}
	for _, event := range response.Events {
		if event.Kv.ModRevision <= b.applied {
			continue
		}
		entry := b.entryOf(event.Kv)
		if err := b.taken(b.apply(entry)); err != nil {
			return err
		}
		if reached = event.Kv.ModRevision; entry.Key == fencePath {
			if fence = reached; event.Type == mvccpb.DELETE {
				fence = 0
			}
		}
	}
	if len(response.Events) == 0 && response.Header.Revision > reached {
		reached = response.Header.Revision
		_ = b.mirror.Apply(store.Entry{Revision: reached + b.began.Offset}) // there is nothing to decode
	}
	return nil
}

// taken notes what the mirror made of a change. While it puts one off, as when a KMS plugin does
// not answer, the server refuses requests.
func (b *Backend) taken(err error) error {
	later := errors.Is(err, store.ErrLater)
	if later != b.stuck {
		if b.change(func() { b.stuck = later }); later {
			b.log.Error("cannot take in a change from etcd: refusing requests until that works", "error", err)
			b.mirror.Interrupt()
		}
	}
	if err != nil && !later {
		return fatal{err}
	}
	return err
}

func (b *Backend) apply(entry store.Entry) error {
	replaced := b.mirror.Revision(entry.Key)
	b.mu.Lock()
	if t := b.turns[entry.Key]; t != nil && !t.adopted && t.Revision == replaced && bytes.Equal(t.Value, entry.Value) {
		t.adopted, entry.Decoded = true, t.Decoded
	}
	b.mu.Unlock()
	return b.mirror.Apply(entry)
}

// skip brings the mirror to etcd's present state, without the changes that led there.
func (b *Backend) skip() error {
	gone := map[string]bool{}
	for _, key := range b.mirror.Keys() {
		gone[key] = true
	}
	var changed []store.Entry
	revision, fence, err := b.list(func(entry store.Entry) error {
		if delete(gone, entry.Key); b.mirror.Revision(entry.Key) != entry.Revision {
			changed = append(changed, entry)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for key := range gone {
		changed = append(changed, store.Entry{Key: key})
	}
	b.change(func() {
		for _, t := range b.turns {
			t.blurred = true
		}
	})
	if err := b.taken(b.mirror.Skip(changed, revision+b.began.Offset)); err != nil {
		return err
	}
	b.change(func() { b.applied, b.fence = revision, fence })
	return nil
}
