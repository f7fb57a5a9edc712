// Driver is a CSI driver, a device plugin or a DRA driver for tests, as its argument says: csi,
// devices or dra. It runs in a Pod that has the kubelet's directories at their usual paths, and
// prints each call that it gets. drivers.yaml has those Pods.
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"path"
	"syscall"

	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

const kubelet = "/var/lib/kubelet"

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	map[string]func(context.Context){"csi": runCSI, "devices": runDevicePlugin, "dra": runDRA}[os.Args[1]](ctx)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// serve answers at a socket until stop is called, which removes that.
func serve(socket string, register func(*grpc.Server)) (stop func()) {
	check(os.MkdirAll(path.Dir(socket), 0o750))
	check(os.RemoveAll(socket))
	listener, err := net.Listen("unix", socket)
	check(err)
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, call *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		answer, err := handle(ctx, request)
		fmt.Println(path.Base(call.FullMethod), err)
		return answer, err
	}))
	register(server)
	go func() { _ = server.Serve(listener) }()
	return server.Stop
}

// plug serves a driver, and beside it what tells the node where that is.
func plug(ctx context.Context, kind, name, version string, register func(*grpc.Server)) {
	endpoint := path.Join(kubelet, "plugins", name, "plugin.sock")
	defer serve(endpoint, register)()
	defer serve(path.Join(kubelet, "plugins_registry", name+"-reg.sock"), func(server *grpc.Server) {
		registration.RegisterRegistrationServer(server, registrar{info: &registration.PluginInfo{Type: kind, Name: name, Endpoint: endpoint, SupportedVersions: []string{version}}})
	})()
	<-ctx.Done()
}

type registrar struct {
	registration.UnimplementedRegistrationServer
	info *registration.PluginInfo
}

func (r registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return r.info, nil
}

func (registrar) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if !status.PluginRegistered {
		log.Fatal(status.Error)
	}
	return &registration.RegistrationStatusResponse{}, nil
}
