package cgroup

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// hostLeaf holds the processes that had to leave a v2 group so that it could have limited
// children. Current counts them as still being in that group.
const hostLeaf = "proa-host"

// moveRounds bounds the chase after processes that fork while they are being moved.
const moveRounds = 20

var delegated = []string{"cpu", "cpuset", "hugetlb", "memory", "pids"}

// Delegate lets the children of g be limited. On v2 a group with limited children may hold
// no process, so any that it has move to a leaf below it, until Release.
func (g Group) Delegate() error {
	if !g.Unified() {
		return nil
	}
	d := g[0]
	enable, err := d.controllersToEnable()
	if enable == "" {
		return err
	}
	for range moveRounds {
		if err = d.write("cgroup.subtree_control", enable); !errors.Is(err, unix.EBUSY) {
			break
		}
		leaf := d.child(hostLeaf)
		if err := leaf.create(); err != nil {
			return err
		}
		move(d, leaf)
	}
	if err != nil {
		return fmt.Errorf("enable cgroup controllers: %w", err)
	}
	return nil
}

// Obtain has the groups above g hand down the controllers that we use, as crun and runc would.
// On v2, systemd gives a login session only some of them.
func (g Group) Obtain() {
	if parent, ok := g.Parent(); ok && g.Unified() {
		parent.Obtain()
		if enable, _ := parent[0].controllersToEnable(); enable != "" {
			_ = parent[0].write("cgroup.subtree_control", enable) // A limit that needs one reports it missing.
		}
	}
}

func (d Dir) controllersToEnable() (string, error) {
	available, err := d.read("cgroup.controllers")
	return signed("+", slices.DeleteFunc(strings.Fields(available), func(controller string) bool {
		return !slices.Contains(delegated, controller)
	})), err
}

// Release puts back the processes that Delegate moved, unless g still has other children.
// systemd removes a stopped unit's group once it is empty, which may be at any step of this.
func (g Group) Release() error {
	if err := g.release(); !gone(err) {
		return err
	}
	return nil
}

func (g Group) release() error {
	if !g.Unified() {
		return nil
	}
	d, leaf := g[0], g[0].child(hostLeaf)
	if children := d.children(); len(children) != 1 || children[0].Path != leaf.Path {
		return nil
	}
	enabled, err := d.read("cgroup.subtree_control")
	if err != nil {
		return err
	}
	// An engine enables more than we do, and any of them would keep processes out.
	if err := d.write("cgroup.subtree_control", signed("-", strings.Fields(enabled))); err != nil {
		return err
	}
	for range moveRounds {
		move(leaf, d)
		if err = leaf.remove(); err == nil {
			break
		}
	}
	return err
}

// signed spells controllers for cgroup.subtree_control.
func signed(sign string, controllers []string) string {
	if len(controllers) == 0 {
		return ""
	}
	return sign + strings.Join(controllers, " "+sign)
}

func move(from, to Dir) {
	for _, pid := range from.processes() {
		_ = to.write("cgroup.procs", strconv.Itoa(pid)) // It may have ended; the caller checks.
	}
}
