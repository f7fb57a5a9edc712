package cgroup

import (
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"
)

// Legacy returns the group's place in the v1 hierarchies alone.
func (g Group) Legacy() Group {
	return slices.DeleteFunc(slices.Clone(g), func(d Dir) bool { return len(d.Controllers) == 0 })
}

// TasksFiles returns the files through which a thread joins a v1 group.
func (g Group) TasksFiles() []string {
	var paths []string
	for _, d := range g.Legacy() {
		paths = append(paths, d.file("tasks"))
	}
	return paths
}

// Has reports whether the host has a controller, such as "memory".
func (g Group) Has(controller string) bool {
	if g.Unified() {
		available, _ := Dir{Mount: g[0].Mount}.read("cgroup.controllers") // Unreadable is as good as none.
		return slices.Contains(strings.Fields(available), controller)
	}
	return len(g.Only(controller)) > 0
}

// Split reports whether the host has controllers on both v1 and v2.
func (g Group) Split() bool {
	return !g.Unified() && slices.ContainsFunc(g, func(d Dir) bool {
		available, _ := Dir{Mount: d.Mount}.read("cgroup.controllers") // v1 has no such file.
		return available != ""
	})
}

// Only returns the group's place in the hierarchy that has a controller's files, if there is one.
func (g Group) Only(controller string) Group {
	for i, d := range g {
		if g.Unified() || d.has(controller) {
			return g[i : i+1]
		}
	}
	return nil
}

// Read returns a controller's file, such as "cpu.stat", or "" if the group or the file is missing.
func (g Group) Read(file string) string {
	controller, _, _ := strings.Cut(file, ".")
	for _, d := range g.Only(controller) {
		if text, err := d.read(file); err == nil {
			return text
		}
	}
	return ""
}

// Number is Read for a file that holds one. Anything else counts as 0.
func (g Group) Number(file string) int64 {
	n, _ := strconv.ParseInt(g.Read(file), 10, 64)
	return n
}

// Counters is Read for a file with a name and a number on each line.
func (g Group) Counters(file string) map[string]int64 {
	counters := map[string]int64{}
	for line := range strings.Lines(g.Read(file)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		counters[name], _ = strconv.ParseInt(value, 10, 64) // Anything else counts as 0.
	}
	return counters
}

// set returns fs.ErrNotExist if the group lacks the controller.
func (g Group) set(file string, value any) error {
	controller, _, _ := strings.Cut(file, ".")
	dirs := g.Only(controller)
	if len(dirs) == 0 {
		return fs.ErrNotExist
	}
	return dirs[0].write(file, fmt.Sprint(value))
}

// pick chooses between the v1 and v2 names of a file.
func (g Group) pick(v1, v2 string) string {
	if g.Unified() {
		return v2
	}
	return v1
}

// OOMKills counts the group's processes that the kernel has killed for want of memory.
func (g Group) OOMKills() int64 {
	return g.Counters(g.pick("memory.oom_control", "memory.events"))["oom_kill"]
}

// OOMKilled reports whether there has been such a kill.
func (g Group) OOMKilled() bool { return g.OOMKills() > 0 }

// Memory returns the bytes that are charged to the group.
func (g Group) Memory() int64 { return g.Number(g.pick("memory.usage_in_bytes", "memory.current")) }
