package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	socketFile = "supervisor.sock"
	ownLogFile = "supervisor.log"
	// answerTimeout bounds the waits for a supervisor to greet us and to quit.
	answerTimeout = 10 * time.Second
)

var (
	// ErrAbsent means that no supervisor is running.
	ErrAbsent = errors.New("no supervisor is running")
	// ErrLost means that the connection ended: the supervisor died, or the client was closed.
	ErrLost = errors.New("lost the connection to the supervisor")
)

// Client is a connection to a supervisor, which takes one at a time. Its methods may be
// called from any goroutine.
type Client struct {
	conn *socket
	pid  int
	done chan struct{}

	mu      sync.Mutex
	watches map[string]*watch // nil once the connection has ended.
}

// watch is someone's interest in a process.
type watch struct {
	started chan *os.File // Yields the terminal or nil, or is closed if the start failed.
	exited  chan *Exit
}

func newWatch() *watch {
	return &watch{started: make(chan *os.File, 1), exited: make(chan *Exit, 1)}
}

// Held is what a supervisor had when a client connected.
type Held struct {
	// Running has the IDs of the containers. Each yields its exit once, or nil if the
	// connection ends first.
	Running map[string]<-chan *Exit
	Sockets map[string]*os.File
}

// Connect joins the supervisor of dir, or returns ErrAbsent.
func Connect(dir string) (*Client, Held, error) {
	c, err := dial(dir)
	if err != nil {
		return nil, Held{}, err
	}
	held, err := c.readGreeting()
	if err != nil {
		closeAll(c.conn.File)
		return nil, Held{}, err
	}
	go c.listen()
	return c, held, nil
}

// Spawn starts a supervisor for dir, which must have none, and does not wait for it.
func Spawn(dir string) (*Client, error) {
	listener, err := listen(filepath.Join(dir, socketFile), unix.SOCK_SEQPACKET)
	if err != nil {
		return nil, err
	}
	defer closeAll(listener.File)
	log, err := os.OpenFile(filepath.Join(dir, ownLogFile), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer closeAll(log)
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	defer closeAll(null)
	c, err := dial(dir)
	if err != nil {
		return nil, err
	}
	process, err := os.StartProcess("/proc/self/exe", []string{programName, dir}, &os.ProcAttr{
		Dir:   "/",
		Env:   []string{"PATH=" + os.Getenv("PATH"), "GOGC=25"},
		Files: []*os.File{null, log, log, listenerFD: listener.File},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		closeAll(c.conn.File)
		return nil, fmt.Errorf("start the supervisor: %w", err)
	}
	c.pid = process.Pid
	go func() { _, _ = process.Wait() }() // Its end is noticed on the connection.
	go c.listen()
	return c, nil
}

// Quit ends the supervisor of dir, whatever its version, and waits for that. No client may
// be connected. Containers that still run lose their parent.
func Quit(dir string) error {
	c, err := dial(dir)
	if err == nil {
		err = c.quit()
	}
	if err != nil && !errors.Is(err, ErrAbsent) {
		return fmt.Errorf("stop the supervisor: %w", err)
	}
	return os.RemoveAll(filepath.Join(dir, socketFile))
}

func (c *Client) quit() error {
	defer closeAll(c.conn.File)
	if _, err := c.readHello(); err != nil {
		return err
	}
	pidfd, err := unix.PidfdOpen(c.pid, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(pidfd) }()
	if err := c.conn.send(message{Op: opQuit}); err != nil {
		return err
	}
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, int(answerTimeout.Milliseconds()))
		if err == nil && n == 0 {
			return os.ErrDeadlineExceeded
		}
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func dial(dir string) (*Client, error) {
	conn, err := openSocket(filepath.Join(dir, socketFile), unix.SOCK_SEQPACKET, unix.Connect)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ECONNREFUSED) {
		return nil, ErrAbsent
	}
	if err != nil {
		return nil, err
	}
	return &Client{conn: conn, done: make(chan struct{}), watches: map[string]*watch{}}, nil
}

// VersionError means that the supervisor was started by a Proa too different from this one.
type VersionError struct{ Theirs int }

func (e VersionError) Error() string {
	return fmt.Sprintf("the running Pods' supervisor speaks protocol %d, and this Proa %d: run `proa down`, then start again", e.Theirs, version)
}

func (c *Client) readHello() (message, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(answerTimeout)); err != nil {
		return message{}, err
	}
	hello, _, err := c.conn.receive()
	if errors.Is(err, unix.ECONNRESET) { // It was dying as we connected.
		err = ErrAbsent
	}
	c.pid = hello.PID
	return hello, err
}

func (c *Client) readGreeting() (Held, error) {
	hello, err := c.readHello()
	if err != nil {
		return Held{}, fmt.Errorf("greet the supervisor: %w", err)
	}
	if hello.Version != version {
		return Held{}, VersionError{Theirs: hello.Version}
	}
	held := Held{Running: map[string]<-chan *Exit{}, Sockets: map[string]*os.File{}}
	for {
		m, files, err := c.conn.receive()
		switch {
		case err != nil:
			return Held{}, fmt.Errorf("greet the supervisor: %w", err)
		case m.Op == opKeep && len(files) == 1:
			held.Sockets[m.ID] = files[0]
		case m.Op == opRunning:
			c.watches[m.ID] = newWatch()
			held.Running[m.ID] = c.watches[m.ID].exited
		case m.Op == opReady:
			return held, c.conn.SetReadDeadline(time.Time{})
		}
	}
}
