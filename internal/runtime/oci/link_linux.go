package oci

import (
	"errors"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// respawnPause keeps a supervisor that cannot start from being started without rest.
const respawnPause = 200 * time.Millisecond

// link keeps the node supplied with a supervisor, from when it first needs one.
type link struct {
	dir   string
	log   *slog.Logger
	place func(pid int) error

	mu      sync.Mutex
	client  *supervisor.Client
	sockets map[string]*os.File
	standIn *supervisor.StandIn
	closed  bool
}

// connect joins the supervisor that is running, and returns its containers.
func (l *link) connect() (map[string]<-chan *supervisor.Exit, error) {
	client, held, err := supervisor.Connect(l.dir)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.client, l.sockets = client, held.Sockets
	go l.replaceWhenLost(client)
	return held.Running, nil
}

// get returns a connection, to a new supervisor if need be.
func (l *link) get() (*supervisor.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.getLocked()
}

func (l *link) getLocked() (*supervisor.Client, error) {
	if l.closed {
		return nil, errClosed
	}
	if l.client != nil {
		select {
		case <-l.client.Done():
		default:
			return l.client, nil
		}
	}
	client, err := supervisor.Spawn(l.dir)
	if err != nil {
		return nil, err
	}
	l.client = client
	go l.replaceWhenLost(client)
	err = l.place(client.PID())
	for name, socket := range l.sockets {
		err = errors.Join(err, client.Keep(name, socket))
	}
	if l.standIn != nil {
		err = errors.Join(err, client.Appoint(l.standIn))
	}
	return client, err
}

// current returns the latest connection, if there has been one, and starts nothing.
func (l *link) current() *supervisor.Client {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.client
}

func (l *link) replaceWhenLost(client *supervisor.Client) {
	rested := time.After(respawnPause)
	<-client.Done()
	<-rested
	if _, err := l.get(); err == nil {
		l.log.Warn("The container supervisor ended, and its containers with it; started another", "pid", client.PID())
	} else if !errors.Is(err, errClosed) {
		l.log.Error("The container supervisor ended and could not be replaced", "err", err)
	}
}

func (l *link) keep(name string, open func() (*os.File, error)) (*os.File, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.sockets[name] == nil {
		client, err := l.getLocked()
		if err != nil {
			return nil, err
		}
		socket, err := open()
		if err != nil {
			return nil, err
		}
		if err := client.Keep(name, socket); err != nil {
			return nil, errors.Join(err, socket.Close())
		}
		l.sockets[name] = socket
	}
	return supervisor.Duplicate(l.sockets[name])
}

// appoint starts no supervisor. One that is started later is told then.
func (l *link) appoint(next *supervisor.StandIn) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.standIn = next; l.client == nil {
		return nil
	}
	if err := l.client.Appoint(next); !errors.Is(err, supervisor.ErrLost) {
		return err
	}
	return nil
}

func (l *link) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	if l.client != nil {
		l.client.Close()
	}
	for _, socket := range l.sockets {
		_ = socket.Close() // The supervisor has its own.
	}
	clear(l.sockets)
}
