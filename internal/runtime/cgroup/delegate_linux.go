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

var delegated = []string{"cpu", "memory", "pids"}

// Delegate lets the children of g be limited. On v2 a group with limited children may hold
// no process, so any that it has move to a leaf below it, until Release.
func (g Group) Delegate() error {
	if !g.Unified() {
		return nil
	}
	d := g[0]
	available, err := d.read("cgroup.controllers")
	if err != nil {
		return err
	}
	enable := signed("+", available)
	if enable == "" {
		return nil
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

// Release puts back the processes that Delegate moved, unless g still has other children.
func (g Group) Release() error {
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
	if err := d.write("cgroup.subtree_control", signed("-", enabled)); err != nil {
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

// signed spells the controllers we use, of those listed, for cgroup.subtree_control.
func signed(sign, listed string) string {
	var words []string
	for controller := range strings.FieldsSeq(listed) {
		if slices.Contains(delegated, controller) {
			words = append(words, sign+controller)
		}
	}
	return strings.Join(words, " ")
}

func move(from, to Dir) {
	for _, pid := range from.processes() {
		_ = to.write("cgroup.procs", strconv.Itoa(pid)) // It may have ended; the caller checks.
	}
}
