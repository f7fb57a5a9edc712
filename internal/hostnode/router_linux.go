package hostnode

import (
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/network/router"
	"github.com/proa-project/proa/internal/network/router/engine"
)

// startRouter serves Ingresses and Gateways at the gateway address.
func (h *Host) startRouter() {
	if c := h.cluster; c.Enabled(cluster.Router) {
		serving := engine.New(engine.Config{Sockets: routerSockets{h}, Log: c.Log})
		h.opened = append(h.opened, serving)
		c.Lead("router", auth.Controller("router"), router.Name, router.Component(serving, h.gateway))
	}
}

// routerSockets are kept for good once they are made. One that is shut down refuses
// connections until it listens again.
type routerSockets struct{ *Host }

func (s routerSockets) at(port int32) netip.AddrPort {
	return netip.AddrPortFrom(s.gateway, uint16(port))
}

func (s routerSockets) Listen(port int32) (net.Listener, error) {
	file, err := s.keepSocket("router-"+s.at(port).String(), func() (*os.File, error) {
		listener, err := net.ListenTCP("tcp4", net.TCPAddrFromAddrPort(s.at(port)))
		if err != nil {
			return nil, err
		}
		defer func() { _ = listener.Close() }()
		return listener.File()
	})
	if err == nil {
		defer func() { _ = file.Close() }()
		err = unix.Listen(int(file.Fd()), unix.SOMAXCONN)
	}
	if errors.Is(err, unix.EADDRINUSE) {
		return nil, engine.ErrTaken
	} else if err != nil {
		return nil, err
	}
	return net.FileListener(file)
}

func (s routerSockets) Release(port int32) error {
	file, err := s.keepSocket("router-"+s.at(port).String(), func() (*os.File, error) { return nil, net.ErrClosed })
	if errors.Is(err, net.ErrClosed) {
		return nil // nobody kept it
	} else if err != nil {
		return err
	}
	return errors.Join(unix.Shutdown(int(file.Fd()), unix.SHUT_RDWR), file.Close())
}
