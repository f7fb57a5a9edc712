package oci

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/testhost"
)

func TestContainerSeesItsPod(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		expect(t, n.Version(), filepath.Base(t.Name())+"://1.")
		volume := t.TempDir()
		pod := newPod("hostname then env then id then cat /etc/hosts /etc/resolv.conf /proc/self/status /proc/net/dev then write /data/out hi then write /dev/shm/x shared then write /tmp/x private")
		output := n.output(pod, func(spec *runtime.ContainerSpec) {
			spec.Env, spec.Mounts = []string{"PATH=/bin:/opt", "A=b=c"}, []runtime.Mount{{Source: volume, Target: "/data"}}
		})
		// Under make, all processes ignore signal 32, which is the C library's own.
		expect(t, strings.Replace(output, "SigIgn:\t0000000080", "SigIgn:\t0000000000", 1), "web\nPATH=/bin:/opt\nHOSTNAME=web\nA=b=c\n", "uid=0 gid=0 groups=[0]", "[10.244.0.2] web", "nameserver 10.96.0.10",
			"\nPid:\t1\n", "CapEff:\t00000000a80425fb", "SigIgn:\t0000000000000000", "lo:")
		expect(t, read(t, volume+"/out"), "hi")

		pod.Spec.Containers[0].Args = strings.Fields("ls /tmp then cat /dev/shm/x")
		if got := n.output(pod); got != "shared" {
			t.Errorf("the Pod's next container saw %q", got)
		}

		host := newPod("hostname then cat /proc/net/dev /proc/1/cmdline")
		host.Spec.HostNetwork, host.Spec.HostPID, host.Spec.HostIPC = true, true, true
		expect(t, n.output(host), "testhost\n", "deadend:", filepath.Base(os.Args[0])+"\x00")
	})
}

func TestExits(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		n.expectExit(n.start(newPod("exit 3")), 3, "Error")

		missing := newPod("")
		missing.Spec.Containers[0].Command = []string{"/no/such/program"}
		c := n.start(missing)
		n.expectExit(c, 128, "StartError")
		expect(t, c.Exit.Message, "/no/such/program")

		c = n.startReady(newPod("echo up then sleep"))
		if n.RemoveContainer(t.Context(), c.ID) == nil {
			t.Error("removed a running container")
		}
		check(t, n.StopContainer(t.Context(), c.ID))
		n.expectExit(c, 0, "Completed")

		c = n.startReady(newPod("ignore-term then echo up then sleep"))
		check(t, n.StopContainer(t.Context(), c.ID))
		expect(t, first(n.exec(c, "echo alive")), "alive")
		check(t, n.KillContainer(t.Context(), c.ID))
		n.expectExit(c, 137, "Error")
		for range 2 {
			check(t, errors.Join(n.KillContainer(t.Context(), c.ID), n.RemoveContainer(t.Context(), c.ID)))
		}

		for _, s := range n.reopen() {
			check(t, errors.Join(n.RemoveSandbox(t.Context(), s.Pod), n.RemoveSandbox(t.Context(), s.Pod)))
		}
		if left, _ := os.ReadDir(n.podsDir()); len(left) > 0 {
			t.Errorf("left: %v", left)
		}
	})
}

func first(text string, _ int) string { return text }

func TestLimits(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		limited := func(words string) *corev1.Pod {
			pod := newPod(words)
			pod.Spec.Containers[0].Resources = corev1.ResourceRequirements{
				Requests: corev1.ResourceList{"cpu": resource.MustParse("500m")},
				Limits:   corev1.ResourceList{"cpu": resource.MustParse("1500m"), "memory": resource.MustParse("32Mi")},
			}
			return pod
		}
		files, want := "/sys/fs/cgroup/cpu/cpu.shares /sys/fs/cgroup/cpu/cpu.cfs_quota_us /sys/fs/cgroup/memory/memory.limit_in_bytes", "512\n150000\n33554432\n"
		if n.cgroups.base.Unified() {
			files, want = "/sys/fs/cgroup/cpu.max /sys/fs/cgroup/memory.max", "150000 100000\n33554432\n"
		}
		expect(t, n.output(limited("cat "+files)), want)
		n.expectExit(n.start(limited("allocate 100")), 137, "OOMKilled")

		c := n.startReady(limited("echo up then sleep"))
		if output, code := n.exec(c, "allocate 100"); code != 137 {
			t.Errorf("a command outside the container's limit ended with %d: %s", code, output)
		}
	})
}

func TestSecurityContext(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		pod := newPod("echo up then sleep")
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{
			RunAsUser: new(int64(1000)), FSGroup: new(int64(7)), SupplementalGroups: []int64{8},
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			Sysctls:        []corev1.Sysctl{{Name: "net.ipv4.tcp_fin_timeout", Value: "17"}},
		}
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
			RunAsGroup: new(int64(9)), ReadOnlyRootFilesystem: new(true), AllowPrivilegeEscalation: new(false),
			Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: []corev1.Capability{"KILL"}},
		}
		c := n.startReady(pod)
		for _, process := range []string{"1", "self"} {
			expect(t, first(n.exec(c, "cat /proc/"+process+"/status")),
				"Uid:\t1000\t", "Gid:\t9\t", "Groups:\t7 8 9 50", "CapBnd:\t0000000000000020", "NoNewPrivs:\t1", "Seccomp:\t2")
		}
		expect(t, first(n.exec(c, "cat /proc/sys/net/ipv4/tcp_fin_timeout then write /dev/stdout mine then write /tmp/x y")), "17\nmine", "read-only file system")

		// No driver has this number, which is set aside for local use: only the rules say "not permitted".
		node := "/run/device-" + n.config.ID
		check(t, unix.Mknod(node, unix.S_IFCHR|0o666, int(unix.Mkdev(60, 0))))
		device := func(spec *runtime.ContainerSpec) { spec.Mounts = []runtime.Mount{{Source: node, Target: "/device"}} }
		c = n.start(newPod("cat /device"), device)
		n.expectExit(c, 1, "Error")
		expect(t, n.logs(c, runtime.LogOptions{}), "not permitted")

		privileged := newPod("ls /dev then cat /proc/self/mounts")
		privileged.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		expect(t, n.output(privileged), "kmsg\n", "sysfs /sys sysfs rw")
		expect(t, n.output(newPod("cat /proc/self/mounts")), "sysfs /sys sysfs ro", "proc /proc/sys proc ro", " /sys/firmware ")

		unknown := newPod("")
		unknown.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "net.core.no_such_setting", Value: "9"}}}
		_, err := n.StartSandbox(t.Context(), sandboxSpec(unknown))
		expect(t, fmt.Sprint(err), "set sysctl net.core.no_such_setting")
	})
}

func TestPulledImageSetsUserDirectoryAndSignal(t *testing.T) {
	n := newNode(t)
	file, err := testhost.Image(t).ConfigFile()
	check(t, err)
	config := file.Config
	config.User, config.WorkingDir, config.StopSignal = "app", "/etc", "SIGKILL"
	changed, err := mutate.Config(testhost.Image(t), config)
	check(t, err)
	layers, err := changed.Layers()
	check(t, err)
	changed, err = mutate.AppendLayers(changed, layers...) // Overlayfs refuses a layer given twice.
	check(t, err)
	name := testhost.Registry(t) + "/app:2"
	testhost.Push(t, name, changed)
	n.image, err = n.PullImage(t.Context(), name, nil)
	check(t, err)

	c := n.startReady(newPod(""))
	expect(t, first(n.exec(c, "id then ls .")), "uid=1000 gid=1000 groups=[50 1000]", "passwd\n")
	check(t, n.StopContainer(t.Context(), c.ID))
	n.expectExit(c, 137, "Error")
}

func TestExec(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		c := n.startReady(newPod(""))
		var stdout, stderr strings.Builder
		input := strings.Repeat("0123456789", 100_000)
		code, err := n.Exec(t.Context(), c.ID, strings.Fields("app cat then warn oops then exit 7"), runtime.Streams{Stdin: strings.NewReader(input), Stdout: &stdout, Stderr: &stderr})
		if err != nil || code != 7 || stdout.String() != input || stderr.String() != "oops\n" {
			t.Errorf("code %d, error %v, %d bytes, stderr %q", code, err, stdout.Len(), stderr.String())
		}
		_, err = n.Exec(t.Context(), c.ID, []string{"no-such-program"}, runtime.Streams{})
		expect(t, fmt.Sprint(err), "no-such-program")

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		keys, typed := io.Pipe()
		screen, shown := io.Pipe()
		sizes, result := make(chan runtime.TerminalSize), make(chan error)
		go func() {
			_, err := n.Exec(ctx, c.ID, strings.Fields("app size then sleep"), runtime.Streams{Terminal: true, Stdin: keys, Stdout: shown, Resize: sizes})
			result <- err
		}()
		for range 2 { // Once the second is taken, the first is applied.
			select {
			case sizes <- runtime.TerminalSize{Width: 101, Height: 33}:
			case err := <-result:
				t.Fatal(err)
			}
		}
		_, err = io.WriteString(typed, "\n")
		check(t, errors.Join(err, typed.Close()))
		lines := bufio.NewScanner(screen)
		lines.Scan() // the echo of what was typed
		if !lines.Scan() || lines.Text() != "101x33" {
			t.Errorf("the terminal shows %q", lines.Text())
		}
		cancel()
		if err := <-result; !errors.Is(err, context.Canceled) || strings.Contains(fmt.Sprint(processes()), "app size") {
			t.Errorf("after cancelling: %v, with %q", err, processes())
		}
	})
}

func TestContainerWithTerminalAndInput(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		for _, terminal := range []bool{false, true} {
			pod := newPod("echo up then cat")
			pod.Spec.Containers[0].Stdin, pod.Spec.Containers[0].TTY = true, terminal
			c := n.startReady(pod)
			if got := strings.Contains(first(n.exec(c, "ls /dev/pts")), "0\n"); got != terminal {
				t.Errorf("has a terminal: %v, want %v", got, terminal)
			}
			check(t, n.KillContainer(t.Context(), c.ID))
			n.expectExit(c, 137, "Error")
			expect(t, n.logs(c, runtime.LogOptions{}), "up\n")
		}
	})
}

func TestDial(t *testing.T) {
	n := newNode(t)
	c := n.startReady(newPod("serve 80"))
	conn, err := n.Dial(t.Context(), c.Pod, 80)
	check(t, err)
	_, err = io.WriteString(conn, "GET /hostname HTTP/1.0\r\n\r\n")
	check(t, err)
	answer, err := io.ReadAll(conn)
	check(t, errors.Join(err, conn.Close()))
	expect(t, string(answer), "\r\n\r\nweb\n")
	_, err = n.Dial(t.Context(), c.Pod, 81)
	expect(t, fmt.Sprint(err), "connection refused")
}
