package supervisor

import (
	"fmt"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// programName, as argv[0], makes this executable the supervisor.
const programName = "proa-supervisor"

// listenerFD is where the supervisor inherits its socket, already listening, so that no
// one has to wait for it to start.
const listenerFD = 3

// Go initializes packages in the order of their names, as far as imports allow. One more import from
// late in the alphabet, such as runtime/debug, puts a megabyte of other packages' work before this.
func init() {
	if len(os.Args) == 0 || os.Args[0] != programName {
		return
	}
	if err := serve(); err != nil {
		complain(err)
		os.Exit(1)
	}
	// Not os.Exit, which under the race detector first sleeps for a second.
	unix.Exit(0)
}

// complain writes to the supervisor's own log.
func complain(err error) { fmt.Fprintln(os.Stderr, programName+":", err) }

type server struct {
	children *reaper

	mu          sync.Mutex
	client      *outbox // nil between clients.
	processes   map[string]*process
	attachments map[string]*attachment
	sockets     map[string]*os.File
	// standIns are those that run: the appointed one, and any that are finishing their work.
	appointed  *appointment
	standIns   map[*appointment]*child
	standingIn sync.WaitGroup
}

// serve takes one client at a time, so that each sees all that the last one asked for.
func serve() error {
	_ = os.Unsetenv("GOGC")                                     // It was for this process alone.
	_ = os.WriteFile("/proc/self/comm", []byte(programName), 0) // Only for ps to show.
	// Caught rather than ignored, because containers would inherit that.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGPIPE)
	unix.CloseOnExec(listenerFD)
	if err := unix.SetNonblock(listenerFD, true); err != nil {
		return err
	}
	listener := &socket{File: os.NewFile(listenerFD, "listener")}
	children, err := newReaper()
	if err != nil {
		return err
	}
	s := &server{
		children: children, processes: map[string]*process{},
		attachments: map[string]*attachment{}, sockets: map[string]*os.File{}, standIns: map[*appointment]*child{},
	}
	defer s.endStandIns()
	for {
		conn, err := listener.accept()
		if err != nil {
			return err
		}
		if quit := s.converse(conn); quit {
			return nil
		}
	}
}

func (s *server) converse(conn *socket) (quit bool) {
	s.greet(conn)
	for {
		m, files, err := conn.receive()
		// A reset only says that the client left something unread. What it sent follows.
		if err == unix.ECONNRESET { //nolint:errorlint // It comes straight from the system call.
			continue
		}
		if err != nil {
			s.part()
			return false
		}
		if m.Op == opQuit {
			return true
		}
		s.handle(m, files)
	}
}

func (s *server) greet(conn *socket) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.client = &outbox{conn: conn}
	s.client.post(message{Op: opHello, Version: version, PID: os.Getpid()})
	for name, file := range s.sockets {
		if duplicate, err := Duplicate(file); err == nil {
			s.client.post(message{Op: opKeep, ID: name}, duplicate)
		}
	}
	for id, p := range s.processes {
		if !p.Attached {
			s.client.post(message{Op: opRunning, ID: id})
		}
	}
	s.client.post(message{Op: opReady})
}

func (s *server) part() {
	s.mu.Lock()
	defer s.mu.Unlock()
	closeAll(s.client.conn.File)
	s.client = nil
	for _, a := range s.attachments {
		a.cut()
	}
	for _, p := range s.processes {
		if p.Attached {
			s.signal(p, unix.SIGKILL)
		}
	}
	s.callStandIn()
}

func (s *server) handle(m message, files []*os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case m.Op == opStart && m.Process != nil:
		p := &process{Process: *m.Process}
		s.processes[p.ID] = p
		go s.run(p, files)
	case m.Op == opSignal && s.processes[m.ID] != nil:
		s.signal(s.processes[m.ID], m.Signal)
	case m.Op == opAttach && m.Attachment != nil:
		s.attach(*m.Attachment, files)
	case m.Op == opSignal && s.attachments[m.ID] != nil:
		s.attachments[m.ID].cut()
	case m.Op == opKeep && len(files) == 1:
		closeAll(s.sockets[m.ID])
		s.sockets[m.ID] = files[0]
	case m.Op == opAppoint:
		s.appoint(m.StandIn, files)
	default:
		closeAll(files...)
	}
}

// outbox sends messages in order without making their sender wait, so that a client that
// is stopped holds up no container.
type outbox struct {
	conn *socket
	last chan struct{} // Closed once the latest message has gone.
}

// post sends a message and then closes files. The caller holds the server's lock.
func (o *outbox) post(m message, files ...*os.File) {
	if o == nil {
		closeAll(files...)
		return
	}
	previous, sent := o.last, make(chan struct{})
	o.last = sent
	go func() {
		if previous != nil {
			<-previous
		}
		_ = o.conn.send(m, files...) // If the client has gone, the next one's greeting tells all.
		closeAll(files...)
		close(sent)
	}()
}
