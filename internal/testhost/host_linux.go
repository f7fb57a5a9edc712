package testhost

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime/cgroup"
)

const (
	supported     = true
	groupVariable = "PROA_TESTHOST_CGROUP"
)

// launch runs the host's init in new namespaces, and removes its cgroups afterwards.
func launch(args []string) (code int, err error) {
	// The init lives no longer than the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	parent, err := cgroup.Current()
	if err != nil {
		return 0, err
	}
	name := "proa-test-" + rand.Text()[:8]
	group := parent.Child(name)
	defer func() { err = errors.Join(err, group.Remove(), parent.Release()) }()
	if err := errors.Join(group.Create(), parent.Delegate()); err != nil {
		return 0, err
	}
	cmd, stop, err := start(args, &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWPID,
		Pdeathsig:  unix.SIGKILL,
	}, stageVariable+"="+stageInit, groupVariable+"="+name)
	if err != nil {
		return 0, err
	}
	defer stop()
	if err := cmd.Wait(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

// beInit furnishes the host, starts the program and reaps orphans until the program ends.
func beInit() (int, error) {
	// Only this thread enters the cgroup namespace, so it must be the one to start the program.
	runtime.LockOSThread()
	if err := furnish(os.Getenv(groupVariable)); err != nil {
		return 0, err
	}
	cmd, _, err := start(os.Args[1:], nil, stageVariable+"="+stageInside, "ISOLATED=1",
		"http_proxy=", "https_proxy=", "HTTP_PROXY=", "HTTPS_PROXY=")
	if err != nil {
		return 0, err
	}
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case err != nil && !errors.Is(err, unix.EINTR):
			return 0, err
		case pid != cmd.Process.Pid:
		case status.Signaled():
			return 0, fmt.Errorf("ended by signal: %v", status.Signal())
		default:
			return status.ExitStatus(), nil
		}
	}
}

// start runs this program again, and passes on the signals that would end this process
// until stop is called.
func start(args []string, attributes *syscall.SysProcAttr, env ...string) (cmd *exec.Cmd, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	cmd = exec.Command(self, args...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = attributes
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGHUP)
	stop = func() {
		signal.Stop(signals)
		close(signals)
	}
	if err := cmd.Start(); err != nil {
		stop()
		return nil, nil, err
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s) // It may have ended already.
		}
	}()
	return cmd, stop, nil
}
