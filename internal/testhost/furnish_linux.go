package testhost

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime/cgroup"
)

const hostname = "testhost"

// furnish turns fresh namespaces into a host.
func furnish(groupName string) error {
	// First of all, so that no later mount reaches the real host.
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := errors.Join(mount("proc", "/proc", "proc", 0, ""), unix.Sethostname([]byte(hostname))); err != nil {
		return err
	}
	if err := enterCgroup(groupName); err != nil {
		return err
	}
	if err := errors.Join(mountFiles(), connect()); err != nil {
		return err
	}
	return mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
}

// enterCgroup moves into the host's group and mounts it as the root of each hierarchy.
func enterCgroup(name string) error {
	parent, err := cgroup.Current()
	if err != nil {
		return err
	}
	if err := parent.Child(name).Add(os.Getpid()); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("make a cgroup namespace: %w", err)
	}
	for _, dir := range parent {
		kind, options := "cgroup2", strings.Join(dir.Controllers, ",")
		if options != "" {
			kind = "cgroup"
		}
		if err := errors.Join(unix.Unmount(dir.Mount, unix.MNT_DETACH), mount(kind, dir.Mount, kind, 0, options)); err != nil {
			return err
		}
	}
	return nil
}

// mountFiles gives the host its own /run, /var/log, name files and view of network devices.
func mountFiles() error {
	const scratch = "/run/testhost"
	// Where /etc/resolv.conf is a link into /run, the new /run must hold its target.
	link, _ := os.Readlink("/etc/resolv.conf")
	if err := mount("tmpfs", "/run", "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	if _, below, ok := strings.Cut(link, "/run/"); ok {
		target := "/run/" + below
		if err := errors.Join(os.MkdirAll(target[:strings.LastIndex(target, "/")], 0o755), os.WriteFile(target, nil, 0o644)); err != nil {
			return err
		}
	}
	return cmp.Or(
		mount("tmpfs", "/var/log", "tmpfs", 0, "mode=755"),
		os.MkdirAll(scratch+"/sys", 0o755),
		os.WriteFile(scratch+"/hosts", []byte("127.0.0.1 localhost\n::1 localhost\n"+Address+" "+hostname+"\n"), 0o644),
		os.WriteFile(scratch+"/resolv.conf", []byte("nameserver "+Address+"\n"), 0o644),
		mount(scratch+"/hosts", "/etc/hosts", "", unix.MS_BIND, ""),
		mount(scratch+"/resolv.conf", "/etc/resolv.conf", "", unix.MS_BIND, ""),
		mount("sysfs", scratch+"/sys", "sysfs", 0, ""),
		mount(scratch+"/sys/class/net", "/sys/class/net", "", unix.MS_BIND, ""),
		mount(scratch+"/sys/devices/virtual/net", "/sys/devices/virtual/net", "", unix.MS_BIND, ""),
		unix.Unmount(scratch+"/sys", unix.MNT_DETACH),
	)
}

// connect gives the host an address, and a default route that leads nowhere.
func connect() error {
	eth0 := &netlink.Veth{LinkAttrs: netlink.NewLinkAttrs(), PeerName: "deadend"}
	eth0.Name = "eth0"
	if err := netlink.LinkAdd(eth0); err != nil {
		return fmt.Errorf("add eth0: %w", err)
	}
	for _, name := range []string{"lo", eth0.Name, eth0.PeerName} {
		if err := netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Name: name}}); err != nil {
			return fmt.Errorf("set %s up: %w", name, err)
		}
	}
	address := &netlink.Addr{IPNet: &net.IPNet{IP: net.ParseIP(Address), Mask: net.CIDRMask(24, 32)}}
	if err := netlink.AddrAdd(eth0, address); err != nil {
		return fmt.Errorf("add an address: %w", err)
	}
	if err := netlink.RouteAdd(&netlink.Route{Gw: net.ParseIP("192.0.2.1")}); err != nil {
		return fmt.Errorf("add the default route: %w", err)
	}
	return nil
}

func mount(source, target, kind string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, kind, flags, options); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}
