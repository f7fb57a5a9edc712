// Package dns is the cluster's DNS. It answers for Services straight from the API's
// objects, and passes other questions to the host's resolvers.
package dns

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"sync"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
	"github.com/proa-project/proa/internal/network/builtin"
	"github.com/proa-project/proa/internal/object"
)

// Port is where to listen on a node's gateway address. It is not 53, which a resolver of
// the host's may hold on every address, and it is below the kernel's ephemeral ports.
const Port = 10553

const (
	// maxDatagram is the largest answer over UDP, chosen never to be fragmented.
	maxDatagram    = 1232
	maxConnections = 1024
)

// Config describes a DNS server.
type Config struct {
	// Listen is the address of the sockets, and ClusterIP the one that Pods are given.
	Listen    netip.AddrPort
	ClusterIP netip.Addr
	Domain    string
	// Private holds the cluster's ranges, whose addresses upstream is never asked about.
	Private []netip.Prefix
	// ResolvConf names the resolvers to ask about other names.
	ResolvConf string
	// Keep returns the socket held under a name, which it gets from open the first time.
	// Questions wait in such a socket while Proa restarts.
	Keep func(name string, open func() (*os.File, error)) (*os.File, error)
	Log  *slog.Logger
}

// Server answers questions once its Component runs.
type Server struct {
	config    Config
	forwarder *forwarder
	udp       net.PacketConn
	tcp       net.Listener
	ctx       context.Context
	cancel    context.CancelFunc

	mu      sync.Mutex
	running []*dns.Server
}

// Listen takes the server's sockets.
func Listen(config Config) (*Server, error) {
	s := &Server{config: config, forwarder: newForwarder(func() []netip.AddrPort { return resolversIn(config.ResolvConf, config.ClusterIP) })}
	var err error
	s.udp, err = keep(config, "udp", net.FilePacketConn, func() (socket, error) {
		return net.ListenUDP("udp4", net.UDPAddrFromAddrPort(config.Listen))
	})
	if err != nil {
		return nil, err
	}
	s.tcp, err = keep(config, "tcp", net.FileListener, func() (socket, error) {
		return net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(config.Listen))
	})
	if err != nil {
		return nil, errors.Join(err, s.udp.Close())
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	return s, nil
}

type socket interface {
	File() (*os.File, error)
	Close() error
}

func keep[T any](config Config, transport string, adopt func(*os.File) (T, error), listen func() (socket, error)) (adopted T, err error) {
	file, err := config.Keep("dns-"+transport+"-"+config.Listen.String(), func() (*os.File, error) {
		opened, err := listen()
		if err != nil {
			return nil, err
		}
		defer func() { _ = opened.Close() }()
		return opened.File()
	})
	if err != nil {
		return adopted, fmt.Errorf("cannot serve DNS (%w): free that port, or disable dns", err)
	}
	defer func() { _ = file.Close() }()
	return adopt(file)
}

// Component keeps the kube-dns Service, and has the server answer from its client once that
// knows every object. The client's reads must be safe from any goroutine.
func (s *Server) Component(env *loop.Env) {
	builtin.Component(builtin.Service{
		Key:       object.Key{Namespace: metav1.NamespaceSystem, Name: "kube-dns"},
		Labels:    map[string]string{"k8s-app": "kube-dns", "kubernetes.io/cluster-service": "true"},
		ClusterIP: s.config.ClusterIP, Endpoint: s.config.Listen,
		Ports: []builtin.Port{
			{Name: "dns", Protocol: corev1.ProtocolUDP, Number: 53},
			{Name: "dns-tcp", Protocol: corev1.ProtocolTCP, Number: 53},
		},
	})(env)
	loop.Watch(env, client.Scope{}, func(_, _ *corev1.Namespace) {})
	loop.Watch(env, client.Scope{}, func(_, _ *corev1.Service) {})
	loop.Watch(env, client.Scope{}, func(_, _ *discoveryv1.EndpointSlice) {})
	z := zone{reader: env.Reader, origin: dns.CanonicalName(s.config.Domain)}
	loop.NewQueue(env, func(string) loop.Plan {
		return loop.Do(loop.Effect(func(context.Context) error {
			s.serve(z)
			return nil
		}))
	}).Add("serve")
}

// serve starts to answer, unless the server has started or closed already.
func (s *Server) serve(z zone) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil || s.ctx.Err() != nil {
		return
	}
	s.running = []*dns.Server{{PacketConn: s.udp, UDPSize: maxDatagram}, {Listener: netutil.LimitListener(s.tcp, maxConnections)}}
	for _, server := range s.running {
		started := make(chan struct{})
		server.NotifyStartedFunc = sync.OnceFunc(func() { close(started) })
		server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, request *dns.Msg) {
			_ = w.WriteMsg(s.reply(z, w.LocalAddr().Network(), request)) // The client will ask again.
		})
		go func() {
			defer server.NotifyStartedFunc()
			if err := server.ActivateAndServe(); err != nil {
				s.config.Log.Error("DNS has stopped", "error", err)
			}
		}()
		<-started
	}
}

func (s *Server) reply(z zone, transport string, request *dns.Msg) *dns.Msg {
	if len(request.Question) != 1 {
		return new(dns.Msg).SetRcodeFormatError(request)
	}
	reply, outside := answer(z, s.config.Private, request)
	if outside != "" {
		s.forwarder.complete(s.ctx, transport, request, reply, outside)
	}
	size := dns.MinMsgSize
	if options := request.IsEdns0(); options != nil {
		size = min(int(options.UDPSize()), maxDatagram)
		reply.SetEdns0(maxDatagram, options.Do())
	}
	if transport == "tcp" {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	return reply
}

// Close stops answering. The sockets stay usable for whoever else holds them.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cancel()
	running := s.running
	s.running = nil
	var err error
	for _, server := range running {
		err = errors.Join(err, server.Shutdown())
	}
	_, _ = s.udp.Close(), s.tcp.Close() // Shutdown has closed them, if they were served.
	return err
}
