package oci

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
)

// eventually polls for what the kernel does not announce.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	ticker, timeout := time.NewTicker(5*time.Millisecond), time.After(patience)
	defer ticker.Stop()
	for !holds() {
		select {
		case <-ticker.C:
		case <-timeout:
			t.Fatalf("never saw %s", what)
		}
	}
}

func running(words string) func(*runtime.ContainerSpec) {
	return func(spec *runtime.ContainerSpec) { spec.Args = strings.Fields(words) }
}

func (n *node) refusal(pod *corev1.Pod, changes ...func(*runtime.ContainerSpec)) string {
	_, err := n.StartSandbox(n.t.Context(), sandboxSpec(pod))
	if err == nil {
		spec := containerSpec(pod, n.image)
		for _, change := range changes {
			change(&spec)
		}
		_, err = n.StartContainer(n.t.Context(), spec)
	}
	return fmt.Sprint(err)
}

func TestSharedProcessNamespace(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		pod := newPod("readlink /proc/self/ns/pid then sleep")
		pod.Spec.ShareProcessNamespace = new(true)
		c := n.startReady(pod)
		eventually(t, "the pause program", func() bool { return first(n.exec(c, "cat /proc/1/comm")) == "pause\n" })
		if adopted := n.reopen(); len(adopted[0].Containers) != 1 {
			t.Errorf("adopted %+v", adopted)
		}
		expect(t, n.output(pod, running("readlink /proc/self/ns/pid then cat /proc/1/status")),
			n.logs(c, runtime.LogOptions{}), "Name:\tpause", "Uid:\t65535", "CapBnd:\t0000000000000000", "Seccomp:\t2")

		orphan := strings.TrimSpace(first(n.exec(c, "run orphan sleep 50ms")))
		eventually(t, "the orphan reaped", func() bool {
			_, code := n.exec(c, "ls /proc/"+orphan)
			return code != 0
		})

		killAndWait(t, n.link.current().PID())
		n.expectExit(c, 255, "Unknown")
		<-n.container(c.ID).sandbox.pause.ended
		if status := n.output(pod, running("cat /proc/self/status")); strings.Contains(status, "\nPid:\t1\n") {
			t.Error("the next container has no pause container before it")
		}
		check(t, n.StopSandbox(t.Context(), pod.UID))
		if left := processes(); slices.Contains(left, "/pause ") {
			t.Errorf("left %q", left)
		}
	})
}

func TestTarget(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		pod := newPod("echo up then sleep")
		c := n.startReady(pod)
		target := func(spec *runtime.ContainerSpec) { spec.Target = c.ID }
		expect(t, n.output(pod, running("cat /proc/1/cmdline"), target), "echo\x00up")
		expect(t, n.refusal(newPod(""), target), "invalid target container")
	})
}

func TestUserNamespace(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		ownUsers := func() *corev1.Pod {
			pod := newPod("cat /proc/self/uid_map")
			pod.Spec.HostUsers = new(false)
			return pod
		}
		pod, volume := ownUsers(), t.TempDir()
		pod.Spec.ShareProcessNamespace, pod.Spec.Containers[0].TerminationMessagePath = new(true), "/dev/termination-log"
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{Sysctls: []corev1.Sysctl{{Name: "kernel.shm_rmid_forced", Value: "1"}}}
		ids := n.output(pod)
		if fields := strings.Fields(ids); fields[0] != "0" || fields[1] == "0" || fields[2] != "65536" || n.output(ownUsers()) == ids {
			t.Errorf("the range %q is not the Pod's own", ids)
		}
		n.shutDown(t.Context())
		n.reopen()
		c := n.start(pod, running("echo up then sleep"), mounting(runtime.Mount{Source: volume, Target: "/data"}, runtime.Mount{Image: &n.image, Target: "/image"}))
		expect(t, first(n.exec(c, "cat /proc/self/uid_map /proc/sys/kernel/shm_rmid_forced then hostname then write /etc/passwd x then write /new x then write /data/out x"+
			" then write /etc/hosts x then write /dev/shm/x x then owner /bin/app then owner /new then owner /data/out then owner /image/bin/app")),
			ids+"1\nweb\n0:0\n0:0\n0:0\n0:0\n")
		var made unix.Stat_t
		if err := unix.Stat(volume+"/out", &made); err != nil || made.Uid != 0 {
			t.Errorf("in the volume: owner %d, %v", made.Uid, err)
		}
		expect(t, read(t, fmt.Sprintf("/proc/%d/status", n.pid(c))), "Uid:\t"+strings.Fields(ids)[1])
	})
}

func TestSeccompProfiles(t *testing.T) {
	n := newNode(t)
	n.config.SeccompDir, n.config.SeccompDefault = t.TempDir(), true
	n.reopen()
	profile := `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["getgroups"], "action": "SCMP_ACT_ERRNO"}]}`
	check(t, errors.Join(os.WriteFile(n.config.SeccompDir+"/mine.json", []byte(profile), 0o600), os.WriteFile(n.config.SeccompDir+"/empty.json", []byte("{}"), 0o600)))
	under := func(kind corev1.SeccompProfileType, file, words string) *corev1.Pod {
		pod := newPod(words)
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: kind, LocalhostProfile: &file}}
		return pod
	}
	expect(t, n.output(newPod("cat /proc/self/status")), "Seccomp:\t2")
	expect(t, n.output(under("Unconfined", "", "cat /proc/self/status")), "Seccomp:\t0")
	c := n.start(under("Localhost", "mine.json", "id"))
	n.expectExit(c, 1, "Error")
	expect(t, n.logs(c, runtime.LogOptions{}), "not permitted")
	for file, want := range map[string]string{"absent.json": "cannot load seccomp profile", "../mine.json": "within", "empty.json": "no defaultAction"} {
		expect(t, n.refusal(under("Localhost", file, "")), want)
	}
}

func TestAppArmor(t *testing.T) {
	n := newNode(t)
	under := func(kind corev1.AppArmorProfileType, name, words string) *corev1.Pod {
		pod := newPod(words)
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{
			AppArmorProfile: &corev1.AppArmorProfile{Type: kind, LocalhostProfile: &name},
			Capabilities:    &corev1.Capabilities{Add: []corev1.Capability{"SYS_ADMIN"}},
		}
		return pod
	}
	n.output(under("Unconfined", "", "mount /tmp"))
	if !n.Features().AppArmor {
		expect(t, n.refusal(under("RuntimeDefault", "", "")), "apparmor is not supported")
		return
	}
	expect(t, n.output(newPod("cat /proc/self/attr/current")), n.appArmor.name+" (enforce)")
	n.expectExit(n.start(under("RuntimeDefault", "", "mount /tmp")), 1, "Error")
	n.expectExit(n.start(under("Localhost", n.appArmor.name, "mount /tmp")), 1, "Error")
	expect(t, n.refusal(under("Localhost", "absent", "")), "apparmor profile not found absent")
	if n.shutDown(t.Context()); appArmorHas(n.appArmor.name) {
		t.Error("the profile is left")
	}
}

func TestSysctlsStayInThePod(t *testing.T) {
	pod := newPod("")
	pod.Spec.HostIPC = true
	for name, want := range map[string]string{
		"net.core.somaxconn": "net/core/somaxconn", "net.ipv4.conf.eth0/1.forwarding": "net/ipv4/conf/eth0.1/forwarding",
		"net/ipv4/conf/eth0.1/forwarding": "net/ipv4/conf/eth0.1/forwarding", "kernel.domainname": "kernel/domainname",
		"net/../kernel/panic": "", "net.//.kernel.panic": "", "/net/core/somaxconn": "", "vm.swappiness": "", "kernel.shmmax": "", "": "",
	} {
		if got, err := sysctlPath(pod, name); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", name, got, err)
		}
	}
}

func TestStrictGroupsAndUnmaskedProc(t *testing.T) {
	pod := newPod("id then cat /proc/self/mounts")
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(1000)), SupplementalGroupsPolicy: new(corev1.SupplementalGroupsPolicyStrict)}
	pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{ProcMount: new(corev1.UnmaskedProcMount)}
	if got := newNode(t).output(pod); !strings.Contains(got, "groups=[1000]") || strings.Contains(got, " /proc/") {
		t.Errorf("got:\n%s", got)
	}
}

func TestHandlers(t *testing.T) {
	n := newNode(t)
	n.config.HandlerDir = t.TempDir()
	calls := filepath.Join(t.TempDir(), "calls")
	// It claims to be no known engine unless it is crun, which needs its own cgroups on v1.
	script := fmt.Sprintf("#!/bin/sh\necho \"$*\" >>%s\n[ \"$1\" = --version ] && [ %s != crun ] && exit\nexec %s \"$@\"\n", calls, n.engine.family(), n.engine.Path)
	check(t, os.WriteFile(n.config.HandlerDir+"/special", []byte(script), 0o700))
	n.reopen()
	if !slices.ContainsFunc(n.Features().Handlers, func(h corev1.NodeRuntimeHandler) bool { return h.Name == "special" }) {
		t.Errorf("has %+v", n.Features())
	}
	pod := newPod("echo handled")
	spec := sandboxSpec(pod)
	for _, spec.Handler = range []string{"absent", "sh", "..", "../" + filepath.Base(n.config.HandlerDir) + "/special"} {
		_, err := n.StartSandbox(t.Context(), spec)
		expect(t, fmt.Sprint(err), fmt.Sprintf("no runtime for %q is configured", spec.Handler))
	}
	spec.Handler = "special"
	_, err := n.StartSandbox(t.Context(), spec)
	check(t, err)
	n.reopen()
	expect(t, n.output(pod), "handled")
	check(t, n.RemoveSandbox(t.Context(), pod.UID))
	if expect(t, read(t, calls), " run "); !n.engine.OwnCgroups && n.engine.family() != "crun" {
		expect(t, read(t, calls), " delete --force ")
	}
}
