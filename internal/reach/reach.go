// Package reach is how the API server calls out: to webhooks, aggregated servers, and the
// Pods, Services and nodes that it proxies to. It finds a Service's endpoints itself, so it
// needs no Service proxy on its own host.
package reach

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"github.com/proa-project/proa/internal/object"
)

const (
	rememberedClients = 256
	idleConnections   = 64
	idleTime          = 90 * time.Second
	handshakeTime     = 10 * time.Second
)

// Dialer is safe for concurrent use.
type Dialer struct {
	Cluster object.Reader
	// Simulated holds the addresses of simulated Pods and nodes, where nothing listens.
	Simulated []netip.Prefix

	turn    atomic.Uint32
	mu      sync.Mutex
	clients *lru.Cache
	// standIns maps a Service's key to its StandIn.
	standIns sync.Map
}

// StandIn answers for a Service, on all its ports.
type StandIn struct {
	Address string
	// Trusted skips the check of its certificate.
	Trusted bool
}

// Replace sends the calls for a Service, which need not exist, to a stand-in.
func (d *Dialer) Replace(service object.Key, with StandIn) {
	d.standIns.Store(service, with)
	d.Close()
}

func (d *Dialer) standIn(service object.Key) StandIn {
	found, _ := d.standIns.Load(service)
	standIn, _ := found.(StandIn)
	return standIn
}

// Service is one port of a Service.
type Service struct {
	Key  object.Key
	Port int32
}

// Host is the name that the Service's certificate must bear, with the port.
func (s Service) Host() string {
	return net.JoinHostPort(s.Key.Name+"."+s.Key.Namespace+".svc", strconv.Itoa(int(s.Port)))
}

// Resolve returns the host and port of one of a Service's ready endpoints, taking turns.
func (d *Dialer) Resolve(target Service) (string, error) {
	if address := d.standIn(target.Key).Address; address != "" {
		return address, nil
	}
	service, _ := d.Cluster.Get(corev1.Resource("services"), target.Key).(*corev1.Service)
	if service == nil {
		return "", fmt.Errorf("service %q not found", target.Key.Name)
	}
	if service.Spec.Type == corev1.ServiceTypeExternalName {
		return net.JoinHostPort(service.Spec.ExternalName, strconv.Itoa(int(target.Port))), nil
	}
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool { return p.Port == target.Port && p.Protocol == corev1.ProtocolTCP })
	if i < 0 {
		return "", fmt.Errorf("no service port %d found for service %q", target.Port, target.Key.Name)
	}
	ready := d.endpoints(target.Key, service.Spec.Ports[i].Name)
	if len(ready) == 0 {
		return "", fmt.Errorf("no endpoints available for service %q", target.Key.Name)
	}
	return ready[d.turn.Add(1)%uint32(len(ready))], nil
}

func (d *Dialer) endpoints(service object.Key, portName string) (ready []string) {
	q := object.Query{Namespace: service.Namespace, Index: object.ByLabel, Value: object.LabelValue(discoveryv1.LabelServiceName, service.Name)}
	for _, obj := range d.Cluster.List(discoveryv1.Resource("endpointslices"), q) {
		slice := obj.(*discoveryv1.EndpointSlice)
		for _, port := range slice.Ports {
			if ptr.Deref(port.Name, "") != portName || port.Port == nil {
				continue
			}
			for _, endpoint := range slice.Endpoints {
				if ptr.Deref(endpoint.Conditions.Ready, true) {
					ready = append(ready, net.JoinHostPort(endpoint.Addresses[0], strconv.Itoa(int(*port.Port))))
				}
			}
		}
	}
	return ready
}

// Dial connects to a host and port.
func (d *Dialer) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	if parsed, err := netip.ParseAddrPort(address); err == nil {
		if slices.ContainsFunc(d.Simulated, func(p netip.Prefix) bool { return p.Contains(parsed.Addr()) }) {
			return nil, fmt.Errorf("%s is on a simulated node, where no process runs", address)
		}
	}
	return new(net.Dialer).DialContext(ctx, network, address)
}

// Peer says whom to call, and how to know it.
type Peer struct {
	// Service, unless it is the zero value, is where connections go whatever the URL's host.
	Service Service
	// CABundle is in PEM. Without one, the host's own roots are trusted.
	CABundle   string
	SkipVerify bool
	// Certificate, if set, is presented to the peer.
	Certificate *tls.Certificate
}

// Client returns a client for a peer, which keeps its connections and follows no redirect.
func (d *Dialer) Client(peer Peer) (*http.Client, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.clients == nil {
		d.clients = lru.NewWithEvictionFunc(rememberedClients, func(_ lru.Key, evicted any) { evicted.(*http.Client).CloseIdleConnections() })
	}
	if known, found := d.clients.Get(peer); found {
		return known.(*http.Client), nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: peer.SkipVerify}
	if d.standIn(peer.Service.Key).Trusted {
		config.InsecureSkipVerify = true
	} else if peer.CABundle != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(peer.CABundle)) {
			return nil, errors.New("unable to load root certificates: unable to parse bytes as PEM block")
		}
	}
	if peer.Certificate != nil {
		config.Certificates = []tls.Certificate{*peer.Certificate}
	}
	client := &http.Client{
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			TLSClientConfig: config, TLSHandshakeTimeout: handshakeTime, MaxIdleConnsPerHost: idleConnections, IdleConnTimeout: idleTime,
			DisableCompression: true,
			DialContext: func(ctx context.Context, network, address string) (_ net.Conn, err error) {
				if peer.Service != (Service{}) {
					if address, err = d.Resolve(peer.Service); err != nil {
						return nil, err
					}
				}
				return d.Dial(ctx, network, address)
			},
		},
	}
	d.clients.Add(peer, client)
	return client, nil
}

// Close ends the connections that are kept.
func (d *Dialer) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.clients != nil {
		d.clients.Clear()
	}
}
