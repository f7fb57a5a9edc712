package cri

import (
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

func TestASignalIsNotTakenForTheEndOfAProcess(t *testing.T) {
	pidfd, err := unix.PidfdOpen(os.Getpid(), unix.PIDFD_NONBLOCK)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = unix.Close(pidfd) }()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	var done atomic.Bool
	var signaller sync.WaitGroup
	defer signaller.Wait()
	thread := unix.Gettid()
	signaller.Go(func() {
		defer done.Store(true)
		for range 50_000 {
			_ = unix.Tgkill(os.Getpid(), thread, unix.SIGURG)
		}
	})
	for !done.Load() {
		if hasEnded(uintptr(pidfd)) {
			t.Fatal("a process that runs was said to have ended")
		}
	}
}
