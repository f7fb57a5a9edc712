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
	"testing"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime/cgroup"
)

const (
	supported     = true
	groupVariable = "PROA_TESTHOST_CGROUP"
)

func run(m *testing.M) int {
	stage := os.Getenv(stageVariable)
	if stage == stageTests || os.Geteuid() != 0 {
		return m.Run()
	}
	// Both stages tie something to the thread that starts their child: its life, and its
	// cgroup namespace.
	runtime.LockOSThread()
	play := launch
	if stage == stageInit {
		play = beInit
	}
	code, err := play()
	if err != nil {
		fmt.Fprintln(os.Stderr, "test host:", err)
		return 1
	}
	return code
}

// launch runs the host's init in new namespaces, and removes its cgroups afterwards.
func launch() (code int, err error) {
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
	cmd, err := start(&syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC | unix.CLONE_NEWPID,
		Pdeathsig:  unix.SIGKILL,
	}, stageVariable+"="+stageInit, groupVariable+"="+name)
	if err != nil {
		return 0, err
	}
	if err := cmd.Wait(); cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}

// beInit furnishes the host, starts the tests and reaps orphans until the tests end.
func beInit() (int, error) {
	if err := furnish(os.Getenv(groupVariable)); err != nil {
		return 0, err
	}
	cmd, err := start(nil, stageVariable+"="+stageTests, "http_proxy=", "https_proxy=", "HTTP_PROXY=", "HTTPS_PROXY=")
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
			return 0, fmt.Errorf("tests ended by signal: %v", status.Signal())
		default:
			return status.ExitStatus(), nil
		}
	}
}

// start runs this program again, and passes on the signals that would end this process.
func start(attributes *syscall.SysProcAttr, env ...string) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(self, os.Args[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.SysProcAttr = attributes
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGINT, unix.SIGTERM, unix.SIGQUIT, unix.SIGHUP)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s) // It may have ended already.
		}
	}()
	return cmd, nil
}
