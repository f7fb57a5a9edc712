// Package dns is the cluster's DNS. It answers for Services straight from the API's
// objects, and passes other questions to the host's resolvers. Each machine has a server, which
// leaves a journal for a stand-in to answer from while Proa is away.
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
	"time"

	"github.com/miekg/dns"
	"golang.org/x/net/netutil"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/loop"
)

// Port is where to listen on a node's gateway address. It is not 53, which a resolver of
// the host's may hold on every address, and it is below the kernel's ephemeral ports.
const Port = 10553

const (
	// maxDatagram is the largest answer over UDP, chosen never to be fragmented.
	maxDatagram    = 1232
	maxConnections = 1024
	// lastAnswers is how long a server that closes waits for upstream to answer what it has asked.
	lastAnswers = time.Second
	// never stands in for the library's timeout on reading a datagram, which would wake an idle server.
	never = 365 * 24 * time.Hour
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
	// Journal, if set, is the file in which to keep what a stand-in needs.
	Journal string
	// Keep returns the socket held under a name, which it gets from open the first time.
	// Questions wait in such a socket while nobody reads it.
	Keep func(name string, open func() (*os.File, error)) (*os.File, error) `json:"-"`
	// Serving, if set, is called once the server answers, so that a stand-in can stop.
	Serving func() error `json:"-"`
	Log     *slog.Logger `json:"-"`
}

func (c Config) socketName(transport string) string {
	return "dns-" + transport + "-" + c.Listen.String()
}

// Server answers questions once its Component runs.
type Server struct {
	config    Config
	forwarder *forwarder
	journal   *journal // nil without one
	udp       net.PacketConn
	tcp       net.Listener
	ctx       context.Context
	cancel    context.CancelFunc

	mu      sync.Mutex
	running []*dns.Server
	reader  client.Reader
}

// Listen takes the server's sockets.
func Listen(config Config) (*Server, error) {
	s := &Server{config: config, forwarder: newForwarder(func() []netip.AddrPort { return resolversIn(config.ResolvConf, config.ClusterIP) })}
	if config.Journal != "" {
		s.journal = &journal{path: config.Journal}
	}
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
	file, err := config.Keep(config.socketName(transport), func() (*os.File, error) {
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

// Component has the server answer from its client once that knows every object. It writes nothing
// to the API. The client's reads must be safe from any goroutine. If the client forgets objects
// when the component stops, the server must be closed before that.
func (s *Server) Component(env *loop.Env) {
	loop.NewQueue(env, func(string) loop.Plan {
		return loop.Do(loop.Effect(func(context.Context) error {
			if s.serve(env.Reader); s.config.Serving == nil {
				return nil
			}
			return s.config.Serving()
		}))
	}).Add("serve")
	changed := func(subject) {}
	if s.journal != nil {
		changed = s.journal.follow(env)
	}
	watchSources(env, changed)
}

// serve starts to answer, unless the server has started or closed already.
func (s *Server) serve(reader client.Reader) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running != nil || s.ctx.Err() != nil {
		return
	}
	z := zone{reader: reader, origin: dns.CanonicalName(s.config.Domain)}
	s.reader, s.running = reader, []*dns.Server{{PacketConn: s.udp, UDPSize: maxDatagram, ReadTimeout: never}, {Listener: netutil.LimitListener(s.tcp, maxConnections)}}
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

// Close answers the questions that it has read, and leaves the rest to whoever else holds the sockets.
func (s *Server) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.cancel()
	defer time.AfterFunc(lastAnswers, s.cancel).Stop()
	var err error
	for _, server := range s.running {
		err = errors.Join(err, server.Shutdown())
	}
	_, _ = s.udp.Close(), s.tcp.Close() // Shutdown has closed them, if they were served.
	if s.journal != nil {
		if err := s.journal.close(s.reader); err != nil {
			s.config.Log.Warn("DNS may answer from an earlier state until Proa is back", "error", err)
		}
	}
	s.running, s.reader = nil, nil
	return err
}
