package logind

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	service = "org.freedesktop.login1"
	object  = "/org/freedesktop/login1"
	manager = service + ".Manager"

	callTimeout = 25 * time.Second
)

// Lock delays a shutdown that logind is asked for.
type Lock struct {
	// Delay is how long a shutdown waits for Release: what was asked for, or less if logind
	// allows no more.
	Delay time.Duration

	wanted  time.Duration
	bus     *dbus.Conn
	stopped chan struct{}

	mu   sync.Mutex
	held *os.File
}

// Inhibit takes a Lock. It calls changed when a shutdown begins, and when one is called off.
// The calls come one at a time, and may use Release but not Close.
func Inhibit(delay time.Duration, changed func(shuttingDown bool)) (*Lock, error) {
	bus, err := dbus.ConnectSystemBus()
	if err != nil {
		return nil, fmt.Errorf("reach systemd-logind over D-Bus: %w", err)
	}
	l := &Lock{wanted: delay, bus: bus, stopped: make(chan struct{})}
	signals := make(chan *dbus.Signal, 1)
	bus.Signal(signals)
	var allowed uint64
	err = bus.AddMatchSignal(dbus.WithMatchSender(service), dbus.WithMatchInterface(manager), dbus.WithMatchMember("PrepareForShutdown"))
	if err == nil {
		err = l.property("InhibitDelayMaxUSec", &allowed)
	}
	if err == nil {
		err = l.take()
	}
	if err != nil {
		_ = bus.Close() // The first error is the one to tell.
		return nil, fmt.Errorf("ask systemd-logind to delay shutdown: %w", err)
	}
	l.Delay = time.Duration(min(allowed, uint64(delay.Microseconds()))) * time.Microsecond
	go l.watch(signals, changed)
	return l, nil
}

// Shortfall says how to get the whole delay, if Delay is less than was asked for.
func (l *Lock) Shortfall() error {
	if l.Delay >= l.wanted.Truncate(time.Microsecond) {
		return nil
	}
	return fmt.Errorf("systemd-logind delays a shutdown by only %v, not %v: set InhibitDelayMaxSec=%d under [Login] in a file in /etc/systemd/logind.conf.d, and restart systemd-logind",
		l.Delay, l.wanted, int64((l.wanted+time.Second-1)/time.Second))
}

func (l *Lock) call(result any, method string, args ...any) error {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	return l.bus.Object(service, object).CallWithContext(ctx, method, 0, args...).Store(result)
}

func (l *Lock) property(name string, value any) error {
	return l.call(value, "org.freedesktop.DBus.Properties.Get", manager, name)
}

func (l *Lock) take() error {
	var fd dbus.UnixFD
	if err := l.call(&fd, manager+".Inhibit", "shutdown", "proa", "Pods need time to stop", "delay"); err != nil {
		return err
	}
	l.hold(os.NewFile(uintptr(fd), "inhibitor"))
	return nil
}

func (l *Lock) hold(file *os.File) {
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.held.Close() // It may be nil, and holds no data.
	l.held = file
}

func (l *Lock) watch(signals <-chan *dbus.Signal, changed func(bool)) {
	defer close(l.stopped)
	known := false
	for range signals {
		// Any user can send us a signal, so logind is asked what is true.
		var shuttingDown bool
		if l.property("PreparingForShutdown", &shuttingDown) != nil || shuttingDown == known {
			continue
		}
		if known = shuttingDown; !shuttingDown {
			_ = l.take() // Without it the next shutdown is still announced, but does not wait.
		}
		changed(shuttingDown)
	}
}

// Release lets a shutdown go on. If that is called off, the lock is taken again.
func (l *Lock) Release() { l.hold(nil) }

// Close releases the lock for good, once any call of changed has returned.
func (l *Lock) Close() error {
	err := l.bus.Close()
	<-l.stopped
	l.Release()
	return err
}
