package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// removeTimeout bounds the wait for killed processes to leave a group.
const removeTimeout = 10 * time.Second

// Group is one control group: a directory in each hierarchy.
type Group []Dir

// Dir is a group's place in one hierarchy.
type Dir struct {
	// Mount is where the hierarchy is mounted, and Path the group's place below that.
	Mount, Path string
	// Controllers is empty for the v2 hierarchy.
	Controllers []string
}

func (d Dir) file(name string) string { return filepath.Join(d.Mount, d.Path, name) }

func (d Dir) has(controller string) bool { return slices.Contains(d.Controllers, controller) }

func (d Dir) read(name string) (string, error) {
	data, err := os.ReadFile(d.file(name))
	return strings.TrimSpace(string(data)), err
}

func (d Dir) write(name, value string) error {
	f, err := os.OpenFile(d.file(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

func (d Dir) child(name string) Dir {
	d.Path = filepath.Join(d.Path, name)
	return d
}

// processes lists those directly in d that this PID namespace can see.
func (d Dir) processes() []int {
	pids := d.ids("cgroup.procs")
	if len(d.Controllers) == 0 {
		return pids
	}
	// v1 also lists a process of which only a thread is visiting, as the supervisor's do.
	threads := d.ids("tasks")
	return slices.DeleteFunc(pids, func(pid int) bool { return !slices.Contains(threads, pid) })
}

func (d Dir) ids(file string) []int {
	text, _ := d.read(file) // A group that is gone has none.
	var ids []int
	for field := range strings.FieldsSeq(text) {
		if id, err := strconv.Atoi(field); err == nil && id > 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

func (d Dir) children() []Dir {
	entries, _ := os.ReadDir(d.file("")) // A group that is gone has none.
	var children []Dir
	for _, entry := range entries {
		if entry.IsDir() {
			children = append(children, d.child(entry.Name()))
		}
	}
	return children
}

// Current returns the group of this process.
func Current() (Group, error) {
	membership, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup", "cgroup2"))
	if err != nil {
		return nil, err
	}
	group := locate(string(membership), mounts)
	if len(group) == 0 {
		return nil, errors.New("no cgroup hierarchy is mounted under /sys/fs/cgroup")
	}
	return group, nil
}

// locate finds the directories that the lines of /proc/self/cgroup name.
func locate(membership string, mounts []*mountinfo.Info) Group {
	var group Group
	for line := range strings.Lines(membership) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 {
			continue
		}
		controllers := strings.FieldsFunc(fields[1], func(r rune) bool { return r == ',' })
		for _, m := range slices.Backward(mounts) {
			matches := m.FSType == "cgroup2"
			if len(controllers) > 0 {
				matches = slices.Contains(strings.Split(m.VFSOptions, ","), controllers[0])
			}
			path, err := filepath.Rel(m.Root, strings.TrimSuffix(fields[2], hostLeaf))
			if matches && err == nil && filepath.IsLocal(path) && strings.HasPrefix(m.Mountpoint, "/sys/fs/cgroup") {
				group = append(group, Dir{Mount: m.Mountpoint, Path: filepath.Join("/", path), Controllers: controllers})
				break
			}
		}
	}
	return group
}

// Unified reports whether the host has cgroup v2 alone.
func (g Group) Unified() bool { return len(g) == 1 && len(g[0].Controllers) == 0 }

// Child names a group below g, without making it.
func (g Group) Child(name string) Group {
	child := make(Group, len(g))
	for i, d := range g {
		child[i] = d.child(name)
	}
	return child
}

// Parent returns the group above g, unless g is at the top of a hierarchy.
func (g Group) Parent() (Group, bool) {
	return g.Child(".."), len(g) > 0 && !slices.ContainsFunc(g, func(d Dir) bool { return d.Path == "/" })
}

// Children lists the names of the groups directly below g, in any hierarchy.
func (g Group) Children() []string {
	var names []string
	for _, d := range g {
		for _, child := range d.children() {
			names = append(names, filepath.Base(child.Path))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Processes lists those directly in the group.
func (g Group) Processes() []int {
	if memory := g.Only("memory"); len(memory) > 0 {
		return memory[0].processes()
	}
	return nil
}

// Exists reports whether the group has been made, in any hierarchy.
func (g Group) Exists() bool {
	return slices.ContainsFunc(g, func(d Dir) bool { return unix.Access(d.file(""), unix.F_OK) == nil })
}

// Create makes the group, and its ancestors, unless they exist.
func (g Group) Create() error {
	for _, d := range g {
		if err := d.create(); err != nil {
			return fmt.Errorf("create cgroup: %w", err)
		}
	}
	return nil
}

func (d Dir) create() error {
	parent := d.child("..")
	err := os.Mkdir(d.file(""), 0o755)
	if errors.Is(err, fs.ErrNotExist) && d.Path != "/" {
		if err = parent.create(); err == nil {
			err = os.Mkdir(d.file(""), 0o755)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if !d.has("cpuset") {
		return nil
	}
	// A v1 cpuset starts with no CPUs or memory, and takes no process until it has some.
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		if own, err := d.read(name); err != nil || own != "" {
			continue
		}
		inherited, err := parent.read(name)
		if err != nil {
			return err
		}
		if err := d.write(name, inherited); err != nil {
			return err
		}
	}
	return nil
}

// Add moves a process into the group.
func (g Group) Add(pid int) error {
	for _, d := range g {
		if err := d.write("cgroup.procs", strconv.Itoa(pid)); err != nil {
			return err
		}
	}
	return nil
}

func (d Dir) kill() {
	for _, pid := range d.processes() {
		_ = unix.Kill(pid, unix.SIGKILL) // It may have ended since.
	}
	for _, child := range d.children() {
		child.kill()
	}
}

// Remove kills every process in the group and below it, and removes them all.
func (g Group) Remove() error {
	deadline := time.Now().Add(removeTimeout)
	for _, d := range g {
		// Only v2 can announce that a group is empty, so look again until it is.
		for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
			err := d.remove()
			if err == nil {
				break
			}
			if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
				return fmt.Errorf("remove cgroup %s: %w", d.file(""), err)
			}
			d.kill()
			time.Sleep(pause)
		}
	}
	return nil
}

func (d Dir) remove() error {
	err := unix.Rmdir(d.file(""))
	if errors.Is(err, unix.EBUSY) {
		for _, child := range d.children() {
			if err := child.remove(); err != nil {
				return err
			}
		}
		err = unix.Rmdir(d.file(""))
	}
	if gone(err) {
		return nil
	}
	return err
}

// gone reports whether a group was removed before its file was opened, or after.
func gone(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }
