// Package etcd keeps a store's entries in etcd, where several servers can share them.
//
// It speaks etcd's gRPC API directly. etcd's own client spreads calls over the members, so that
// one which hangs holds up a share of them until TCP gives up; this keeps to one member, and
// leaves it as soon as a read is late.
package etcd

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path"
	"strings"
	"sync/atomic"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/proa-project/proa/internal/pause"
	"github.com/proa-project/proa/internal/store"
)

const (
	// callTimeout is for one try of a call at one member, and callPatience for all of them.
	callTimeout  = 5 * time.Second
	callPatience = 15 * time.Second
	// retryPause comes after each member that fails.
	retryPause = 50 * time.Millisecond
)

// Client reaches one cluster's part of etcd.
type Client struct {
	options Options
	// root takes the place of store.KeyRoot.
	root    string
	members []*member
	// turn, modulo their number, is the member in use.
	turn atomic.Uint32
	*meters
}

type member struct {
	url  string
	conn *grpc.ClientConn
	pb.KVClient
}

// Dial connects when first used.
func Dial(options Options) (*Client, error) {
	c := &Client{options: options, root: path.Clean(options.Prefix) + "/", meters: newMeters()}
	for _, server := range options.Servers {
		address, security, err := options.endpoint(server)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		conn, err := grpc.NewClient("passthrough:///"+address,
			grpc.WithTransportCredentials(security), grpc.WithNoProxy(), grpc.WithUnaryInterceptor(c.measure),
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32)),
			grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: callTimeout}),
			grpc.WithConnectParams(grpc.ConnectParams{
				Backoff: backoff.Config{BaseDelay: retryPause, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second / 2}, MinConnectTimeout: callTimeout,
			}))
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		c.members = append(c.members, &member{server, conn, pb.NewKVClient(conn)})
	}
	c.turn.Store(rand.Uint32()) // so that servers spread out
	return c, nil
}

// Close ends the connections.
func (c *Client) Close() (err error) {
	for _, m := range c.members {
		err = errors.Join(err, m.conn.Close())
	}
	return err
}

func (c *Client) String() string {
	return "etcd at " + strings.Join(c.options.Servers, ",") + " under " + strings.TrimSuffix(c.root, "/")
}

func (c *Client) member() *member { return c.members[int(c.turn.Load()%uint32(len(c.members)))] }

// ask makes a call that may be repeated, at one member after another.
func ask[Request, Response any](
	ctx context.Context, c *Client, call func(pb.KVClient, context.Context, Request, ...grpc.CallOption) (Response, error), request Request,
) (response Response, err error) {
	for began, refusals := time.Now(), 0; ; c.turn.Add(1) {
		m := c.member()
		limited, cancel := context.WithTimeout(ctx, callTimeout)
		response, err = call(m, limited, request)
		cancel()
		if err == nil {
			return response, nil
		}
		if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded {
			return response, fmt.Errorf("etcd at %s: %w", m.url, err)
		}
		// To wait will not mend a certificate.
		if strings.Contains(err.Error(), "tls: ") {
			refusals++
		}
		if refusals > len(c.members) || time.Since(began) > callPatience || !pause.For(ctx, retryPause) {
			return response, fmt.Errorf("cannot reach etcd (%s: %s): check --etcd-servers, the certificates, and that most members run", m.url, status.Convert(err).Message())
		}
	}
}

// key turns a store's key into etcd's, and path does the reverse.
func (c *Client) key(path string) []byte { return []byte(c.root + path[len(store.KeyRoot):]) }
func (c *Client) path(key []byte) string { return store.KeyRoot + string(key[len(c.root):]) }

// everything returns the range of the cluster's keys.
func (c *Client) everything() (from, to []byte) {
	return []byte(c.root), []byte(strings.TrimSuffix(c.root, "/") + string('/'+1))
}

func unchanged(key []byte, revision int64) *pb.Compare {
	return &pb.Compare{Key: key, Target: pb.Compare_MOD, Result: pb.Compare_EQUAL, TargetUnion: &pb.Compare_ModRevision{ModRevision: revision}}
}

func put(key, value []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: key, Value: value}}}
}

func remove(from, to []byte) *pb.RequestOp {
	return &pb.RequestOp{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: &pb.DeleteRangeRequest{Key: from, RangeEnd: to}}}
}
