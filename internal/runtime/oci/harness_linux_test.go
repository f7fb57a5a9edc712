package oci

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/runtime/image"
	"github.com/proa-project/proa/internal/testhost"
)

const testImage = "images.test/app:1"

var patience = testhost.Patience(30 * time.Second)

func TestMain(m *testing.M) {
	if dir := os.Getenv(victimVariable); dir != "" {
		beVictim(dir)
	}
	if os.Args[0] == standInName {
		beStandIn()
	}
	testhost.Main(m)
}

// loopbackNetwork gives each Pod its loopback and a nominal address.
type loopbackNetwork struct {
	connected sync.Map
}

func (n *loopbackNetwork) Connect(_ context.Context, name runtime.PodName, path string) ([]netip.Addr, error) {
	pod := name.UID
	n.connected.Store(pod, true)
	namespace, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer closeAll(namespace)
	return []netip.Addr{netip.MustParseAddr("10.244.0.2")}, visit([]string{"net"}, func() error {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return err
		}
		return netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1}})
	})
}

func (n *loopbackNetwork) Disconnect(_ context.Context, pod types.UID) error {
	n.connected.Delete(pod)
	return nil
}

// node is a runtime on the test host. When the test ends it is shut down, and must leave nothing.
type node struct {
	*Runtime
	t       testing.TB
	config  Config
	network *loopbackNetwork
	image   runtime.Image
	exits   sync.Map // A channel for each container's ID.
}

// useEngine leaves one engine on PATH, and reports whether that is installed and works here.
func useEngine(t testing.TB, name string) bool {
	testhost.Require(t)
	testhost.Image(t) // Building it needs the whole PATH.
	path, err := exec.LookPath(name)
	if err != nil {
		return false
	}
	dir := t.TempDir()
	check(t, os.Symlink(path, filepath.Join(dir, name)))
	whole := os.Getenv("PATH")
	t.Setenv("PATH", dir)
	if Check() != nil {
		t.Setenv("PATH", whole)
		return false
	}
	return true
}

// eachEngine runs a test with each engine that this machine has.
func eachEngine(t *testing.T, test func(*testing.T, *node)) {
	testhost.Require(t)
	check(t, Check())
	whole := os.Getenv("PATH")
	for _, name := range []string{"crun", "runc"} {
		if useEngine(t, name) {
			t.Run(name, func(t *testing.T) { test(t, newNode(t)) })
		}
		t.Setenv("PATH", whole)
	}
}

func newNode(t testing.TB) *node {
	testhost.Require(t)
	// Too deep for a socket's address.
	dir := filepath.Join(t.TempDir(), strings.Repeat("very_deep ", 12))
	n := &node{t: t, network: &loopbackNetwork{}}
	n.config = configFor(t, dir, rand.Text()[:8], n.network)
	archive, err := os.Open(testhost.Archive(t, testImage))
	check(t, err)
	defer closeAll(archive)
	_, err = n.config.Images.Load(t.Context(), archive)
	check(t, err)
	n.image, _, err = n.config.Images.FindImage(t.Context(), testImage)
	check(t, err)
	n.reopen()
	t.Cleanup(func() {
		ended, end := context.WithCancel(context.Background())
		end()
		n.shutDown(ended)
	})
	return n
}

func configFor(t testing.TB, dir, id string, network runtime.Network) Config {
	images, err := image.Open(filepath.Join(dir, "images"))
	check(t, err)
	return Config{Dir: filepath.Join(dir, "runtime"), ID: id, Images: images, Network: network, Settings: runtime.Settings{CPUPeriod: 100 * time.Millisecond}}
}

// reopen replaces the runtime, as a restart of Proa does, and returns what that adopts.
func (n *node) reopen() []runtime.Sandbox {
	n.t.Helper()
	if n.Runtime != nil {
		check(n.t, n.Close())
	}
	r, err := New(n.config)
	check(n.t, err)
	n.Runtime = r
	sandboxes, err := n.Adopt(n.t.Context(), func(c runtime.Container) { n.exitOf(c.ID) <- *c.Exit })
	check(n.t, err)
	return sandboxes
}

func (n *node) shutDown(ctx context.Context) {
	n.t.Helper()
	check(n.t, n.Close())
	check(n.t, Shutdown(ctx, n.config))
	if mounts := read(n.t, "/proc/self/mountinfo"); strings.Contains(mounts, "very_deep") {
		n.t.Errorf("mounts are left:\n%s", mounts)
	}
	if host, _ := cgroup.Current(); host.Child("proa-" + n.config.ID).Exists() {
		n.t.Error("cgroups are left")
	}
	if left, _ := filepath.Glob("/run/proa-*"); len(left) > 0 {
		n.t.Errorf("stages are left: %q", left)
	}
	if left := processes(); len(left) > 0 {
		n.t.Errorf("processes are left: %q", left)
	}
	n.network.connected.Range(func(pod, _ any) bool {
		n.t.Errorf("Pod %s is still connected", pod)
		return true
	})
}

// processes lists the live ones on the test host, other than its init and the tests.
func processes() []string {
	var found []string
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		line, _ := os.ReadFile(path)
		if len(line) > 0 && path != "/proc/1/cmdline" && path != fmt.Sprintf("/proc/%d/cmdline", os.Getpid()) {
			found = append(found, strings.ReplaceAll(string(line), "\x00", " "))
		}
	}
	return found
}

func (n *node) exitOf(id string) chan runtime.Exit {
	exit, _ := n.exits.LoadOrStore(id, make(chan runtime.Exit, 1))
	return exit.(chan runtime.Exit)
}

// newPod has one container, which runs the test image with the given words.
func newPod(words string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "web", UID: types.UID(rand.Text())},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Args: strings.Fields(words)}}},
	}
}

func sandboxSpec(pod *corev1.Pod) runtime.SandboxSpec {
	return runtime.SandboxSpec{
		Pod: pod, Hostname: pod.Name, ResolvConf: []byte("nameserver 10.96.0.10\n"),
		Hosts: func(addresses []netip.Addr) []byte { return fmt.Appendln(nil, addresses, pod.Name) },
	}
}

func containerSpec(pod *corev1.Pod, image runtime.Image) runtime.ContainerSpec {
	c := &pod.Spec.Containers[0]
	return runtime.ContainerSpec{Pod: pod, Container: c, Note: "r1", Image: image, Command: c.Command, Args: c.Args}
}

func (n *node) start(pod *corev1.Pod, changes ...func(*runtime.ContainerSpec)) runtime.Container {
	n.t.Helper()
	sandbox, err := n.StartSandbox(n.t.Context(), sandboxSpec(pod))
	check(n.t, err)
	spec := containerSpec(pod, n.image)
	spec.Attempt = int32(len(sandbox.Containers))
	for _, change := range changes {
		change(&spec)
	}
	c, err := n.StartContainer(n.t.Context(), spec)
	check(n.t, err)
	return c
}

// startReady starts a Pod that prints something when it is ready, and waits for that.
func (n *node) startReady(pod *corev1.Pod) runtime.Container {
	n.t.Helper()
	c := n.start(pod)
	if n.logs(c, runtime.LogOptions{Follow: true, LimitBytes: new(int64(1))}) == "" {
		n.t.Fatalf("it ended without a word: %+v", n.wait(c))
	}
	return c
}

func (n *node) wait(c runtime.Container) runtime.Exit {
	n.t.Helper()
	if c.Exit != nil {
		return *c.Exit
	}
	select {
	case exit := <-n.exitOf(c.ID):
		return exit
	case <-time.After(patience):
		n.t.Fatal("the container did not end")
		return runtime.Exit{}
	}
}

func (n *node) expectExit(c runtime.Container, code int32, reason string) {
	n.t.Helper()
	if exit := n.wait(c); exit.Code != code || exit.Reason != reason {
		n.t.Fatalf("got %+v, want code %d and reason %s; output:\n%s", exit, code, reason, n.logs(c, runtime.LogOptions{}))
	}
}

// output runs a Pod to completion.
func (n *node) output(pod *corev1.Pod, changes ...func(*runtime.ContainerSpec)) string {
	n.t.Helper()
	c := n.start(pod, changes...)
	n.expectExit(c, 0, "Completed")
	return n.logs(c, runtime.LogOptions{})
}

func (n *node) logs(c runtime.Container, options runtime.LogOptions) string {
	n.t.Helper()
	ctx, cancel := context.WithTimeout(n.t.Context(), patience)
	defer cancel()
	var out strings.Builder
	check(n.t, n.Logs(ctx, c.ID, options, &out))
	return out.String()
}

// exec runs the test program in a container, and returns its output and error together.
func (n *node) exec(c runtime.Container, words string) (string, int) {
	n.t.Helper()
	var stdout, stderr strings.Builder
	code, err := n.Exec(n.t.Context(), c.ID, strings.Fields("app "+words), runtime.Streams{Stdout: &stdout, Stderr: &stderr})
	check(n.t, err)
	return stdout.String() + stderr.String(), code
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func expect(t testing.TB, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("missing %q in:\n%s", part, got)
		}
	}
}
