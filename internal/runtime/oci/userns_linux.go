package oci

import (
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

func hasOwnUsers(pod *corev1.Pod) bool { return pod.Spec.HostUsers != nil && !*pod.Spec.HostUsers }

// freeHostID is called with Runtime.mu held.
func (r *Runtime) freeHostID(s *sandbox) (uint32, error) {
	taken := map[uint32]bool{}
	for _, other := range r.sandboxes {
		taken[other.HostID] = true
	}
	return runtime.FreeHostID(s.uid, taken)
}

func (s *sandbox) idMappings() []specs.LinuxIDMapping {
	if s.HostID == 0 {
		return nil
	}
	return []specs.LinuxIDMapping{{HostID: s.HostID, Size: runtime.IDsPerPod}}
}

// giveToRoot makes the Pod's own root the owner of files.
func (s *sandbox) giveToRoot(paths ...string) (err error) {
	for i := 0; i < len(paths) && err == nil && s.HostID != 0; i++ {
		err = os.Chown(paths[i], int(s.HostID), int(s.HostID))
	}
	return err
}

// pinUserNamespace makes a Pod's user namespace, and others of the given kinds, which that must
// own. Only a new process can: this one is stopped before its first instruction, and killed.
func pinUserNamespace(s *sandbox, kinds []string) error {
	goruntime.LockOSThread() // The process belongs to the thread that starts it.
	defer goruntime.UnlockOSThread()
	ids := []syscall.SysProcIDMap{{HostID: int(s.HostID), Size: runtime.IDsPerPod}}
	attributes := &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, UidMappings: ids, GidMappings: ids, GidMappingsEnableSetgroups: true,
		Ptrace: true, Pdeathsig: unix.SIGKILL,
	}
	for _, kind := range kinds {
		attributes.Cloneflags |= uintptr(cloneFlag(kind))
	}
	pid, err := syscall.ForkExec("/proc/self/exe", []string{"proa-userns"}, &syscall.ProcAttr{Sys: attributes})
	if err != nil {
		return fmt.Errorf("make a user namespace (is user.max_user_namespaces too low?): %w", err)
	}
	defer killAndReap(pid)
	for _, kind := range append([]string{"user"}, kinds...) {
		if err := pin(fmt.Sprintf("/proc/%d/ns/%s", pid, kind), s.namespacePath(kind)); err != nil {
			return err
		}
	}
	return nil
}

func killAndReap(pid int) {
	_ = unix.Kill(pid, unix.SIGKILL) // An unreaped child always takes a signal.
	for {
		var status unix.WaitStatus
		if _, err := unix.Wait4(pid, &status, 0, nil); !errors.Is(err, unix.EINTR) && (err != nil || !status.Stopped()) {
			return
		}
	}
}
