// Package process starts `proa up` in the background, and finds and ends it again.
package process

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/proa-project/proa/internal/datadir"
)

const (
	detachedSetting = "PROA_DETACHED"
	// patience is how long a Proa gets to end by itself. Killing it loses nothing.
	patience     = 10 * time.Second
	lockInterval = 5 * time.Millisecond
)

// report is all that a detached process writes to its standard output.
type report struct {
	Banner, Error string
}

// Detach runs this program again in the background with the same arguments, logging to the
// data directory, and returns what it reports.
func Detach(root string) (banner string, err error) {
	dir, err := datadir.Create(root)
	if err != nil {
		return "", err
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	log, err := os.OpenFile(dir.Path(datadir.Log), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return "", err
	}
	defer func() { _ = log.Close() }()

	child := exec.Command(self, os.Args[1:]...)
	child.Args[0], child.Env = os.Args[0], append(os.Environ(), detachedSetting+"=1")
	child.Stderr, child.SysProcAttr = log, ownSession()
	out, err := child.StdoutPipe()
	if err != nil {
		return "", err
	}
	if err := child.Start(); err != nil {
		return "", err
	}
	var heard report
	if err := json.NewDecoder(out).Decode(&heard); err != nil {
		return "", fmt.Errorf("the cluster ended before it was ready (%w): see %s", child.Wait(), log.Name())
	}
	if heard.Error != "" {
		_ = child.Wait() // it has said why it fails
		return "", errors.New(heard.Error)
	}
	return heard.Banner, nil
}

// Parent is a process that waits in Detach.
type Parent struct{}

// WaitingParent returns nil unless Detach started this process.
func WaitingParent() *Parent {
	if os.Getenv(detachedSetting) == "" {
		return nil
	}
	return &Parent{}
}

// Report lets the parent go.
func (*Parent) Report(banner string, failure error) {
	told := report{Banner: banner}
	if failure != nil {
		told.Error = failure.Error()
	}
	_ = json.NewEncoder(os.Stdout).Encode(told) // the parent may have been interrupted
}

// holder names the process that has a data directory.
type holder struct {
	PID int `json:"pid"`
	// Identity tells it from a later process with its number, or one in another PID namespace.
	Identity string `json:"identity"`
}

// Announce lets TakeOver find this process, which holds the data directory.
func Announce(root string) error {
	data, err := json.Marshal(holder{os.Getpid(), identity(os.Getpid())})
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(root, datadir.Process), data, 0o600)
}

// Withdraw undoes Announce, unless another process has announced itself since.
func Withdraw(root string) {
	if found, err := holderOf(root); err == nil && found.PID == os.Getpid() {
		_ = os.Remove(filepath.Join(root, datadir.Process)) // a stale one does no harm
	}
}

func holderOf(root string) (holder, error) {
	var found holder
	data, err := os.ReadFile(filepath.Join(root, datadir.Process))
	if err == nil {
		err = json.Unmarshal(data, &found)
	}
	if err == nil && (found.PID <= 0 || found.Identity != identity(found.PID)) {
		err = os.ErrProcessDone
	}
	return found, err
}

// TakeOver ends the `proa up` that has a data directory, if one does, and locks it.
func TakeOver(ctx context.Context, dir *datadir.Dir) (release func(), err error) {
	var running *os.Process
	var found holder
	for began := time.Now(); ; time.Sleep(lockInterval) {
		// The lock goes a moment before the process does.
		if running == nil || found.Identity == "" || identity(found.PID) != found.Identity {
			if release, err = dir.Lock(); !errors.Is(err, datadir.ErrInUse) {
				return release, err
			}
		}
		switch late := time.Since(began) > patience; {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case late && (running == nil || time.Since(began) > 2*patience):
			return nil, fmt.Errorf("%s is held by a process that cannot be ended from here: stop that one first", dir.Root)
		case late:
			_ = running.Kill() // it may have just ended
		case running == nil:
			// One that is still starting has yet to announce itself.
			if found, err = holderOf(dir.Root); err == nil {
				if running, err = os.FindProcess(found.PID); err == nil {
					_ = terminate(running) // likewise
				}
			}
		}
	}
}

// identity is a live process's start time, on systems that tell it, and else empty.
func identity(pid int) string {
	const stateField, startField = 0, 19 // counted after the program's name
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return ""
	}
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= startField || string(fields[stateField]) == "Z" {
		return ""
	}
	return string(fields[startField])
}
