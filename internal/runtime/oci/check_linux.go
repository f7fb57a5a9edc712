package oci

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime/cgroup"
)

// Check reports, in one line, the first thing that keeps this machine from running containers.
func Check() error {
	if os.Geteuid() != 0 {
		return errors.New("real containers need root: run Proa with sudo, or use simulated nodes (--sim-nodes)")
	}
	if err := checkKernel(); err != nil {
		return err
	}
	host, err := cgroup.Current()
	if err != nil {
		return fmt.Errorf("%w: mount cgroup2 there", err)
	}
	if err := checkCgroups(host); err != nil {
		return err
	}
	_, err = findEngine(host)
	return err
}

func checkKernel() error {
	for _, namespace := range []string{"mnt", "pid", "net", "ipc", "uts", "cgroup"} {
		if _, err := os.Lstat("/proc/self/ns/" + namespace); err != nil {
			return fmt.Errorf("the kernel has no %s namespaces: use a kernel that is built with them", namespace)
		}
	}
	// This loads the module if need be, and takes the privilege that mounting does.
	fd, err := unix.Fsopen("overlay", unix.FSOPEN_CLOEXEC)
	switch {
	case errors.Is(err, unix.ENODEV):
		return errors.New("the kernel has no overlayfs: run `modprobe overlay`, or use a kernel that is built with it")
	case err != nil:
		return fmt.Errorf("cannot mount file systems (%w): use Linux 5.10 or later, and in a container make that privileged", err)
	}
	return unix.Close(fd)
}

func checkCgroups(host cgroup.Group) error {
	controllers := []string{"cpu", "memory"}
	if !host.Unified() {
		controllers = append(controllers, "devices")
	}
	for _, controller := range controllers {
		if !host.Has(controller) {
			return fmt.Errorf("the %[1]s cgroup controller is off: boot with cgroup_enable=%[1]s, or delegate it to this container", controller)
		}
	}
	for _, dir := range host {
		if err := unix.Access(dir.Mount+dir.Path, unix.W_OK); err != nil {
			return fmt.Errorf("cannot make cgroups in %s (%w): mount it read-write, or make this container privileged", dir.Mount, err)
		}
	}
	return nil
}
