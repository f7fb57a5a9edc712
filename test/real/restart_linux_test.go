package real

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/testhost"
)

const gated = `apiVersion: v1
kind: Pod
metadata: {name: gated}
spec:
  volumes: [{name: host, hostPath: {path: HOST}}]
  initContainers: [{name: init, image: images.test/app:1, args: [cat, /host/gate], volumeMounts: [{name: host, mountPath: /host}]}]
  containers: [{name: app, image: images.test/app:1}]`

func TestInitContainersComeFirstInANewSandboxThoughProaIsKilled(t *testing.T) {
	c := realCluster(t)
	gate := filepath.Join(t.TempDir(), "gate")
	c.check(os.WriteFile(gate, nil, 0o644))
	c.apply(strings.Replace(gated, "HOST", filepath.Dir(gate), 1))
	c.awaitPod("gated", "ready", ready)
	c.run("down")
	c.check(os.Remove(gate))

	var restarts int32
	for range 2 {
		c.up()
		pod := c.awaitPod("gated", "held up", func(pod *corev1.Pod) bool {
			first := pod.Status.InitContainerStatuses[0]
			return first.RestartCount > restarts && first.State.Waiting != nil
		})
		if app := pod.Status.ContainerStatuses[0]; app.RestartCount != 0 {
			t.Fatalf("it started before its init container had succeeded: %+v", app)
		}
		restarts = pod.Status.InitContainerStatuses[0].RestartCount
		c.signal(syscall.SIGKILL)
	}
}

func TestANodeInMemoryDoesNotTakeOverAStoredCluster(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	c.up()
	c.run("down")
	refused(t, c.command("up", "--detach", "--port", "0", "--in-memory"), "holds a stored cluster", "--data-dir")
}

func TestUnderNohupAHangupIsIgnored(t *testing.T) {
	c := newCluster(t)
	up := exec.Command("nohup", must(program()), "up", "--data-dir", c.dir, "--port", "0", "--sim-nodes", "1")
	lines := bufio.NewScanner(must(up.StdoutPipe()))
	c.check(up.Start())
	for lines.Scan() && !strings.Contains(lines.Text(), "Ctrl-C") {
		t.Log(lines.Text())
	}
	c.check(up.Process.Signal(syscall.SIGHUP))
	c.run("status")
	c.run("down")
	c.check(up.Wait())
}

func TestTheNextHolderForgetsAKilledProcess(t *testing.T) {
	c := newCluster(t)
	c.up("--sim-nodes", "1")
	c.signal(syscall.SIGKILL)
	dir := must(datadir.Open(c.dir))
	defer must(dir.Lock())()
	if _, err := os.Stat(dir.Path(datadir.Process)); !os.IsNotExist(err) {
		t.Errorf("down would signal whatever has its number now: %v", err)
	}
}

func TestPurgeEmptiesAMountPoint(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	c.check(os.Mkdir(c.dir, 0o700))
	c.check(syscall.Mount("tmpfs", c.dir, "tmpfs", 0, ""))
	defer func() { c.check(syscall.Unmount(c.dir, syscall.MNT_DETACH)) }()
	c.up("--sim-nodes", "1")
	c.run("down", "--purge")
	if left := must(os.ReadDir(c.dir)); len(left) > 0 {
		t.Errorf("left: %v", left)
	}
}
