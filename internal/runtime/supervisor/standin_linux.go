package supervisor

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// FirstSocketFD is where a stand-in finds its sockets, in order.
	FirstSocketFD = programFD + 1
	programFD     = 3

	// standInPause keeps a stand-in that crashes from being started without rest.
	standInPause = time.Second
)

// StandIn is a command of the client's own executable that serves kept sockets in its absence.
// It starts when the client has gone, and gets SIGTERM only when a later client appoints another
// or none. It is started again if it dies, unless it exits with 0 or 1.
type StandIn struct {
	Args []string `json:"args"`
	// Sockets are named as they were kept.
	Sockets []string `json:"sockets"`
}

// Appoint relieves the stand-in that runs, and names the next, which may be nil. The supervisor
// holds this very executable for it, so an upgrade does not change what reads the client's files.
// A supervisor that is older than stand-ins ignores the call.
func (c *Client) Appoint(next *StandIn) error {
	if next == nil {
		return c.send(message{Op: opAppoint})
	}
	program, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer closeAll(program)
	return c.send(message{Op: opAppoint, StandIn: next}, program)
}

type appointment struct {
	StandIn
	program *os.File
}

// appoint is called with the server's lock held, as is callStandIn.
func (s *server) appoint(next *StandIn, files []*os.File) {
	for _, c := range s.standIns {
		s.children.signal(c, unix.SIGTERM, false)
	}
	if s.appointed != nil {
		closeAll(s.appointed.program)
	}
	if s.appointed = nil; next != nil && len(files) == 1 {
		s.appointed = &appointment{*next, files[0]}
	} else {
		closeAll(files...)
	}
}

// callStandIn starts the appointed one, unless it runs.
func (s *server) callStandIn() {
	a := s.appointed
	if a == nil || s.standIns[a] != nil {
		return
	}
	c, err := s.forkStandIn(a)
	if err != nil {
		complain(fmt.Errorf("start the stand-in: %w", err))
		return
	}
	s.standIns[a] = c
	s.standingIn.Go(func() {
		code := <-c.code
		s.mu.Lock()
		defer s.mu.Unlock()
		if delete(s.standIns, a); code > 1 && s.appointed == a {
			complain(fmt.Errorf("the stand-in ended with code %d", code))
			time.AfterFunc(standInPause, func() { s.recall(a) })
		}
	})
}

func (s *server) recall(a *appointment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.appointed == a {
		s.callStandIn()
	}
}

func (s *server) forkStandIn(a *appointment) (*child, error) {
	files := []*os.File{os.Stdin, os.Stdout, os.Stderr, programFD: a.program}
	for _, name := range a.Sockets {
		files = append(files, s.sockets[name])
	}
	if slices.Contains(files, nil) {
		return nil, fmt.Errorf("not all of the sockets %q are kept", a.Sockets)
	}
	defer runtime.KeepAlive(files)
	// Were it to outlive the supervisor, it would keep the ports from the next.
	attributes := &syscall.ProcAttr{Env: os.Environ(), Sys: &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}}
	for _, file := range files {
		// Fd might make a socket blocking for everyone who shares it.
		if err := control(file, func(fd int) error { attributes.Files = append(attributes.Files, uintptr(fd)); return nil }); err != nil {
			return nil, err
		}
	}
	s.children.countLaunch(1)
	defer s.children.countLaunch(-1)
	pid, err := syscall.ForkExec(fmt.Sprint("/proc/self/fd/", programFD), a.Args, attributes)
	if err != nil {
		return nil, err
	}
	return s.children.claim(pid), nil
}

// endStandIns returns once none is left.
func (s *server) endStandIns() {
	s.mu.Lock()
	s.appointed = nil
	for _, c := range s.standIns {
		s.children.signal(c, unix.SIGKILL, false)
	}
	s.mu.Unlock()
	s.standingIn.Wait()
}
