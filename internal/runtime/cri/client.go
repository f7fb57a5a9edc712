package cri

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	api "k8s.io/cri-api/pkg/apis/runtime/v1"
)

const (
	greetingTimeout = 5 * time.Second
	// callTimeout bounds a call, including its wait for a runtime that is restarting.
	callTimeout     = 2 * time.Minute
	lingerTime      = 5 * time.Second
	maxMessageBytes = 32 << 20
)

// client is a connection to a runtime, which is made anew whenever it breaks.
type client struct {
	pods    api.RuntimeServiceClient
	images  api.ImageServiceClient
	conn    *grpc.ClientConn
	version *api.VersionResponse
}

func socketOf(endpoint string) (string, error) {
	socket := strings.TrimPrefix(endpoint, "unix://")
	if !path.IsAbs(socket) {
		return "", fmt.Errorf("the container runtime endpoint %q is not a socket of this host: give one such as unix:///run/containerd/containerd.sock", endpoint)
	}
	return path.Clean(socket), nil
}

// connect returns once the runtime has shown that it speaks CRI v1.
func connect(ctx context.Context, endpoint string) (*client, error) {
	socket, err := socketOf(endpoint)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	dial := func(ctx context.Context, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}
	probe, err := dial(ctx, "")
	if err != nil {
		return nil, fmt.Errorf("no container runtime answers at %s (%w): start containerd or CRI-O, or correct --container-runtime-endpoint", endpoint, errors.Unwrap(err))
	}
	_ = probe.Close()
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithUnaryInterceptor(intercept),
		grpc.WithDefaultCallOptions(grpc.WaitForReady(true), grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 2, MaxDelay: time.Second}, MinConnectTimeout: greetingTimeout,
		}))
	if err != nil {
		return nil, err
	}
	c := &client{pods: api.NewRuntimeServiceClient(conn), images: api.NewImageServiceClient(conn), conn: conn}
	if c.version, err = c.pods.Version(ctx, &api.VersionRequest{}, grpc.WaitForReady(false)); err == nil {
		return c, nil
	}
	_ = conn.Close()
	if status.Code(err) == codes.Unimplemented {
		return nil, fmt.Errorf(`the runtime at %s does not serve CRI v1: use containerd 1.6 or later without "cri" in its disabled_plugins, CRI-O, or for Docker cri-dockerd`, endpoint)
	}
	return nil, fmt.Errorf("%s does not answer as a CRI runtime (%w): see the runtime's log, or correct --container-runtime-endpoint", endpoint, err)
}

// Check says, in one line, what keeps the runtime at an endpoint from being used.
func Check(endpoint string) error {
	c, err := connect(context.Background(), endpoint)
	if err != nil {
		return err
	}
	return c.conn.Close()
}

// intercept bounds the calls that should be brief, and strips gRPC's wrapping from errors.
func intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	switch request.(type) {
	case *api.RunPodSandboxRequest, *api.CreateContainerRequest, *api.StartContainerRequest:
		// A runtime undoes these badly when they are cut short, so they get time to finish.
		lingering, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		defer context.AfterFunc(ctx, func() { time.AfterFunc(lingerTime, cancel) })()
		ctx = lingering
	case *api.PullImageRequest, *api.StopContainerRequest, *api.ExecSyncRequest:
	default:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, callTimeout)
		defer cancel()
	}
	if err := invoke(ctx, method, request, reply, conn, options...); err != nil {
		return refusal{status.Convert(err)}
	}
	return nil
}

// refusal is a runtime's error in its own words.
type refusal struct{ status *status.Status }

func (r refusal) Error() string { return r.status.Message() }

func (r refusal) GRPCStatus() *status.Status { return r.status }

func isGone(err error) bool { return status.Code(err) == codes.NotFound }

// unlessGone takes the results of a call that stops or removes something.
func unlessGone(_ any, err error) error {
	if isGone(err) {
		return nil
	}
	return err
}

// persist repeats a try, ever less often, until it succeeds or ctx ends.
func persist(ctx context.Context, try func() bool) bool {
	for pause := 2 * time.Millisecond; !try(); pause = min(pause*3/2, time.Second) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
	return true
}
