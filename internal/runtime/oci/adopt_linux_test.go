package oci

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/image"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

func TestPodsOutliveTheRuntime(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		lasting, brief := n.startReady(newPod("")), n.startReady(newPod("echo up then sleep"))
		if _, err := New(n.config); err == nil {
			t.Fatal("two runtimes share a directory")
		}
		check(t, n.Close())
		killAndWait(t, n.pid(brief))

		for _, s := range n.reopen() {
			got := s.Containers[0]
			if !s.Running || s.Name != "web" || len(s.Addresses) != 1 {
				t.Errorf("adopted %+v", s)
			}
			if s.Pod == lasting.Pod && !reflect.DeepEqual(got, lasting) {
				t.Errorf("adopted %+v, want %+v", got, lasting)
			}
			if s.Pod == brief.Pod {
				n.expectExit(got, 137, "Error")
			}
		}
		expect(t, first(n.exec(lasting, "get http://127.0.0.1:8080/hostname")), "web")
		check(t, n.StopContainer(t.Context(), lasting.ID))
		n.expectExit(lasting, 0, "Completed")
	})
}

func (n *node) pid(c runtime.Container) (pid int) {
	_, err := fmt.Sscan(read(n.t, n.container(c.ID).path(supervisor.PIDFile)), &pid)
	check(n.t, err)
	return pid
}

func killAndWait(t testing.TB, pid int) {
	t.Helper()
	fd, err := unix.PidfdOpen(pid, 0)
	check(t, err)
	check(t, unix.Kill(pid, unix.SIGKILL))
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, -1)
	}
	check(t, errors.Join(err, unix.Close(fd)))
}

func (n *node) keepUDP() string {
	n.t.Helper()
	file, err := n.KeepSocket("dns", func() (*os.File, error) {
		conn, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
		if err != nil {
			return nil, err
		}
		defer func() { _ = conn.Close() }()
		return conn.File()
	})
	check(n.t, err)
	conn, err := net.FilePacketConn(file)
	check(n.t, err)
	check(n.t, errors.Join(file.Close(), conn.Close()))
	return conn.LocalAddr().String()
}

func TestSupervisorIsReplaced(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		address := n.keepUDP()
		pod := newPod("")
		c := n.startReady(pod)
		killAndWait(t, n.link.current().PID())
		n.expectExit(c, 255, "Unknown")
		if left := fmt.Sprint(processes()); strings.Contains(left, "/bin/app") {
			t.Errorf("a lost container still runs: %s", left)
		}
		n.startReady(pod)
		n.reopen()
		if got := n.keepUDP(); got != address {
			t.Errorf("kept %s, want %s", got, address)
		}
	})
}

func TestReboot(t *testing.T) {
	n := newNode(t)
	pod := newPod("")
	c := n.startReady(pod)
	damaged := n.startReady(newPod(""))
	check(t, n.Close())
	killAndWait(t, n.link.current().PID())
	check(t, n.cgroups.node().Remove())
	for _, id := range []string{c.ID, damaged.ID} {
		check(t, errors.Join(unmount(n.container(id).path(rootDir)), unmount(n.container(id).sandbox.path(sharedDir))))
	}
	check(t, os.Truncate(n.container(damaged.ID).sandbox.path(sandboxFile), 0))

	sandboxes := n.reopen()
	if len(sandboxes) != 1 || sandboxes[0].Running {
		t.Fatalf("adopted %+v", sandboxes)
	}
	n.expectExit(sandboxes[0].Containers[0], 255, "Unknown")
	if left, _ := filepath.Glob(filepath.Dir(n.Runtime.config.LogDir) + "/*/*"); len(left) != 2 {
		t.Errorf("want one Pod's logs and their link, got %q", left)
	}
	n.startReady(pod)
	expect(t, n.logs(c, runtime.LogOptions{}), "listening")
}

func TestShutdownGivesGraceAndKeepsRecords(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		stubborn := newPod("ignore-term then echo up then sleep")
		stubborn.Spec.TerminationGracePeriodSeconds = new(int64(0))
		want := map[string]int32{n.startReady(newPod("")).ID: 0, n.startReady(stubborn).ID: 137}
		n.shutDown(t.Context())
		n.shutDown(t.Context())
		for _, s := range n.reopen() {
			c := s.Containers[0]
			if s.Running || c.Exit == nil || c.Exit.Code != want[c.ID] || n.logs(c, runtime.LogOptions{}) == "" {
				t.Errorf("adopted %+v with exit %+v", s, c.Exit)
			}
			delete(want, c.ID)
		}
		if len(want) > 0 {
			t.Errorf("not adopted: %v", want)
		}
	})
}

func TestContainersStayUnderTheFirstCgroup(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		// On v1 a process may be in a different place in each hierarchy.
		home := n.cgroups.base[:1]
		start := home.Child("first")
		n.shutDown(t.Context())
		check(t, errors.Join(start.Create(), home.Delegate(), start.Add(os.Getpid())))
		n.reopen()
		n.output(newPod("exit 0"))
		check(t, errors.Join(n.Close(), home.Child("second").Create(), home.Child("second").Add(os.Getpid())))
		killAndWait(t, n.link.current().PID())

		n.reopen()
		c := n.startReady(newPod(""))
		places := read(t, fmt.Sprintf("/proc/%d/cgroup", n.pid(c)))
		if strings.Count(places, "/first/proa-"+n.config.ID+"/") != 1 || strings.Contains(places, "second") {
			t.Errorf("the container is in:\n%s", places)
		}
		n.shutDown(t.Context())
		if home.Unified() {
			home = home.Child("proa-host") // A v2 group with limited children holds no process.
		}
		check(t, errors.Join(home.Create(), home.Add(os.Getpid())))
	})
}

const victimVariable = "PROA_TEST_VICTIM"

// beVictim starts and removes Pods until it is killed. It prints each container it leaves running.
// Its second argument gives the others user and process namespaces.
func beVictim(dir string) {
	must := func(_ any, err error) {
		if err != nil {
			panic(err)
		}
	}
	ctx := context.Background()
	images, err := image.Open(filepath.Join(filepath.Dir(dir), "images"))
	must(nil, err)
	app, _, err := images.FindImage(ctx, testImage)
	must(nil, err)
	r, err := New(Config{Dir: dir, ID: os.Args[1], Images: images, Network: &loopbackNetwork{}})
	must(nil, err)
	for keep := true; ; keep = !keep {
		pod := newPod("sleep")
		pod.Spec.ShareProcessNamespace, pod.Spec.HostUsers = new(!keep && os.Args[2] == "true"), new(keep || os.Args[2] != "true")
		must(r.StartSandbox(ctx, sandboxSpec(pod)))
		c, err := r.StartContainer(ctx, containerSpec(pod, app))
		must(nil, err)
		if keep {
			fmt.Println(c.ID)
		} else {
			must(nil, r.RemoveSandbox(ctx, pod.UID))
		}
	}
}

func TestKilledAtAnyStep(t *testing.T) {
	n := newNode(t)
	for round := range 12 {
		check(t, n.Close())
		victim := exec.Command("/proc/self/exe", n.config.ID, fmt.Sprint(round%2 == 1))
		victim.Env, victim.Stderr = append(os.Environ(), victimVariable+"="+n.config.Dir), os.Stderr
		stdout, err := victim.StdoutPipe()
		check(t, err)
		check(t, victim.Start())
		kept := map[string]bool{}
		for lines := bufio.NewScanner(stdout); lines.Scan(); kept[lines.Text()] = true {
			// This only varies the step at which it dies.
			time.AfterFunc(time.Duration(round*round)*400*time.Microsecond, func() { _ = victim.Process.Kill() })
		}
		expect(t, fmt.Sprint(victim.Wait()), "killed")

		for _, s := range n.reopen() {
			for _, c := range s.Containers {
				if c.Exit == nil && s.Running {
					delete(kept, c.ID)
				} else if c.Exit == nil || c.Exit.Code != 137 {
					t.Errorf("round %d: adopted %+v with exit %+v", round, s, c.Exit)
				}
			}
			check(t, n.RemoveSandbox(t.Context(), s.Pod))
		}
		if left, _ := filepath.Glob(filepath.Dir(n.Runtime.config.LogDir) + "/*/*"); len(left) > 0 {
			t.Fatalf("round %d: logs are left: %q", round, left)
		}
		if left := processes(); len(kept) > 0 || len(left) != 1 {
			t.Fatalf("round %d: not adopted: %v; running: %q", round, kept, left)
		}
	}
}
