package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"

	"github.com/proa-project/proa/internal/store"
)

// Format is the version of the layout. Objects have upstream's keys and values, and beside them
// are the keys below.
const Format = 1

const (
	// headerPath holds a header. Only a restore changes it.
	headerPath = store.KeyRoot + "proa/format"
	// fencePath is empty. Every commit requires its revision, so a write to it voids all that are under way.
	fencePath = store.KeyRoot + "proa/fence"
	notesPath = store.KeyRoot + "proa/"
)

// Note names something that the servers share, besides objects.
type Note string

// The notes: the cluster's keys, sealed, and its ranges and domain.
const (
	Keys      Note = "keys"
	Addresses Note = "addresses"
)

type header struct {
	Format int `json:"format"`
	// Offset is added to etcd's revisions, so that a restored cluster's do not begin anew.
	Offset    int64 `json:"offset"`
	Restoring bool  `json:"restoring,omitempty"`
}

func (h header) encoded() []byte {
	text, _ := json.Marshal(h) // numbers always encode
	return text
}

// ErrEmpty means that there is nothing under the prefix.
var ErrEmpty = errors.New("holds no cluster")

var errRestoring = errors.New("is being restored: wait for that, or if it was cut off, run `proa snapshot restore --force` again")

// found is a header, the revision at which it was written, and etcd's word on when it was read.
type found struct {
	header
	written int64
	at      *pb.ResponseHeader
}

// inspect fails unless there is a whole cluster that this version can read. It returns what it found even then.
func (c *Client) inspect(ctx context.Context) (f found, err error) {
	from, to := c.everything()
	get := func(from, to []byte) *pb.RequestOp {
		return &pb.RequestOp{Request: &pb.RequestOp_RequestRange{RequestRange: &pb.RangeRequest{Key: from, RangeEnd: to, CountOnly: to != nil}}}
	}
	answer, err := ask(ctx, c, pb.KVClient.Txn, &pb.TxnRequest{Success: []*pb.RequestOp{get(c.key(headerPath), nil), get(from, to)}})
	if err != nil {
		return f, err
	}
	f.at = answer.Header
	stored := answer.Responses[0].GetResponseRange().Kvs
	switch {
	case answer.Responses[1].GetResponseRange().Count == 0:
		return f, fmt.Errorf("%v %w", c, ErrEmpty)
	case len(stored) == 0 || json.Unmarshal(stored[0].Value, &f.header) != nil || f.Format < 1:
		return f, fmt.Errorf("%v holds data that is not Proa's: choose another --etcd-prefix", c)
	case f.Format > Format:
		return f, fmt.Errorf("%v has format %d, and this Proa reads up to %d: use a newer Proa", c, f.Format, Format)
	case f.Restoring:
		return f, fmt.Errorf("%v %w", c, errRestoring)
	}
	f.written = stored[0].ModRevision
	return f, nil
}

// empty is true if the cluster has no keys.
func (c *Client) empty() *pb.Compare {
	none := unchanged(nil, 0)
	none.Key, none.RangeEnd = c.everything()
	return none
}

// Found begins a cluster that has some keys, unless there is one.
func (c *Client) Found(ctx context.Context, keys []byte) error {
	_, err := ask(ctx, c, pb.KVClient.Txn, &pb.TxnRequest{
		Compare: []*pb.Compare{c.empty()},
		Success: []*pb.RequestOp{put(c.key(headerPath), header{Format: Format}.encoded()), put(c.key(notesPath+string(Keys)), keys)},
	})
	return err
}

// Read returns nil for a note that there is not, and an error that wraps ErrEmpty if there is no cluster.
func (c *Client) Read(ctx context.Context, note Note) ([]byte, error) {
	if _, err := c.inspect(ctx); err != nil {
		return nil, err
	}
	answer, err := ask(ctx, c, pb.KVClient.Range, &pb.RangeRequest{Key: c.key(notesPath + string(note))})
	if err != nil || len(answer.Kvs) == 0 {
		return nil, err
	}
	return answer.Kvs[0].Value, nil
}

// Write stores a note.
func (c *Client) Write(ctx context.Context, note Note, value []byte) error {
	_, err := ask(ctx, c, pb.KVClient.Put, &pb.PutRequest{Key: c.key(notesPath + string(note)), Value: value})
	return err
}
