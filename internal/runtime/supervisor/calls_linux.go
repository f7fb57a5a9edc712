package supervisor

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// Started is the outcome of Start or Attach.
type Started struct {
	// Running is false if the process could not be started, and Exited then says why.
	Running bool
	// Input is the terminal of an attached process, or the terminal or open input of a container
	// that was attached to. It may be nil. The caller closes it.
	Input *os.File
	// Exited yields the exit once, or nil if the connection ends first.
	Exited <-chan *Exit
}

// Start launches a process and waits until it runs. An attached one needs three streams.
func (c *Client) Start(p Process, streams ...*os.File) (Started, error) {
	return c.begin(p.ID, message{Op: opStart, Process: &p}, streams...)
}

// Attach has a container's output and error copied to two pipes, which must not block.
func (c *Client) Attach(a Attachment, stdout, stderr *os.File) (Started, error) {
	return c.begin(a.ID, message{Op: opAttach, Attachment: &a}, stdout, stderr)
}

func (c *Client) begin(id string, m message, streams ...*os.File) (Started, error) {
	w := newWatch()
	c.mu.Lock()
	if c.watches == nil {
		c.mu.Unlock()
		return Started{}, ErrLost
	}
	c.watches[id] = w
	c.mu.Unlock()
	if err := c.send(m, streams...); err != nil {
		c.forget(id)
		return Started{}, err
	}
	input, running := <-w.started
	return Started{Running: running, Input: input, Exited: w.exited}, nil
}

// Signal sends a signal to a process, unless it has ended.
func (c *Client) Signal(id string, signal unix.Signal) error {
	return c.send(message{Op: opSignal, ID: id, Signal: signal})
}

// Keep has the supervisor hold a socket open, and pass it to later clients.
func (c *Client) Keep(name string, socket *os.File) error {
	return c.send(message{Op: opKeep, ID: name}, socket)
}

// PID is the supervisor's process ID.
func (c *Client) PID() int { return c.pid }

// Done is closed when the connection has ended.
func (c *Client) Done() <-chan struct{} { return c.done }

// Close ends the connection, and leaves the supervisor and its containers running.
func (c *Client) Close() {
	closeAll(c.conn.File)
	<-c.done
}

func (c *Client) send(m message, files ...*os.File) error {
	if err := c.conn.send(m, files...); err != nil {
		return fmt.Errorf("%w: %w", ErrLost, err)
	}
	return nil
}

func (c *Client) listen() {
	for {
		m, files, err := c.conn.receive()
		if err != nil {
			break
		}
		c.deliver(m, files)
	}
	closeAll(c.conn.File)
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.done)
	for _, w := range c.watches {
		w.end(nil)
	}
	c.watches = nil
}

func (c *Client) deliver(m message, files []*os.File) {
	c.mu.Lock()
	w := c.watches[m.ID]
	c.mu.Unlock()
	switch {
	case w != nil && m.Op == opStarted:
		w.started <- append(files, nil)[0]
	case w != nil && m.Op == opExited:
		c.forget(m.ID)
		w.end(m.Exit)
	default:
		closeAll(files...)
	}
}

func (c *Client) forget(id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.watches, id)
}

func (w *watch) end(exit *Exit) {
	w.exited <- exit
	close(w.started)
}
