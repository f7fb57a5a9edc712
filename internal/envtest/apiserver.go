package envtest

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/settings"
	"github.com/proa-project/proa/internal/simulator"
	"github.com/proa-project/proa/internal/store"
)

// NodesVariable turns on the controllers and the scheduler, with the simulated nodes that it names.
const NodesVariable = "PROA_ENVTEST_NODES"

// fixedFlags are accepted with a warning: Proa serves what a default 1.36 does, and no more.
var fixedFlags = []string{"feature-gates", "runtime-config"}

type apiServer struct {
	settings.Settings
	flags *pflag.FlagSet
	nodes string

	address, services          string
	port                       uint16
	certDir, certFile, keyFile string
	privileged                 bool
}

// APIServer returns a stand-in that takes kube-apiserver's flags. nodes is NodesVariable's value.
func APIServer(flags *pflag.FlagSet, nodes string) StandIn {
	s := &apiServer{flags: flags, nodes: nodes}
	flags.AddFlagSet(s.Flags())
	flags.StringVar(&s.address, "bind-address", "127.0.0.1", "the address to listen on")
	flags.Uint16Var(&s.port, "secure-port", 6443, "the port to listen on")
	flags.StringVar(&s.certDir, "cert-dir", "", "a directory with apiserver.crt and apiserver.key")
	flags.StringVar(&s.certFile, "tls-cert-file", "", "the certificate to serve, in place of that in --cert-dir")
	flags.StringVar(&s.keyFile, "tls-private-key-file", "", "its key")
	flags.StringVar(&s.services, "service-cluster-ip-range", "10.0.0.0/24", "the IPv4 range of Services")
	flags.BoolVar(&s.privileged, "allow-privileged", true, "must be true")
	for _, name := range append([]string{"etcd-servers", "advertise-address", "v"}, fixedFlags...) {
		flags.String(name, "", "has no effect")
	}
	return s.run
}

func (s *apiServer) run(ctx context.Context) error {
	config, groups, err := s.config()
	if err != nil {
		return err
	}
	c, err := cluster.Start(ctx, config)
	if err != nil {
		return err
	}
	return errors.Join(s.serve(ctx, c, groups), c.Close())
}

func (s *apiServer) config() (config cluster.Config, groups []simulator.Group, err error) {
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	for _, name := range fixedFlags {
		if s.flags.Changed(name) {
			log.Warn("Proa has the features and APIs of a default Kubernetes, whatever this flag says", "flag", "--"+name)
		}
	}
	if !s.privileged {
		return config, nil, errors.New("--allow-privileged=false is not supported: use Pod Security")
	}
	services, err := netip.ParsePrefix(s.services)
	if err != nil || !services.Addr().Is4() || services.Bits() < 12 || services.Bits() > 29 {
		return config, nil, fmt.Errorf("--service-cluster-ip-range: %q is not one IPv4 range from /12 to /29", s.services)
	}
	certificate, err := tls.LoadX509KeyPair(cmp.Or(s.certFile, filepath.Join(s.certDir, "apiserver.crt")), cmp.Or(s.keyFile, filepath.Join(s.certDir, "apiserver.key")))
	if err != nil {
		return config, nil, fmt.Errorf("the serving certificate: %w", err)
	}
	config = cluster.Config{
		Loop: loop.NewReal(log), Backend: store.Memory(), Certificate: &certificate, Plan: addressing.Plan{Services: []netip.Prefix{services.Masked()}}, Settings: s.Settings, Log: log,
		Disable: cluster.Parts,
	}
	if s.nodes != "" {
		group, err := simulator.ParseGroup(s.nodes)
		if err != nil {
			return config, nil, fmt.Errorf("%s: %w", NodesVariable, err)
		}
		config.Disable, groups = nil, []simulator.Group{group}
	}
	config.Authority, err = auth.NewAuthority()
	return config, groups, err
}

// serve listens last, since envtest takes the first answer to mean that all is ready.
func (s *apiServer) serve(ctx context.Context, c *cluster.Cluster, groups []simulator.Group) error {
	c.PublishAPI(netip.AddrPort{})
	nodes, err := c.KeepSimNodes(ctx, groups)
	if err != nil {
		return err
	}
	if err := c.AwaitReady(ctx, nodes); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(s.address, strconv.Itoa(int(s.port))))
	if err != nil {
		return err
	}
	c.Serve(listener)
	<-ctx.Done()
	return nil
}
