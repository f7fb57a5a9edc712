//go:build guest

package v2

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/hostnode/logind"
	"github.com/proa-project/proa/internal/testhost"
)

const (
	dataDir  = "/var/lib/proa"
	image    = "images.test/app:1"
	patience = 3 * time.Minute
)

func TestMain(m *testing.M) {
	if name, _ := os.Hostname(); name != "guest" || testhost.Prebuilt("proa") == "" {
		fmt.Fprintln(os.Stderr, "these tests power the machine off: run them with `make test-v2`")
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func run(t *testing.T, command ...string) string {
	t.Helper()
	output, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command, err, output)
	}
	return string(output)
}

func write(t *testing.T, path, content string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(content), 0o644))
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 500*time.Millisecond, patience, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
		t.Fatalf("never saw %s", what)
	}
}

// service is Proa, installed as its unit file says.
type service struct {
	*kubernetes.Clientset
	t *testing.T
}

func install(t *testing.T, config string) *service {
	run(t, "ln", "-sf", testhost.Prebuilt("proa"), "/usr/local/bin/proa")
	run(t, "install", "-m", "644", "../../packaging/proa.service", "/etc/systemd/system/")
	write(t, "/etc/proa/config.yaml", config)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(run(t, "journalctl", "--no-pager", "-n", "60", "-u", "proa", "-u", "systemd-logind"))
		}
	})
	run(t, "systemctl", "daemon-reload")
	s := &service{t: t}
	s.control("start")
	run(t, "proa", "image", "load", "--data-dir", dataDir, testhost.Archive(t, image))
	return s
}

// control runs a systemctl command that starts Proa, and waits for its API.
func (s *service) control(verb string) {
	run(s.t, "systemctl", verb, "proa")
	eventually(s.t, "the API", func() bool {
		config, err := clientcmd.BuildConfigFromFlags("", dataDir+"/kubeconfig")
		if err != nil {
			return false
		}
		s.Clientset = kubernetes.NewForConfigOrDie(config)
		_, err = s.CoreV1().ServiceAccounts("default").Get(s.t.Context(), "default", metav1.GetOptions{})
		return err == nil
	})
}

func (s *service) start(name, spec string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}}
	check(s.t, yaml.UnmarshalStrict([]byte(spec), &pod.Spec))
	_, err := s.CoreV1().Pods("default").Create(s.t.Context(), pod, metav1.CreateOptions{})
	check(s.t, err)
	return s.await(name, "running", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
}

func (s *service) await(name, what string, passes func(*corev1.Pod) bool) (pod *corev1.Pod) {
	s.t.Helper()
	eventually(s.t, name+" "+what, func() bool {
		var err error
		pod, err = s.CoreV1().Pods("default").Get(s.t.Context(), name, metav1.GetOptions{})
		return err == nil && passes(pod)
	})
	return pod
}

func TestPodsOutliveARestartOfTheUnit(t *testing.T) {
	const spec = "containers: [{name: app, image: " + image + ", resources: {limits: {cpu: 1, memory: 64Mi}}}]"
	s := install(t, "")
	t.Cleanup(func() { _ = exec.Command("systemctl", "stop", "proa").Run() }) // The next test starts it anew.
	pod := s.start("old", spec)
	group := "/sys/fs/cgroup/system.slice/proa.service/proa-*/pod" + string(pod.UID) + "/*/"
	state := func() string {
		return run(t, "sh", "-c", "cat "+group+"cgroup.procs "+group+"cpu.max "+group+"memory.max "+group+"memory.swap.max")
	}
	before := state()
	if !strings.HasSuffix(before, "\n100000 100000\n67108864\n0\n") {
		t.Errorf("the container's processes and limits:\n%s", before)
	}

	run(t, "systemctl", "daemon-reload")
	s.control("restart")
	s.start("new", "containers: [{name: app, image: "+image+"}]")
	if after := state(); after != before {
		t.Errorf("the container's processes and limits went from\n%sto\n%s", before, after)
	}
	if status := s.await("old", "there", func(*corev1.Pod) bool { return true }).Status.ContainerStatuses[0]; status.RestartCount != 0 || !status.Ready {
		t.Errorf("its status: %+v", status)
	}

	run(t, "systemctl", "stop", "proa")
	run(t, "proa", "down", "--purge", "--data-dir", dataDir)
	if left, _ := filepath.Glob(group); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}

func TestAShortInhibitDelayIsTold(t *testing.T) {
	lock, err := logind.Inhibit(time.Hour, func(bool) { t.Error("no shutdown has begun") })
	check(t, err)
	if short := fmt.Sprint(lock.Shortfall()); lock.Delay != 5*time.Second || !strings.Contains(short, "InhibitDelayMaxSec=3600") {
		t.Errorf("it waits %v: %s", lock.Delay, short)
	}
	if !inhibited(t) {
		t.Error("logind has no lock of ours")
	}
	check(t, lock.Close())
	eventually(t, "the lock go", func() bool { return !inhibited(t) })
}

func inhibited(t *testing.T) bool {
	return strings.Contains(run(t, "systemd-inhibit", "--list", "--no-pager"), "proa")
}

// This one must stay last.
func TestPowerOffStopsPodsFirst(t *testing.T) {
	write(t, "/etc/systemd/logind.conf.d/proa.conf", "[Login]\nInhibitDelayMaxSec=600\n")
	run(t, "systemctl", "restart", "systemd-logind")
	write(t, "/etc/proa/kubelet.yaml", "{apiVersion: kubelet.config.k8s.io/v1beta1, kind: KubeletConfiguration, shutdownGracePeriod: 600s, shutdownGracePeriodCriticalPods: 100s}")
	s := install(t, "kubelet-config: /etc/proa/kubelet.yaml")
	s.start("first", "containers: [{name: app, image: "+image+"}]")
	// This one keeps the API up for long enough to see what became of the other.
	s.start("last", "{priorityClassName: system-cluster-critical, containers: [{name: app, image: "+image+", lifecycle: {preStop: {sleep: {seconds: 10}}}}]}")
	eventually(t, "the lock", func() bool { return inhibited(t) })

	stopping := make(chan os.Signal, 1)
	signal.Notify(stopping, syscall.SIGTERM)
	run(t, "systemctl", "poweroff", "--no-wall")
	pod := s.await("first", "ended", func(pod *corev1.Pod) bool {
		return pod.Status.ContainerStatuses[0].State.Terminated != nil && pod.Status.Reason != ""
	})
	if pod.Status.Reason != "Terminated" || pod.Status.ContainerStatuses[0].State.Terminated.ExitCode != 0 {
		t.Errorf("its status: %+v", pod.Status)
	}
	select {
	case <-stopping:
	case <-time.After(patience): // That is less than logind would wait.
		t.Error("Proa did not let the shutdown go on")
	}
}
