package real

import (
	"bufio"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/nftables"
	"github.com/vishvananda/netlink"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/testhost"
)

// survey lists everything on the private host that Proa could leave behind, but for files
// in its data directory.
func survey(t testing.TB) []string {
	var found []string
	note := func(kind string, what ...any) {
		found = append(found, kind+" "+strings.TrimSpace(fmt.Sprintln(what...)))
	}
	for _, path := range must(filepath.Glob("/proc/[0-9]*/cmdline")) {
		if command, _ := os.ReadFile(path); len(command) > 0 {
			note("process", path, strings.ReplaceAll(string(command), "\x00", " "))
		}
	}
	for line := range strings.Lines(string(must(os.ReadFile("/proc/self/mounts")))) {
		note("mount", strings.Fields(line)[:3])
	}
	for _, link := range must(netlink.LinkList()) {
		note("link", link.Attrs().Name)
	}
	for _, address := range must(netlink.AddrList(nil, netlink.FAMILY_V4)) {
		note("address", address)
	}
	for _, route := range must(netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{}, netlink.RT_FILTER_TABLE)) {
		note("route", route)
	}
	for _, rule := range must(netlink.RuleList(netlink.FAMILY_ALL)) {
		note("rule", rule)
	}
	for _, table := range must(new(nftables.Conn).ListTables()) {
		note("nftables", table.Family, table.Name)
	}
	for _, path := range append(must(filepath.Glob("/proc/sys/net/ipv4/conf/*/*")), "/proc/sys/net/ipv4/ip_forward") {
		value, _ := os.ReadFile(path)
		note("sysctl", path, string(value))
	}
	for kind, root := range map[string]string{"cgroup": "/sys/fs/cgroup", "file": "/run"} {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && (entry.IsDir() || kind == "file") {
				note(kind, path)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	slices.Sort(found)
	return found
}

func TestDownPurgeLeavesNothing(t *testing.T) {
	testhost.Require(t)
	must(program())
	for name, before := range map[string]func(*cluster){
		"while running": func(*cluster) {},
		"after SIGKILL": func(c *cluster) { c.signal(syscall.SIGKILL) },
	} {
		t.Run(name, func(t *testing.T) {
			clean := survey(t)
			c := realCluster(t)
			c.apply(web(appImage))
			c.awaitWeb(appImage)
			c.apply(strings.Replace(configured, "HOST", t.TempDir(), 1))
			c.awaitPod("app", "ready", ready)
			busy := survey(t)
			for _, kind := range []string{"process", "mount", "link", "route", "nftables", "cgroup"} {
				if !slices.ContainsFunc(busy, func(line string) bool { return strings.HasPrefix(line, kind) && !slices.Contains(clean, line) }) {
					t.Errorf("the survey sees no %s of a running cluster", kind)
				}
			}

			before(c)
			c.run("down", "--purge")
			if diff := cmp.Diff(clean, survey(t)); diff != "" {
				t.Errorf("the host is not as it was:\n%s", diff)
			}
			if _, err := os.Stat(c.dir); !os.IsNotExist(err) {
				t.Errorf("the data directory: %v", err)
			}
		})
	}
}

func TestCtrlCStopsThePodsAndKeepsTheData(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	c.run("image", "load", testhost.Archive(t, appImage))
	clean := survey(t)

	up := c.command("up", "--port", "0")
	up.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output := must(up.StdoutPipe())
	lines := bufio.NewScanner(output)
	c.check(up.Start())
	for lines.Scan() && !strings.Contains(lines.Text(), "Ctrl-C") {
		t.Log(lines.Text())
	}
	c.connect()
	c.apply(strings.Replace(configured, "HOST", t.TempDir(), 1))
	c.awaitPod("app", "ready", ready)
	must(c.exec("app", "write", "/scratch/kept", "still here"))
	c.check(output.Close())                                // as in `proa up | tee log`
	c.check(syscall.Kill(-up.Process.Pid, syscall.SIGINT)) // a terminal signals the whole group
	c.check(up.Wait())
	if diff := cmp.Diff(clean, survey(t)); diff != "" {
		t.Errorf("the host is not as it was:\n%s", diff)
	}

	c.up()
	pod := c.awaitPod("app", "restarted", func(pod *corev1.Pod) bool { return ready(pod) && pod.Status.ContainerStatuses[0].RestartCount == 1 })
	if last := pod.Status.ContainerStatuses[0].LastTerminationState.Terminated; last.ExitCode != 0 {
		t.Errorf("it was not stopped gracefully: %+v", last)
	}
	if got, err := c.exec("app", "cat", "/scratch/kept", "/keys/password"); got != "still heresesame-4711" {
		t.Errorf("its volumes hold %q, %v", got, err)
	}
}
