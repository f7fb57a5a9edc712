package supervisor

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// maxBacklog is how far an attached client may fall behind a stream before it is cut off.
const maxBacklog = 8 << 20

// Attachment asks for a running container's output from now on.
type Attachment struct {
	// ID is the attachment's own. A signal to it ends it.
	ID        string `json:"id"`
	Container string `json:"container"`
	// TakeStdin leaves the client with the only handle on the container's input, so that the
	// input ends when the client closes it or dies.
	TakeStdin bool `json:"takeStdin,omitempty"`
}

// attachment has a tap for the output and one for the error.
type attachment [2]*tap

// attach is called with the server's lock held.
func (s *server) attach(asked Attachment, files []*os.File) {
	p := s.processes[asked.Container]
	if p == nil || p.log == nil || len(files) != 2 {
		closeAll(files...)
		s.client.post(message{Op: opExited, ID: asked.ID, Exit: &Exit{StartError: "the container is not running"}})
		return
	}
	a := &attachment{newTap(files[0]), newTap(files[1])}
	s.attachments[asked.ID] = a
	p.log.add(a)
	var input []*os.File
	if duplicate, err := Duplicate(p.input); err == nil { // It may have none, or none any more.
		input = append(input, duplicate)
	}
	if asked.TakeStdin && !p.Terminal {
		closeAll(p.input)
	}
	s.client.post(message{Op: opStarted, ID: asked.ID}, input...)
	go func() {
		var pouring sync.WaitGroup
		for _, t := range a {
			pouring.Go(func() {
				if !t.pour() {
					a.cut()
				}
			})
		}
		pouring.Wait()
		p.log.remove(a)
		exit := &Exit{At: time.Now()}
		if a[0].overrun.Load() || a[1].overrun.Load() {
			exit.StartError = "the client fell too far behind the container's output"
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.attachments, asked.ID)
		s.client.post(message{Op: opExited, ID: asked.ID, Exit: exit})
	}()
}

// finish lets the client have what is waiting, and no more.
func (a *attachment) finish() {
	a[0].finish()
	a[1].finish()
}

// cut drops what is waiting too.
func (a *attachment) cut() {
	closeAll(a[0].pipe, a[1].pipe)
	a.finish()
}

func (l *containerLog) add(a *attachment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attached = append(l.attached, a)
	if l.closed {
		a.finish()
	}
}

func (l *containerLog) remove(a *attachment) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.attached = slices.DeleteFunc(l.attached, func(other *attachment) bool { return other == a })
}

// share passes output to the attached clients, and never waits for one.
func (l *containerLog) share(stream int, output []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, a := range l.attached {
		if !a[stream].offer(output) {
			a.cut()
		}
	}
}

// tap carries one stream to one client, through a bounded backlog.
type tap struct {
	pipe    *os.File
	overrun atomic.Bool

	mu       sync.Mutex
	changed  sync.Cond
	backlog  []byte
	finished bool
}

func newTap(pipe *os.File) *tap {
	t := &tap{pipe: pipe}
	t.changed.L = &t.mu
	return t
}

// offer reports whether there was room.
func (t *tap) offer(output []byte) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case t.finished:
	case len(t.backlog)+len(output) > maxBacklog:
		t.overrun.Store(true)
		return false
	default:
		t.backlog = append(t.backlog, output...)
		t.changed.Signal()
	}
	return true
}

func (t *tap) finish() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.finished = true
	t.changed.Signal()
}

// pour writes to the pipe until the tap is finished, and reports whether all was taken.
func (t *tap) pour() bool {
	defer closeAll(t.pipe)
	for {
		t.mu.Lock()
		for len(t.backlog) == 0 && !t.finished {
			t.changed.Wait()
		}
		output := t.backlog
		t.backlog = nil
		t.mu.Unlock()
		if len(output) == 0 {
			return true
		}
		if _, err := t.pipe.Write(output); err != nil {
			return false
		}
	}
}
