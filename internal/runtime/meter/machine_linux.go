package meter

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime/cgroup"
)

// text returns "" for a file that is missing, since kernels differ and processes end.
func text(path string) string {
	data, _ := os.ReadFile(path)
	return strings.TrimSpace(string(data))
}

// number counts what is not one as 0.
func number(word string) int64 {
	n, _ := strconv.ParseInt(word, 10, 64)
	return n
}

// Memory returns the sizes in /proc/meminfo, in bytes.
func Memory() map[string]int64 {
	sizes := map[string]int64{}
	for line := range strings.Lines(text("/proc/meminfo")) {
		if words := strings.Fields(line); len(words) == 3 {
			sizes[strings.TrimSuffix(words[0], ":")] = number(words[1]) << 10
		}
	}
	return sizes
}

// MemoryCapacity returns the machine's memory in bytes, or the limit on base if that is less.
func MemoryCapacity(base cgroup.Group) int64 {
	_, capacity := confinement(base, Memory()["MemTotal"])
	return capacity
}

// confinement returns the group, of base and those above it, with the tightest memory limit,
// and that limit. Without one below the machine's memory, it returns nil and that.
func confinement(base cgroup.Group, machine int64) (tightest cgroup.Group, limit int64) {
	limit = machine
	for g, ok := base.Only("memory"), true; ok; g, ok = g.Parent() {
		own := g.MemoryLimit()
		if _, below := g.Parent(); !below && !g.Unified() {
			own = g.Counters("memory.stat")["hierarchical_memory_limit"] // It tells of groups that we cannot see.
		}
		if own > 0 && own < machine && own <= limit {
			tightest, limit = g, own
		}
	}
	return tightest, limit
}

// HugePages returns the bytes that the machine has set aside, for each size of page that it knows.
func HugePages() map[int64]int64 {
	const dir = "/sys/kernel/mm/hugepages"
	pools := map[int64]int64{}
	entries, _ := os.ReadDir(dir) // The kernel may have none.
	for _, entry := range entries {
		if size := number(strings.TrimSuffix(strings.TrimPrefix(entry.Name(), "hugepages-"), "kB")) << 10; size > 0 {
			pools[size] = size * number(text(filepath.Join(dir, entry.Name(), "nr_hugepages")))
		}
	}
	return pools
}

// Cores returns the online CPUs that this process may use, in order, grouped by physical core.
func Cores() ([][]int, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, fmt.Errorf("list the CPUs: %w", err)
	}
	var cores [][]int
	places := map[string]int{}
	for cpu, left := 0, allowed.Count(); left > 0; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		left--
		siblings := cmp.Or(text(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu)), strconv.Itoa(cpu))
		if _, seen := places[siblings]; !seen {
			places[siblings] = len(cores)
			cores = append(cores, nil)
		}
		cores[places[siblings]] = append(cores[places[siblings]], cpu)
	}
	return cores, nil
}
