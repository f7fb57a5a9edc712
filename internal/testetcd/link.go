package testetcd

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

// Link is a way to a member that a test can cut.
type Link struct {
	URL string

	mu   sync.Mutex
	cut  bool
	open []net.Conn
}

// NewLink returns one that ends with the test.
func (l *Lone) NewLink(t testing.TB) *Link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	link := &Link{URL: "https://" + listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", strings.TrimPrefix(l.URL, "https://"))
			if err != nil {
				_ = near.Close()
				continue
			}
			link.add(near, far)
			for from, to := range map[net.Conn]net.Conn{near: far, far: near} {
				running.Go(func() {
					_, _ = io.Copy(to, from)
					_ = to.Close()
				})
			}
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		link.SetCut(true)
		running.Wait()
	})
	return link
}

func (l *Link) add(connections ...net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open = append(l.open, connections...)
	l.enforce()
}

// SetCut breaks every connection, and any that is made, or lets them be made again.
func (l *Link) SetCut(cut bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = cut
	l.enforce()
}

func (l *Link) enforce() {
	if l.cut {
		for _, connection := range l.open {
			_ = connection.Close()
		}
		l.open = nil
	}
}
