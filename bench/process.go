//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// tick is the unit of the times in /proc/PID/stat.
	tick = 10 * time.Millisecond
	// workloadVariable is set in the benchmark's containers, whose memory is not the cluster's.
	workloadVariable = "BENCH_WORKLOAD"
	killRounds       = 1000
)

type process struct {
	pid, parent int
	// reaped is the CPU time of the children that it has waited for.
	reaped time.Duration
}

func parseStat(stat string) (process, error) {
	// The name, in parentheses, may hold anything.
	pid, _, _ := strings.Cut(stat, " ")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 15 {
		return process{}, fmt.Errorf("too few fields in %q", stat)
	}
	var p process
	var user, system time.Duration
	_, err := fmt.Sscan(strings.Join([]string{pid, fields[1], fields[13], fields[14]}, " "), &p.pid, &p.parent, &user, &system)
	p.reaped = (user + system) * tick
	return p, err
}

// parsePSS reads the proportional set size from /proc/PID/smaps_rollup.
func parsePSS(rollup string) (mebibytes float64, err error) {
	_, rest, _ := strings.Cut(rollup, "\nPss:")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0, fmt.Errorf("no Pss in %q: %w", rollup, err)
	}
	return kibibytes / 1024, nil
}

func below(root int, all []process) []process {
	var found []process
	for _, p := range all {
		if p.parent == root {
			found = append(append(found, p), below(p.pid, all)...)
		}
	}
	return found
}

func readProc(pid int, name string) ([]byte, error) {
	return os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
}

func ended(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ESRCH) }

// descendants returns the cluster's processes. Orphans that have ended are among them, as
// nothing waits for them, so their CPU time still counts.
func descendants() ([]process, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	var all []process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat, err := readProc(pid, "stat")
		if err != nil {
			continue // it has ended, or is another user's
		}
		p, err := parseStat(string(stat))
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	return below(os.Getpid(), all), nil
}

func (p process) isWorkload() bool {
	environment, _ := readProc(p.pid, "environ") // one that has ended has none
	return bytes.Contains(environment, []byte(workloadVariable+"="))
}

// checkWorkloads fails unless n containers really run, whatever the API says of them.
func checkWorkloads(n int) error {
	processes, err := descendants()
	if err != nil {
		return err
	}
	if running := len(slices.DeleteFunc(processes, func(p process) bool { return !p.isWorkload() })); running < n {
		return fmt.Errorf("%d Pods are Ready, but only %d of their processes run", n, running)
	}
	return nil
}

func clusterMemory() (mebibytes float64, err error) {
	processes, err := descendants()
	if err != nil {
		return 0, err
	}
	for _, p := range processes {
		rollup, err := readProc(p.pid, "smaps_rollup")
		if ended(err) || p.isWorkload() {
			continue
		}
		if err != nil {
			return 0, err
		}
		size, err := parsePSS(string(rollup))
		if err != nil {
			return 0, err
		}
		mebibytes += size
	}
	if mebibytes == 0 {
		return 0, errors.New("the start command left no process of its own behind to measure")
	}
	return mebibytes, nil
}

func clusterCPU() (time.Duration, error) {
	processes, err := descendants()
	var total time.Duration
	for _, p := range processes {
		// The clock of clock_getcpuclockid(3) counts nanoseconds, and threads that have ended.
		var used unix.Timespec
		if unix.ClockGettime(int32(^p.pid<<3|2), &used) == nil {
			total += time.Duration(used.Nano()) + p.reaped
		}
	}
	return total, err
}

// cpuDuring returns the CPU time that the cluster uses while work runs.
func cpuDuring(work func() error) (time.Duration, error) {
	before, err := clusterCPU()
	if err != nil {
		return 0, err
	}
	if err := work(); err != nil {
		return 0, err
	}
	after, err := clusterCPU()
	return after - before, err
}

// killDescendants ends the cluster, which matters where there is no private host to end.
func killDescendants() error {
	for range killRounds {
		processes, err := descendants()
		if err != nil || len(processes) == 0 {
			return err
		}
		for _, p := range processes {
			_ = unix.Kill(p.pid, unix.SIGKILL) // it may have ended
		}
		time.Sleep(10 * time.Millisecond)
		for _, p := range processes {
			_, _ = unix.Wait4(p.pid, nil, unix.WNOHANG, nil) // it may not be ours to wait for yet
		}
	}
	return errors.New("some of the cluster's processes would not end")
}
