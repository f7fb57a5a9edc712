package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"strconv"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/utils/ptr"
)

// report is what a health-check port tells a load balancer, in upstream's form.
type report struct {
	Service struct {
		Namespace string `json:"namespace"`
		Name      string `json:"name"`
	} `json:"service"`
	LocalEndpoints      int  `json:"localEndpoints"`
	ServiceProxyHealthy bool `json:"serviceProxyHealthy"`

	port uint16
}

func (p Place) report(service *corev1.Service, endpointSlices []*discoveryv1.EndpointSlice) report {
	r := report{ServiceProxyHealthy: true, port: uint16(service.Spec.HealthCheckNodePort)}
	r.Service.Namespace, r.Service.Name = service.Namespace, service.Name
	ready := map[string]bool{}
	for _, slice := range endpointSlices {
		for _, e := range slice.Endpoints {
			if string(slice.AddressType) == string(service.Spec.IPFamilies[0]) && p.holds(e) && ptr.Deref(e.Conditions.Ready, true) {
				ready[e.Addresses[0]] = true
			}
		}
	}
	r.LocalEndpoints = len(ready)
	return r
}

// Health answers at the health-check ports of Services. The zero value has none.
type Health struct {
	mu      sync.Mutex
	reports map[netip.AddrPort]report
	servers map[netip.AddrPort]*http.Server
}

// set makes these the only ports. One that cannot be opened holds up no other.
func (h *Health) set(reports map[netip.AddrPort]report) (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before := h.servers
	h.reports, h.servers = reports, map[netip.AddrPort]*http.Server{}
	for at, r := range reports {
		if before[at] != nil {
			h.servers[at] = before[at]
			continue
		}
		listener, failed := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(at))
		if failed != nil {
			err = errors.Join(err, fmt.Errorf("open the health-check port of the Service %s/%s: %w", r.Service.Namespace, r.Service.Name, failed))
			continue
		}
		const patience = 10 * time.Second
		server := &http.Server{ReadTimeout: patience, WriteTimeout: patience, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { h.answer(w, at) })}
		h.servers[at] = server
		go func() { _ = server.Serve(listener) }() // It ends only when it is closed.
	}
	maps.DeleteFunc(before, func(at netip.AddrPort, _ *http.Server) bool { return h.servers[at] != nil })
	for _, server := range before {
		err = errors.Join(err, server.Close())
	}
	return err
}

func (h *Health) answer(w http.ResponseWriter, at netip.AddrPort) {
	h.mu.Lock()
	r := h.reports[at]
	h.mu.Unlock()
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Load-Balancing-Endpoint-Weight", strconv.Itoa(r.LocalEndpoints))
	if r.LocalEndpoints == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(r) // The asker may have gone.
}

// Close closes all the ports.
func (h *Health) Close() error { return h.set(nil) }
