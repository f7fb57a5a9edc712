package main

import (
	"context"
	"errors"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

const glance = 20 * time.Millisecond

// devicePlugin has the devices a, b and c of example.com/widget, and prefers the last. One is
// unhealthy while /tmp/sick names it, and none is given out while /tmp/refusal says why.
type devicePlugin struct {
	api.UnimplementedDevicePluginServer
}

// runDevicePlugin registers anew when its socket is removed, as a node does that starts.
func runDevicePlugin(ctx context.Context) {
	socket := path.Join(api.DevicePluginPath, "widgets.sock")
	for ctx.Err() == nil {
		stop := serve(socket, func(server *grpc.Server) { api.RegisterDevicePluginServer(server, devicePlugin{}) })
		connection, err := grpc.NewClient("unix://"+api.KubeletSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
		check(err)
		_, err = api.NewRegistrationClient(connection).Register(ctx, &api.RegisterRequest{Version: api.Version, Endpoint: path.Base(socket), ResourceName: "example.com/widget"})
		check(connection.Close())
		for time.Sleep(glance); err == nil && ctx.Err() == nil; time.Sleep(glance) {
			_, err = os.Stat(socket)
		}
		stop()
	}
}

func (devicePlugin) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{PreStartRequired: true, GetPreferredAllocationAvailable: true}, nil
}

func (devicePlugin) ListAndWatch(_ *api.Empty, stream grpc.ServerStreamingServer[api.ListAndWatchResponse]) error {
	for last := "?"; stream.Context().Err() == nil; time.Sleep(glance) {
		sick, _ := os.ReadFile("/tmp/sick")
		if string(sick) == last {
			continue
		}
		last = string(sick)
		list := &api.ListAndWatchResponse{}
		for _, id := range []string{"a", "b", "c"} {
			list.Devices = append(list.Devices, &api.Device{ID: id, Health: map[bool]string{false: api.Healthy, true: api.Unhealthy}[id == last]})
		}
		if err := stream.Send(list); err != nil {
			return err
		}
	}
	return nil
}

func (devicePlugin) GetPreferredAllocation(_ context.Context, r *api.PreferredAllocationRequest) (*api.PreferredAllocationResponse, error) {
	asked := r.ContainerRequests[0]
	ids := slices.Sorted(slices.Values(asked.AvailableDeviceIDs))
	return &api.PreferredAllocationResponse{ContainerResponses: []*api.ContainerPreferredAllocationResponse{{DeviceIDs: ids[len(ids)-int(asked.AllocationSize):]}}}, nil
}

func (devicePlugin) Allocate(_ context.Context, r *api.AllocateRequest) (*api.AllocateResponse, error) {
	if refusal, _ := os.ReadFile("/tmp/refusal"); len(refusal) > 0 {
		return nil, errors.New(string(refusal))
	}
	manual := path.Join(kubelet, "plugins", "widget-manual")
	given := &api.ContainerAllocateResponse{
		Envs:   map[string]string{"WIDGETS": strings.Join(slices.Sorted(slices.Values(r.ContainerRequests[0].DevicesIds)), ",")},
		Mounts: []*api.Mount{{HostPath: manual, ContainerPath: "/manual", ReadOnly: true}},
	}
	for _, id := range r.ContainerRequests[0].DevicesIds {
		given.Devices = append(given.Devices, &api.DeviceSpec{HostPath: "/dev/zero", ContainerPath: "/dev/widgets/" + id, Permissions: "rw"})
	}
	return &api.AllocateResponse{ContainerResponses: []*api.ContainerAllocateResponse{given}}, os.WriteFile(manual, []byte("handle-with-care"), 0o644)
}

func (devicePlugin) PreStartContainer(context.Context, *api.PreStartContainerRequest) (*api.PreStartContainerResponse, error) {
	return &api.PreStartContainerResponse{}, nil
}
