package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"strconv"
	"strings"
	"time"
)

// The kernel's bounds on v1's CPU shares and v2's weights.
const (
	MinShares            = 2
	MaxShares            = 1 << 18
	minWeight, maxWeight = 1, 10000
)

// unlimited is below what v1 reports for no memory limit, whatever the page size.
const unlimited = math.MaxInt64 / 2

// Limits is what a group may take. A zero is no limit, unless it says otherwise.
type Limits struct {
	// Shares is its claim on busy CPUs, at 1024 to a CPU.
	Shares int64
	// Quota is the CPU time it may have in each Period.
	Quota, Period time.Duration
	// Memory is in bytes.
	Memory int64
	// Swap is in bytes, and nil for no limit. On v1 it holds only beside Memory.
	Swap *int64
	// KillTogether has the kernel kill all its processes when memory runs out, on v2.
	KillTogether bool
	Tasks        int64
	// HugePages has the bytes allowed for each size of page, such as "2MB". Here a zero allows none.
	HugePages map[string]int64
	// CPUs lists those it may run on.
	CPUs string
}

// need writes a setting that cannot be done without.
func (g Group) need(file string, value any) error {
	err := g.set(file, value)
	if errors.Is(err, fs.ErrNotExist) && g.Exists() {
		controller, _, _ := strings.Cut(file, ".")
		return fmt.Errorf("cannot set %s: the %s cgroup controller is not available on this node", file, controller)
	}
	if err != nil {
		return fmt.Errorf("set %s to %v: %w", file, value, err)
	}
	return nil
}

// prefer writes a setting where the group has its file.
func (g Group) prefer(file string, value any) error {
	if err := g.set(file, value); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// bound writes a limit, or for a zero lifts it.
func (g Group) bound(file string, limit int64, none string) error {
	if limit == 0 {
		return g.prefer(file, none)
	}
	return g.need(file, limit)
}

// Limit applies limits to a new group, where a zero needs no writing.
func (g Group) Limit(l Limits) error {
	errs := []error{g.SetShares(l.Shares)}
	if l.Quota > 0 {
		errs = append(errs, g.SetQuota(l.Quota, l.Period))
	}
	if l.Memory > 0 || l.Swap != nil && g.Unified() {
		errs = append(errs, g.SetMemory(l.Memory, l.Swap))
	}
	if l.KillTogether && g.Unified() {
		errs = append(errs, g.prefer("memory.oom.group", 1))
	}
	if l.Tasks > 0 {
		errs = append(errs, g.SetTasks(l.Tasks))
	}
	for size, bytes := range l.HugePages {
		file := g.pick("limit_in_bytes", "max")
		// The limit on reservations refuses a mapping, where the other would raise SIGBUS later.
		errs = append(errs, g.bound("hugetlb."+size+"."+file, bytes, "0"), g.prefer("hugetlb."+size+".rsvd."+file, bytes))
	}
	if l.CPUs != "" {
		errs = append(errs, g.Pin(l.CPUs))
	}
	return cmp.Or(errs...)
}

// Resize gives a group the CPU and memory of l.
func (g Group) Resize(l Limits) error {
	return cmp.Or(g.SetMemory(l.Memory, l.Swap), g.SetQuota(l.Quota, l.Period), g.SetShares(l.Shares))
}

// SetShares sets the group's claim on busy CPUs.
func (g Group) SetShares(shares int64) error {
	shares = min(max(shares, MinShares), MaxShares)
	if g.Unified() {
		return g.prefer("cpu.weight", minWeight+(shares-MinShares)*(maxWeight-minWeight)/(MaxShares-MinShares))
	}
	return g.prefer("cpu.shares", shares)
}

// Shares reads what SetShares wrote. On v2 some 26 values have one weight, and it returns the middle one.
func (g Group) Shares() int64 {
	if !g.Unified() {
		return g.Number("cpu.shares")
	}
	return MinShares + (2*max(g.Number("cpu.weight")-minWeight, 0)+1)*(MaxShares-MinShares)/(2*(maxWeight-minWeight))
}

// SetQuota limits the group's CPU time in each period.
func (g Group) SetQuota(quota, period time.Duration) error {
	switch {
	case quota == 0:
		return g.prefer(g.pick("cpu.cfs_quota_us", "cpu.max"), g.pick("-1", "max"))
	case g.Unified():
		return g.need("cpu.max", fmt.Sprint(quota.Microseconds(), period.Microseconds()))
	}
	// Each write takes locks on every CPU, and the period is seldom new.
	if g.Number("cpu.cfs_period_us") != period.Microseconds() {
		if err := cmp.Or(g.SetQuota(0, 0), g.need("cpu.cfs_period_us", period.Microseconds())); err != nil {
			return err
		}
	}
	return g.need("cpu.cfs_quota_us", quota.Microseconds())
}

// Quota reads the quota that SetQuota wrote.
func (g Group) Quota() time.Duration {
	text, _, _ := strings.Cut(g.Read(g.pick("cpu.cfs_quota_us", "cpu.max")), " ")
	microseconds, _ := strconv.ParseInt(text, 10, 64) // "max" counts as 0.
	return time.Duration(max(microseconds, 0)) * time.Microsecond
}

// SetMemory limits the group's memory and swap.
func (g Group) SetMemory(bytes int64, swap *int64) error {
	if g.Unified() {
		allowed := any("max")
		if swap != nil {
			allowed = *swap
		}
		return cmp.Or(g.bound("memory.max", bytes, "max"), g.prefer("memory.swap.max", allowed))
	}
	// v1 limits memory and swap together, and that limit may never be the lower of the two.
	const bothFile = "memory.memsw.limit_in_bytes"
	both := int64(-1)
	if bytes > 0 && swap != nil {
		both = bytes + *swap
	}
	if both < 0 || both > g.Number(bothFile) {
		return cmp.Or(g.prefer(bothFile, both), g.bound("memory.limit_in_bytes", bytes, "-1"))
	}
	return cmp.Or(g.need("memory.limit_in_bytes", bytes), g.prefer(bothFile, both))
}

// MemoryLimit reads the limit that SetMemory wrote.
func (g Group) MemoryLimit() int64 {
	if limit := g.Number(g.pick("memory.limit_in_bytes", "memory.max")); limit < unlimited {
		return limit
	}
	return 0
}

// AvoidSwap keeps a v1 group, and those later made below it, in memory for as long as the
// machine has any. v1 has no other way to do that without a memory limit.
func (g Group) AvoidSwap() error { return g.prefer("memory.swappiness", 0) }

// SetTasks limits the group's processes and threads.
func (g Group) SetTasks(tasks int64) error {
	const most = 1 << 22 // The kernel takes no more, and has no more.
	return g.bound("pids.max", min(tasks, most), "max")
}

// Pin confines the group to a list of CPUs, such as "0,2-3".
func (g Group) Pin(cpus string) error { return g.need("cpuset.cpus", cpus) }
