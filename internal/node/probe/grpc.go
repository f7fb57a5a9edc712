package probe

import (
	"context"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	health "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/runtime"
)

func checkHealth(ctx context.Context, target runtime.ProbeTarget) error {
	action := target.Probe.GRPC
	address, err := addressOf(target, "", intstr.FromInt32(action.Port))
	if err != nil {
		return err
	}
	connection, err := grpc.NewClient("passthrough:///"+address,
		grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(), grpc.WithUserAgent("kube-probe/1.36"))
	if err != nil {
		return err
	}
	defer func() { _ = connection.Close() }()
	answer, err := health.NewHealthClient(connection).Check(ctx, &health.HealthCheckRequest{Service: ptr.Deref(action.Service, "")})
	switch status.Code(err) {
	case codes.OK:
		if answer.GetStatus() != health.HealthCheckResponse_SERVING {
			return fmt.Errorf("service unhealthy (responded with %q)", answer.GetStatus())
		}
		return nil
	case codes.Unavailable:
		return fmt.Errorf("timeout: failed to connect service %q within %ds: %w", address, target.Probe.TimeoutSeconds, err)
	case codes.Unimplemented:
		return fmt.Errorf("error: this server does not implement the grpc health protocol (grpc.health.v1.Health): %s", status.Convert(err).Message())
	case codes.DeadlineExceeded:
		return fmt.Errorf("timeout: health rpc did not complete within %ds", target.Probe.TimeoutSeconds)
	default:
		return fmt.Errorf("error: health rpc probe failed: %w", err)
	}
}
