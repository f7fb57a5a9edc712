package oci

import (
	"bufio"
	"fmt"
	"log/slog"
	"net"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime/supervisor"
	"github.com/proa-project/proa/internal/testhost"
)

const standInName = "test-stand-in"

// beStandIn answers each datagram with its argument and its process ID.
func beStandIn() {
	conn, err := net.FilePacketConn(os.NewFile(supervisor.FirstSocketFD, "socket"))
	for err == nil {
		var from net.Addr
		if _, from, err = conn.ReadFrom(make([]byte, 1)); err == nil {
			_, err = conn.WriteTo(fmt.Appendln(nil, os.Args[1], os.Getpid()), from)
		}
	}
	panic(err)
}

func awaitEnd(t *testing.T, pid int) {
	t.Helper()
	for began := time.Now(); unix.Kill(pid, 0) == nil; <-time.After(time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatalf("the process %d goes on", pid)
		}
	}
}

func TestAStandInServesUntilItIsRelieved(t *testing.T) {
	testhost.Require(t)
	dir := t.TempDir()
	var address string
	open := func() *Keeper {
		k, err := OpenKeeper(dir, slog.New(slog.DiscardHandler))
		check(t, err)
		address = (&node{t: t, Runtime: &Runtime{Keeper: *k}}).keepUDP()
		return k
	}
	appoint := func(k *Keeper, name string) {
		check(t, k.Appoint(&supervisor.StandIn{Args: []string{standInName, name}, Sockets: []string{"dns"}}))
	}
	ask := func(want string) (pid int) {
		t.Helper()
		conn, err := net.Dial("udp", address)
		check(t, err)
		defer func() { _ = conn.Close() }()
		check(t, conn.SetDeadline(time.Now().Add(patience)))
		_, err = conn.Write([]byte{0})
		check(t, err)
		_, err = fmt.Fscanf(bufio.NewReader(conn), want+" %d\n", &pid)
		check(t, err)
		return pid
	}

	k := open()
	appoint(k, "first")
	lost := k.link.current()
	killAndWait(t, lost.PID())
	<-lost.Done()
	_, err := k.link.get()
	check(t, err)
	check(t, k.Close())
	killAndWait(t, ask("first"))
	first := ask("first")

	check(t, open().Close())
	k = open()
	if ask("first") != first {
		t.Error("a client that appointed none disturbed the stand-in")
	}
	appoint(k, "second")
	awaitEnd(t, first)
	check(t, k.Close())
	ask("second")

	check(t, supervisor.Quit(dir))
	if left := processes(); len(left) > 0 {
		t.Errorf("processes are left: %q", left)
	}
}
