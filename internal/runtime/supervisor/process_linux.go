package supervisor

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// consoleTimeout bounds the wait for a terminal that a launcher should have sent already.
const consoleTimeout = 5 * time.Second

// process is a Process that has been asked for and has not ended.
type process struct {
	Process
	child   *child      // nil while it starts.
	pending unix.Signal // What it was sent meanwhile.
	// A running container has a log, and may have a terminal or an open input.
	log   *containerLog
	input *os.File
}

// signal is called with the server's lock held.
func (s *server) signal(p *process, sig unix.Signal) {
	if p.child != nil {
		s.children.signal(p.child, sig, p.Attached)
	} else if p.pending != unix.SIGKILL {
		p.pending = sig
	}
}

// run sees a process through from start to end.
func (s *server) run(p *process, streams []*os.File) {
	var exit Exit
	var err error
	if p.Attached {
		exit, err = s.runAttached(p, streams)
	} else {
		exit, err = s.runContainer(p)
	}
	if err != nil {
		exit = Exit{Code: 128, At: time.Now(), StartError: err.Error()}
	}
	if !p.Attached {
		if err := writeExit(p.Dir, exit); err != nil {
			complain(err)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.processes, p.ID)
	s.client.post(message{Op: opExited, ID: p.ID, Exit: &exit})
}

func (s *server) runAttached(p *process, streams []*os.File) (Exit, error) {
	c, terminal, err := s.start(p.Process, streams)
	if err != nil {
		return Exit{}, err
	}
	s.started(p, c, terminal...)
	return Exit{Code: <-c.code, At: time.Now()}, nil
}

func (s *server) runContainer(p *process) (Exit, error) {
	if err := os.WriteFile(filepath.Join(p.Dir, exitFile), nil, 0o600); err != nil { // See Began.
		return Exit{}, err
	}
	log, err := createLog(p.Log)
	if err != nil {
		return Exit{}, err
	}
	defer log.close()
	ours, theirs, err := containerStreams(p.OpenStdin)
	if err != nil {
		return Exit{}, err
	}
	defer closeAll(ours[:]...)
	c, terminal, err := s.start(p.Process, theirs[:])
	if err != nil {
		return Exit{}, err
	}
	defer closeAll(terminal...)
	input := ours[0]
	if p.Terminal {
		input = terminal[0]
		log.collect(stdout, input)
	} else {
		log.collect(stdout, ours[1])
		log.collect(stderr, ours[2])
	}
	s.mu.Lock()
	p.log, p.input = log, input
	s.mu.Unlock()
	s.started(p, c)
	exit := Exit{Code: <-c.code, At: time.Now()}
	log.drain()
	return exit, nil
}

// containerStreams returns both ends of a container's input, output and error.
func containerStreams(openStdin bool) (ours, theirs [3]*os.File, err error) {
	var errs [3]error
	if openStdin {
		theirs[0], ours[0], errs[0] = os.Pipe()
	} else {
		theirs[0], errs[0] = os.Open(os.DevNull)
	}
	ours[1], theirs[1], errs[1] = os.Pipe()
	ours[2], theirs[2], errs[2] = os.Pipe()
	if err = errors.Join(errs[:]...); err == nil {
		// A container that is not root must still be able to open /dev/stdout.
		err = errors.Join(theirs[1].Chmod(0o666), theirs[2].Chmod(0o666))
	}
	if err == nil && openStdin {
		err = theirs[0].Chmod(0o666)
	}
	if err != nil {
		closeAll(append(ours[:], theirs[:]...)...)
	}
	return ours, theirs, err
}

// start launches p and closes streams. It returns p's terminal too, if it has one.
func (s *server) start(p Process, streams []*os.File) (*child, []*os.File, error) {
	defer closeAll(streams...)
	if !p.Terminal {
		c, err := s.children.launch(p, streams)
		return c, nil, err
	}
	dir, err := os.Open(p.Dir)
	if err != nil {
		return nil, nil, err
	}
	defer closeAll(dir)
	// The whole path may be too long for a socket's address.
	short := fmt.Sprintf("/proc/%d/fd/%d/%s", os.Getpid(), dir.Fd(), consoleFile)
	p.Launcher = slices.Insert(p.Launcher, len(p.Launcher)-1, "--console-socket", short)
	console, err := listen(short, unix.SOCK_STREAM)
	if err != nil {
		return nil, nil, err
	}
	defer closeAll(console.File)
	c, err := s.children.launch(p, streams)
	if err != nil {
		return nil, nil, err
	}
	terminal, err := receiveTerminal(console)
	if err != nil {
		s.children.signal(c, unix.SIGKILL, true)
		return nil, nil, fmt.Errorf("receive the terminal: %w", err)
	}
	return c, []*os.File{terminal}, nil
}

func receiveTerminal(console *socket) (*os.File, error) {
	deadline := time.Now().Add(consoleTimeout)
	if err := console.SetDeadline(deadline); err != nil {
		return nil, err
	}
	conn, err := console.accept()
	if err != nil {
		return nil, err
	}
	defer closeAll(conn.File)
	if err := conn.SetDeadline(deadline); err != nil {
		return nil, err
	}
	_, files, err := conn.receivePacket()
	defer closeAll(files...)
	if err != nil || len(files) != 1 {
		return nil, errors.Join(err, errors.New("none was sent"))
	}
	// Go waits without a thread only on a file that was non-blocking when it first saw it.
	if err := control(files[0], func(fd int) error { return unix.SetNonblock(fd, true) }); err != nil {
		return nil, err
	}
	return Duplicate(files[0])
}

func (s *server) started(p *process, c *child, files ...*os.File) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p.child = c
	if p.pending != 0 {
		s.signal(p, p.pending)
	}
	s.client.post(message{Op: opStarted, ID: p.ID}, files...)
}

func writeExit(dir string, exit Exit) error {
	data, err := json.Marshal(exit)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, exitFile), data, 0o600)
}

// RecordedExit returns how the container in dir ended, or nil if no supervisor saw it end.
func RecordedExit(dir string) *Exit {
	var exit Exit
	data, err := os.ReadFile(filepath.Join(dir, exitFile))
	if err != nil || json.Unmarshal(data, &exit) != nil {
		return nil
	}
	return &exit
}

// Began reports whether a supervisor ever set about starting the container in dir.
func Began(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, exitFile))
	return err == nil
}
