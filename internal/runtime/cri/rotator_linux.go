package cri

import (
	"context"
	"encoding/binary"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// lookInterval is the least time between two looks at a busy log.
const lookInterval = 100 * time.Millisecond

// rotator tells which logs have been written to. A quiet one costs nothing.
type rotator struct {
	events *os.File
	// turning is held while a log is looked at and rotated.
	turning sync.Mutex

	mu sync.Mutex
	fd int // -1 once closed
	// watches has the watch on each container's log, which fires once, or -1.
	watches map[*container]int
}

func newRotator() (*rotator, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("cannot watch the size of logs (%w): raise fs.inotify.max_user_instances", err)
	}
	return &rotator{events: os.NewFile(uintptr(fd), "inotify"), fd: fd, watches: map[*container]int{}}, nil
}

func (o *rotator) add(c *container) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.watches[c] = -1
}

// arm asks to hear of the next write to the log of a container that was added.
func (o *rotator) arm(c *container) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, added := o.watches[c]; added {
		o.watches[c], _ = unix.InotifyAddWatch(o.fd, c.logPath(), unix.IN_MODIFY|unix.IN_ONESHOT) // It may be between two files.
	}
}

// remove leaves the kernel's watch, which goes with its file.
func (o *rotator) remove(c *container) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.watches, c)
}

// run calls written for each log that was, until ctx ends.
func (o *rotator) run(ctx context.Context, written func(*container)) {
	context.AfterFunc(ctx, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.fd = -1
		_ = o.events.Close()
	})
	buffer := make([]byte, 1024*unix.SizeofInotifyEvent)
	for {
		n, err := o.events.Read(buffer)
		if err != nil {
			return
		}
		fired := map[int]bool{}
		for at := 0; at < n; at += unix.SizeofInotifyEvent { // Events on files carry no names.
			fired[int(int32(binary.NativeEndian.Uint32(buffer[at:])))] = true
		}
		for _, c := range o.watchedBy(fired) {
			written(c)
		}
		select {
		case <-ctx.Done():
		case <-time.After(lookInterval):
		}
	}
}

func (o *rotator) watchedBy(fired map[int]bool) (containers []*container) {
	const overflow = -1
	o.mu.Lock()
	defer o.mu.Unlock()
	for c, watch := range o.watches {
		if fired[watch] || fired[overflow] {
			containers = append(containers, c)
		}
	}
	return containers
}
