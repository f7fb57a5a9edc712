package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// reaper collects the exit codes of children, and of the orphans they leave.
type reaper struct {
	mu      sync.Mutex
	waiting map[int]*child
	// A process can end before its launcher has told us its ID. So while any launch is
	// under way, the codes that no one waits for are kept.
	launches  int
	unclaimed map[int]int32
}

type child struct {
	pid  int
	code chan int32
}

func newReaper() (*reaper, error) {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return nil, fmt.Errorf("become a subreaper: %w", err)
	}
	r := &reaper{waiting: map[int]*child{}, unclaimed: map[int]int32{}}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, unix.SIGCHLD)
	go func() {
		for range ended {
			r.reap()
		}
	}()
	return r, nil
}

func (r *reaper) reap() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if err != nil || pid == 0 {
			return
		}
		code := int32(status.ExitStatus())
		if status.Signaled() {
			code = 128 + int32(status.Signal())
		}
		if c := r.waiting[pid]; c != nil {
			c.code <- code
			delete(r.waiting, pid)
		} else if r.launches > 0 {
			r.unclaimed[pid] = code
		}
	}
}

func (r *reaper) claim(pid int) *child {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &child{pid: pid, code: make(chan int32, 1)}
	if code, ended := r.unclaimed[pid]; ended {
		c.code <- code
		delete(r.unclaimed, pid)
	} else {
		r.waiting[pid] = c
	}
	return c
}

// signal does nothing once c is reaped, when its ID may be another's.
func (r *reaper) signal(c *child, sig unix.Signal, wholeGroup bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waiting[c.pid] != c {
		return
	}
	if wholeGroup {
		_ = unix.Kill(-c.pid, sig) // It may lead no group.
	}
	_ = unix.Kill(c.pid, sig) // An unreaped child always takes a signal.
}

func (r *reaper) countLaunch(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.launches += change; r.launches == 0 {
		clear(r.unclaimed)
	}
}

// launch runs p's launcher, and returns the process that it leaves behind.
func (r *reaper) launch(p Process, streams []*os.File) (*child, error) {
	r.countLaunch(1)
	defer r.countLaunch(-1)
	pid, err := fork(p, streams)
	if err != nil {
		return nil, err
	}
	if code := <-r.claim(pid).code; code != 0 {
		return nil, fmt.Errorf("%s ended with code %d", filepath.Base(p.Launcher[0]), code)
	}
	text, err := os.ReadFile(filepath.Join(p.Dir, PIDFile))
	if err != nil {
		return nil, err
	}
	if pid, err = strconv.Atoi(strings.TrimSpace(string(text))); err != nil || pid <= 1 {
		return nil, fmt.Errorf("%q is not a process ID", text)
	}
	return r.claim(pid), nil
}

// fork starts the launcher inside its cgroups. Moving a process between v1 cgroups waits
// for an RCU grace period, which can take longer than all the rest of a start. A thread
// that moves itself does not wait, and its children are born where it is.
func fork(p Process, streams []*os.File) (pid int, err error) {
	attributes := &syscall.ProcAttr{Env: os.Environ(), Sys: &syscall.SysProcAttr{Pdeathsig: unix.SIGKILL}}
	for _, stream := range streams {
		attributes.Files = append(attributes.Files, stream.Fd())
	}
	runtime.LockOSThread()
	if err = moveThread(p.Enter); err == nil {
		pid, err = syscall.ForkExec(p.Launcher[0], p.Launcher, attributes)
	}
	runtime.KeepAlive(streams)
	if leaveErr := moveThread(p.Leave); leaveErr != nil {
		// The thread stays locked, and so ends with this goroutine.
		return 0, cmp.Or(err, leaveErr)
	}
	runtime.UnlockOSThread()
	if err != nil {
		return 0, fmt.Errorf("start %s: %w", p.Launcher[0], err)
	}
	return pid, nil
}

func moveThread(tasksFiles []string) error {
	var errs []error
	for _, path := range tasksFiles {
		errs = append(errs, os.WriteFile(path, []byte("0"), 0))
	}
	return errors.Join(errs...)
}
