package cri

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// process is the first of a container or sandbox. The kernel tells at once when it ends,
// which not every runtime can.
type process struct {
	pid    int
	handle *os.File
}

// findProcess returns the one that a verbose status names, or nil if that is not to be seen
// from here, as when the runtime is in another PID namespace.
func findProcess(id string, info map[string]string) *process {
	var told struct{ PID int }
	if json.Unmarshal([]byte(info["info"]), &told) != nil || told.PID <= 0 {
		return nil
	}
	fd, err := unix.PidfdOpen(told.PID, unix.PIDFD_NONBLOCK)
	if err != nil {
		return nil
	}
	p := &process{pid: told.PID, handle: os.NewFile(uintptr(fd), "pidfd")}
	// The number may be another's by now.
	if groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", p.pid)); !bytes.Contains(groups, []byte(id)) {
		_ = p.handle.Close()
		return nil
	}
	return p
}

// await returns when the process or ctx has ended. The process is of no use afterwards.
func (p *process) await(ctx context.Context) {
	release := func() { _ = p.handle.Close() }
	defer release()
	defer context.AfterFunc(ctx, release)()
	if raw, err := p.handle.SyscallConn(); err == nil {
		_ = raw.Read(hasEnded) // It fails only once ctx has ended.
	}
}

// hasEnded asks again when a signal interrupts it, as those of Go's own scheduler do.
func hasEnded(pidfd uintptr) bool {
	for {
		ended, err := unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return ended > 0
		}
	}
}

func (p *process) signal(signal unix.Signal) error {
	raw, err := p.handle.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = unix.PidfdSendSignal(int(fd), signal, nil, 0) })
	return cmp.Or(closed, err)
}

// networkNamespace opens that of the process.
func (p *process) networkNamespace() (*os.File, error) {
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", p.pid))
	if err != nil {
		return nil, err
	}
	if err := p.signal(0); err != nil { // The number was no longer its own.
		_ = namespace.Close()
		return nil, err
	}
	return namespace, nil
}

// killCommand kills a command that was brought into a container, with its children, given the
// container's processes now and before. If it could be either of two, it kills neither.
func killCommand(now, before []int, command []string) {
	var found []int
	for _, pid := range now {
		line, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // It may have ended.
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		var state string
		var parent int
		_, err := fmt.Sscan(string(stat[bytes.LastIndexByte(stat, ')')+1:]), &state, &parent)
		if err == nil && !slices.Contains(before, pid) && !slices.Contains(now, parent) && string(line) == strings.Join(command, "\x00")+"\x00" {
			found = append(found, pid)
		}
	}
	if len(found) == 1 && unix.Kill(-found[0], unix.SIGKILL) != nil { // It leads no group.
		_ = unix.Kill(found[0], unix.SIGKILL)
	}
}
