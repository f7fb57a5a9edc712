package cgroup

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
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
	_, ok := g.with(controller)
	return ok
}

// Split reports whether the host has controllers on both v1 and v2.
func (g Group) Split() bool {
	return !g.Unified() && slices.ContainsFunc(g, func(d Dir) bool {
		available, _ := Dir{Mount: d.Mount}.read("cgroup.controllers") // v1 has no such file.
		return available != ""
	})
}

// with returns the directory that has a controller's files.
func (g Group) with(controller string) (Dir, bool) {
	for _, d := range g {
		if g.Unified() || d.has(controller) {
			return d, true
		}
	}
	return Dir{}, false
}

// Limit applies CPU, memory and device settings to a new v1 group.
func (g Group) Limit(resources *specs.LinuxResources) error {
	var errs []error
	set := func(file string, value any) {
		controller, _, _ := strings.Cut(file, ".")
		d, ok := g.with(controller)
		if !ok {
			errs = append(errs, fmt.Errorf("the %s cgroup controller is not mounted", controller))
			return
		}
		errs = append(errs, d.write(file, fmt.Sprint(value)))
	}
	if cpu := resources.CPU; cpu != nil {
		set("cpu.shares", *cpu.Shares)
		if cpu.Quota != nil {
			set("cpu.cfs_period_us", *cpu.Period)
			set("cpu.cfs_quota_us", *cpu.Quota)
		}
	}
	if memory := resources.Memory; memory != nil {
		set("memory.limit_in_bytes", *memory.Limit)
		if memory.Swap != nil {
			set("memory.memsw.limit_in_bytes", *memory.Swap)
		}
	}
	for _, rule := range resources.Devices {
		file := "devices.deny"
		if rule.Allow {
			file = "devices.allow"
		}
		set(file, deviceRule(rule))
	}
	return errors.Join(errs...)
}

func deviceRule(rule specs.LinuxDeviceCgroup) string {
	if rule.Type == "" {
		return "a"
	}
	number := func(n *int64) string {
		if n == nil {
			return "*"
		}
		return strconv.FormatInt(*n, 10)
	}
	return fmt.Sprintf("%s %s:%s %s", rule.Type, number(rule.Major), number(rule.Minor), rule.Access)
}

// LimitsSwap reports whether the group, which must exist, can limit swap.
func (g Group) LimitsSwap() bool {
	file := "memory.memsw.limit_in_bytes"
	if g.Unified() {
		file = "memory.swap.max"
	}
	d, ok := g.with("memory")
	_, err := d.read(file)
	return ok && err == nil
}

// OOMKilled reports whether the kernel has killed a process of the group for want of memory.
func (g Group) OOMKilled() bool {
	d, ok := g.with("memory")
	if !ok {
		return false
	}
	file := "memory.oom_control"
	if g.Unified() {
		file = "memory.events"
	}
	counters, _ := d.read(file) // A group that is gone has none.
	for line := range strings.Lines(counters) {
		if count, ok := strings.CutPrefix(strings.TrimSpace(line), "oom_kill "); ok {
			return count != "0"
		}
	}
	return false
}
