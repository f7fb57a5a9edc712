package meter

import (
	"fmt"
	"strings"
	"time"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
)

// tick is the unit of /proc/stat.
const tick = 10 * time.Millisecond

// groupUsage fills in all but Millicores. A group that is gone uses nothing.
func groupUsage(g cgroup.Group) runtime.Usage {
	usage := memoryUsage(g)
	cpu := g.Counters("cpu.stat")
	usage.Periods, usage.ThrottledPeriods = cpu["nr_periods"], cpu["nr_throttled"]
	if g.Unified() {
		usage.CPU, usage.Throttled = time.Duration(cpu["usage_usec"])*time.Microsecond, time.Duration(cpu["throttled_usec"])*time.Microsecond
	} else {
		usage.CPU, usage.Throttled = time.Duration(g.Number("cpuacct.usage")), time.Duration(cpu["throttled_time"])
	}
	usage.OOMKills, usage.Tasks = g.OOMKills(), g.Number("pids.current")
	return usage
}

func memoryUsage(g cgroup.Group) runtime.Usage {
	usage, stat, prefix := runtime.Usage{Memory: g.Memory()}, g.Counters("memory.stat"), ""
	if g.Unified() {
		usage.RSS, usage.Cache, usage.Swap = stat["anon"], stat["file"], g.Number("memory.swap.current")
	} else {
		prefix = "total_"
		usage.RSS, usage.Cache, usage.Swap = stat["total_rss"], stat["total_cache"], stat["total_swap"]
	}
	usage.WorkingSet = max(usage.Memory-stat[prefix+"inactive_file"], 0)
	usage.PageFaults, usage.MajorPageFaults = stat[prefix+"pgfault"], stat[prefix+"pgmajfault"]
	return usage
}

// machineMemory gives the figures of the root cgroup, which a container cannot see, from /proc.
func machineMemory(sizes map[string]int64) runtime.Usage {
	usage := runtime.Usage{
		RSS: sizes["AnonPages"], Cache: sizes["Cached"] + sizes["Buffers"] + sizes["SwapCached"],
		Swap: sizes["SwapTotal"] - sizes["SwapFree"],
	}
	usage.Memory = usage.RSS + usage.Cache
	usage.WorkingSet = max(usage.Memory-sizes["Inactive(file)"], 0)
	events := text("/proc/vmstat")
	usage.PageFaults, usage.MajorPageFaults = after(events, "pgfault")[0], after(events, "pgmajfault")[0]
	usage.OOMKills = after(events, "oom_kill")[0]
	return usage
}

// after returns the first numbers on the line that starts with a name.
func after(lines, name string) (numbers [9]int64) {
	for line := range strings.Lines(lines) {
		if rest, is := strings.CutPrefix(line, name+" "); is {
			for i, word := range strings.Fields(rest) {
				if i < len(numbers) {
					numbers[i] = number(word)
				}
			}
			break
		}
	}
	return numbers
}

// machineCPU returns the processor time that has been used since the machine started, and when that was.
func machineCPU() (time.Duration, time.Time) {
	const user, nice, system, interrupts, softInterrupts = 0, 1, 2, 5, 6
	stat := text("/proc/stat")
	ticks := after(stat, "cpu")
	busy := ticks[user] + ticks[nice] + ticks[system] + ticks[interrupts] + ticks[softInterrupts]
	return time.Duration(busy) * tick, time.Unix(after(stat, "btime")[0], 0)
}

func machineTasks() (running, most int64) {
	_, rest, _ := strings.Cut(text("/proc/loadavg"), "/")
	count, _, _ := strings.Cut(rest, " ")
	return number(count), min(number(text("/proc/sys/kernel/pid_max")), number(text("/proc/sys/kernel/threads-max")))
}

// traffic counts the bytes on all links but the loopback, in the network of a process.
func traffic(pid int) (received, sent int64) {
	for line := range strings.Lines(text(fmt.Sprintf("/proc/%d/net/dev", pid))) {
		name, rest, _ := strings.Cut(line, ":")
		if counts := strings.Fields(rest); len(counts) > 8 && strings.TrimSpace(name) != "lo" {
			received += number(counts[0])
			sent += number(counts[8])
		}
	}
	return received, sent
}
