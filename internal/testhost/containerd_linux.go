package testhost

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// PauseImage is the test image under another name, with arguments that make it sleep.
const PauseImage = "images.test/pause:1"

const (
	bridge, forwardingFile = "cni0", "/proc/sys/net/ipv4/ip_forward"

	containerdConfig = `version = 2
root = "%[1]s/root"
state = "%[2]s/state"
grpc = {address = "%[2]s/containerd.sock"}
[plugins."io.containerd.internal.v1.opt"]
path = "%[1]s/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "` + PauseImage + `"
restrict_oom_score_adj = true
enable_unprivileged_ports = true
enable_unprivileged_icmp = true
cni = {bin_dir = "%[3]s", conf_dir = "%[1]s/cni"}
`
	cniConfig = `{"cniVersion": "1.0.0", "name": "pods", "plugins": [{
  "type": "bridge", "bridge": "` + bridge + `", "isDefaultGateway": true, "hairpinMode": true,
  "ipam": {"type": "host-local", "subnet": "10.244.0.0/24", "dataDir": "%s/ipam"}}]}`
)

// Containerd is one that runs on the private host for the length of a test. Only one may at a time.
type Containerd struct {
	// Endpoint is its socket, as a URL.
	Endpoint string
	// Pods is a client of its CRI.
	Pods cri.RuntimeServiceClient

	t           testing.TB
	dir, socket string
	conn        *grpc.ClientConn
	process     *exec.Cmd
}

// lacks skips a test for want of something, or fails it when CI=true.
func lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("needs " + what)
	}
	t.Skip("needs " + what)
}

// Needs is Require for a test that also runs some programs.
func Needs(t testing.TB, programs ...string) {
	t.Helper()
	Require(t)
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			lacks(t, program)
		}
	}
}

// CNIPlugins returns their directory, to a test that has the private host.
func CNIPlugins(t testing.TB) string {
	t.Helper()
	Require(t)
	for _, dir := range []string{"/usr/lib/cni", "/usr/libexec/cni", "/opt/cni/bin"} {
		if unix.Access(dir+"/bridge", unix.X_OK) == nil {
			return dir
		}
	}
	lacks(t, "the CNI plugins")
	return ""
}

// StartContainerd starts one with a bridge for its Pods.
func StartContainerd(t testing.TB) *Containerd {
	t.Helper()
	plugins := CNIPlugins(t)
	Needs(t, "containerd")
	state, err := os.MkdirTemp("/run", "containerd-") // A socket's path must be short.
	c := &Containerd{Endpoint: "unix://" + state + "/containerd.sock", t: t, dir: t.TempDir(), socket: state + "/containerd.sock"}
	c.check(err)
	forwarding, err := os.ReadFile(forwardingFile)
	c.check(errors.Join(err, os.Mkdir(c.dir+"/cni", 0o700),
		os.WriteFile(c.dir+"/cni/pods.conflist", fmt.Appendf(nil, cniConfig, c.dir), 0o600),
		os.WriteFile(c.dir+"/config.toml", fmt.Appendf(nil, containerdConfig, c.dir, state, plugins), 0o600)))
	t.Cleanup(func() {
		c.kill()
		if log, _ := os.ReadFile(c.dir + "/log"); t.Failed() {
			t.Logf("containerd's log:\n%s", log)
		}
		// The bridge plugin leaves these behind.
		_ = netlink.LinkDel(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: bridge}})
		c.check(errors.Join(os.WriteFile(forwardingFile, forwarding, 0), os.RemoveAll(state)))
	})
	c.conn, err = grpc.NewClient(c.Endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
	c.check(err)
	t.Cleanup(func() { _ = c.conn.Close() })
	c.Pods = cri.NewRuntimeServiceClient(c.conn)
	c.launch()

	pause, err := mutate.Config(Image(t), v1.Config{Entrypoint: []string{"/bin/app", "sleep"}})
	c.check(err)
	archive := filepath.Join(c.dir, "pause.tar")
	c.check(tarball.WriteToFile(archive, reference(t, PauseImage), pause))
	c.Run("images", "import", archive)
	c.warmUp()
	c.check(os.MkdirAll(state+"/state/io.containerd.grpc.v1.cri/containers", 0o755)) // The first container leaves this.
	return c
}

// warmUp runs a sandbox, so that what the first one leaves on the host is there before a test looks.
func (c *Containerd) warmUp() {
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience(time.Minute))
	defer cancel()
	c.await()
	made, err := c.Pods.RunPodSandbox(ctx, &cri.RunPodSandboxRequest{Config: &cri.PodSandboxConfig{
		Metadata: &cri.PodSandboxMetadata{Name: "first", Uid: "first"}, Linux: &cri.LinuxPodSandboxConfig{CgroupParent: "/"},
	}})
	c.check(err)
	_, err = c.Pods.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: made.PodSandboxId})
	c.check(err)
}

// await returns once CRI is served and knows PauseImage, which comes a moment after the rest.
func (c *Containerd) await() {
	c.t.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		found, err := cri.NewImageServiceClient(c.conn).ImageStatus(c.t.Context(), &cri.ImageStatusRequest{Image: &cri.ImageSpec{Image: PauseImage}})
		if found.GetImage() != nil {
			return
		}
		if time.Since(began) > Patience(time.Minute) {
			c.t.Fatalf("containerd never served %s: %v", PauseImage, err)
		}
	}
}

func (c *Containerd) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("containerd: %v", err)
	}
}

// Restart kills it and starts it again, which leaves its containers running.
func (c *Containerd) Restart() {
	c.t.Helper()
	c.kill()
	c.launch()
	c.await()
}

func (c *Containerd) launch() {
	c.t.Helper()
	log, err := os.OpenFile(c.dir+"/log", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	c.check(err)
	defer func() { _ = log.Close() }()
	c.process = exec.Command("containerd", "--config", c.dir+"/config.toml", "--log-level", "warn")
	c.process.Stderr = log
	c.check(c.process.Start())
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		_, err := os.Stat(c.socket)
		if !errors.Is(err, fs.ErrNotExist) || time.Since(began) > Patience(time.Minute) {
			c.check(err)
			break
		}
	}
	c.Run("version")
}

func (c *Containerd) kill() {
	if c.process != nil && c.process.Process != nil {
		_, _, _ = c.process.Process.Kill(), c.process.Wait(), os.Remove(c.socket)
	}
	c.process = nil
}

// Command returns one of ctr, in the namespace that CRI uses.
func (c *Containerd) Command(args ...string) *exec.Cmd {
	return exec.Command("ctr", append([]string{"--address", c.socket, "--namespace", "k8s.io"}, args...)...)
}

// Run runs a command of ctr and returns its output.
func (c *Containerd) Run(args ...string) string {
	c.t.Helper()
	output, err := c.Command(args...).CombinedOutput()
	if err != nil {
		c.t.Fatalf("ctr %v: %v\n%s", args, err, output)
	}
	return string(output)
}
