package main

import (
	"context"
	"fmt"
	"os"

	"google.golang.org/grpc"
	api "k8s.io/kubelet/pkg/apis/dra/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// draDriver prepares a claim by writing a CDI file, which gives containers the variable CLAIM
// and the device /dev/gadget.
type draDriver struct {
	api.UnimplementedDRAPluginServer
}

func runDRA(ctx context.Context) {
	plug(ctx, registration.DRAPlugin, "dra.example.com", api.DRAPluginService, func(server *grpc.Server) { api.RegisterDRAPluginServer(server, draDriver{}) })
}

func fileOf(claim *api.Claim) string { return "/var/run/cdi/gadget-" + claim.Uid + ".json" }

func (draDriver) NodePrepareResources(_ context.Context, r *api.NodePrepareResourcesRequest) (*api.NodePrepareResourcesResponse, error) {
	const spec = `{"cdiVersion": "0.5.0", "kind": "example.com/gadget", "devices": [{"name": %q,
		"containerEdits": {"env": ["CLAIM=%s"], "deviceNodes": [{"path": "/dev/gadget", "hostPath": "/dev/zero"}]}}]}`
	answer := &api.NodePrepareResourcesResponse{Claims: map[string]*api.NodePrepareResourceResponse{}}
	for _, claim := range r.Claims {
		if err := os.WriteFile(fileOf(claim), fmt.Appendf(nil, spec, claim.Uid, claim.Name), 0o644); err != nil {
			return nil, err
		}
		answer.Claims[claim.Uid] = &api.NodePrepareResourceResponse{Devices: []*api.Device{{
			RequestNames: []string{"gadget"}, PoolName: "gadgets", DeviceName: "only", CdiDeviceIds: []string{"example.com/gadget=" + claim.Uid},
		}}}
	}
	return answer, nil
}

func (draDriver) NodeUnprepareResources(_ context.Context, r *api.NodeUnprepareResourcesRequest) (*api.NodeUnprepareResourcesResponse, error) {
	answer := &api.NodeUnprepareResourcesResponse{Claims: map[string]*api.NodeUnprepareResourceResponse{}}
	for _, claim := range r.Claims {
		if err := os.RemoveAll(fileOf(claim)); err != nil {
			return nil, err
		}
		answer.Claims[claim.Uid] = &api.NodeUnprepareResourceResponse{}
	}
	return answer, nil
}
