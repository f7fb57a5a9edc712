package meter

import (
	"cmp"
	"path"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
)

// shortestWindow is the least time over which a rate is taken anew. A CPU limit pauses its
// group in every period, so a shorter one would tell little.
const shortestWindow = time.Second

// Meter remembers its last readings, so as to tell rates. Its zero value is ready.
type Meter struct {
	mu           sync.Mutex
	machine, all sample
	// pods has a sample for each running container, by its ID.
	pods map[types.UID]map[string]sample
}

type sample struct {
	at         time.Time
	cpu        time.Duration
	millicores int64
}

// next returns the sample that follows s, for a counter that stood at zero at a given start.
func (s sample) next(start, now time.Time, cpu time.Duration) sample {
	switch {
	case s.at.IsZero() || cpu < s.cpu:
		s = sample{at: start}
	case now.Sub(s.at) < shortestWindow:
		return s
	}
	return sample{at: now, cpu: cpu, millicores: int64(1000 * (cpu - s.cpu).Seconds() / max(now.Sub(s.at), tick).Seconds())}
}

// Node measures the machine, given the group that holds all Pods and a path on each of its disks.
// Under a group with a memory limit, the memory is that group's.
func (m *Meter) Node(pods cgroup.Group, dir, imageDir string) (usage runtime.NodeUsage, err error) {
	if usage.Disk, err = Filesystem(dir); err != nil {
		return runtime.NodeUsage{}, err
	}
	if usage.ImageDisk, err = Filesystem(imageDir); err != nil {
		return runtime.NodeUsage{}, err
	}
	sizes := Memory()
	base, _ := pods.Parent()
	confining, capacity := confinement(base, sizes["MemTotal"])
	if confining != nil {
		usage.Usage = memoryUsage(confining)
	} else {
		usage.Usage = machineMemory(sizes)
	}
	usage.MemoryCapacity, usage.SwapCapacity = capacity, sizes["SwapTotal"]
	usage.CPU, usage.StartedAt = machineCPU()
	usage.Tasks, usage.MaxTasks = machineTasks()
	usage.Pods = groupUsage(pods)

	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	m.machine, m.all = m.machine.next(usage.StartedAt, now, usage.CPU), m.all.next(usage.StartedAt, now, usage.Pods.CPU)
	usage.Millicores, usage.Pods.Millicores = m.machine.millicores, m.all.millicores
	return usage, nil
}

// Pod measures a Pod's group and completes its running containers, which come with their IDs,
// names and start times. The part of an ID after its scheme names a child of that group.
func (m *Meter) Pod(pod types.UID, group cgroup.Group, running []runtime.ContainerUsage, hostNetwork bool) runtime.PodUsage {
	slices.SortFunc(running, func(a, b runtime.ContainerUsage) int { return cmp.Compare(a.Name, b.Name) })
	usage := runtime.PodUsage{Usage: groupUsage(group), Containers: running}
	counted := hostNetwork
	for i, c := range running {
		own := group.Child(path.Base(c.ID))
		running[i].Usage = groupUsage(own)
		if counted {
			continue
		}
		if pids := own.Processes(); len(pids) > 0 {
			usage.Received, usage.Sent = traffic(pids[0])
			counted = true
		}
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	last, next, now := m.pods[pod], map[string]sample{}, time.Now()
	for i, c := range running {
		next[c.ID] = last[c.ID].next(c.StartedAt, now, c.CPU)
		running[i].Millicores = next[c.ID].millicores
		usage.Millicores += running[i].Millicores
	}
	if m.pods == nil {
		m.pods = map[types.UID]map[string]sample{}
	}
	m.pods[pod] = next
	return usage
}

// Forget drops the readings of a Pod that has stopped.
func (m *Meter) Forget(pod types.UID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.pods, pod)
}
