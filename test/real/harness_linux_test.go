// Package real tests the proa program as users run it, with real containers on a private host.
package real

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/remotecommand"
	watchtools "k8s.io/client-go/tools/watch"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/testetcd"
	"github.com/proa-project/proa/internal/testhost"
)

const appImage = "images.test/app:1"

var patience = testhost.Patience(time.Minute)

func TestMain(m *testing.M) {
	leaveOutWhatContainerdCannotPass()
	_, _ = testetcd.Program() // while there is a network; the tests that need it say what went wrong
	testhost.Main(m)
}

// program builds proa where the private host has a place that ends with it. Elsewhere it
// goes where `make build` puts it.
var program = sync.OnceValues(func() (string, error) {
	if path := testhost.Prebuilt("proa"); path != "" {
		return path, nil
	}
	path := must(filepath.Abs("../../bin/proa"))
	if testhost.Available() {
		path = "/run/bin/proa"
	}
	build := exec.Command("go", "build", "-tags=grpcnotrace", "-o", path, "../../cmd/proa")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return path, nil
})

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// cluster is a data directory, and a client for whatever was last started in it.
type cluster struct {
	*kubernetes.Clientset
	t      testing.TB
	dir    string
	config *rest.Config
	// containerd is nil with the built-in runtime.
	containerd *testhost.Containerd
	// machine, if set, is the network namespace in which proa runs.
	machine *machine
}

func newCluster(t testing.TB) *cluster {
	if onContainerd {
		return newClusterOn(t, testhost.StartContainerd(t))
	}
	return newClusterOn(t, nil)
}

func newClusterOn(t testing.TB, containerd *testhost.Containerd) *cluster {
	c := &cluster{t: t, dir: filepath.Join(t.TempDir(), "data"), containerd: containerd}
	t.Cleanup(func() {
		if log, _ := os.ReadFile(filepath.Join(c.dir, "proa.log")); t.Failed() {
			t.Logf("Proa's log:\n%s", log)
		}
		_, _ = c.try("down", "--purge")
	})
	return c
}

// realCluster has a real node, and the test image on it.
func realCluster(t *testing.T) *cluster {
	testhost.Require(t)
	c := newCluster(t)
	c.up()
	c.run("image", "load", testhost.Archive(t, appImage, "images.test/app:2"))
	return c
}

func (c *cluster) command(args ...string) *exec.Cmd {
	args, instead := c.forContainerd(args)
	if instead != nil {
		return instead
	}
	command := exec.Command(must(program()), args...)
	command.Env = append(os.Environ(), "PROA_DATA_DIR="+c.dir, "KUBECONFIG=")
	return command
}

func (c *cluster) try(args ...string) (string, error) {
	var output []byte
	err := c.machine.do(func() (err error) {
		output, err = c.command(args...).CombinedOutput()
		return err
	})
	return string(output), err
}

func (c *cluster) run(args ...string) string {
	c.t.Helper()
	output, err := c.try(args...)
	if err != nil {
		c.t.Fatalf("proa %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return output
}

func (c *cluster) up(args ...string) string {
	c.t.Helper()
	output := c.run(append([]string{"up", "--detach", "--port", "0"}, args...)...)
	c.connect()
	return output
}

func (c *cluster) connect() {
	c.config = must(clientcmd.BuildConfigFromFlags("", filepath.Join(c.dir, "kubeconfig")))
	c.config.QPS, c.config.WarningHandler = -1, rest.NoWarnings{}
	c.Clientset = must(kubernetes.NewForConfig(c.config))
}

func (c *cluster) pid() int {
	var process struct{ PID int }
	c.check(json.Unmarshal(must(os.ReadFile(filepath.Join(c.dir, "process.json"))), &process))
	return process.PID
}

// signal sends a signal to the running Proa, and waits for it to end.
func (c *cluster) signal(signal syscall.Signal) {
	handle := must(unix.PidfdOpen(c.pid(), 0))
	defer func() { _ = unix.Close(handle) }()
	c.check(unix.PidfdSendSignal(handle, signal, nil, 0))
	for {
		switch ended, err := unix.Poll([]unix.PollFd{{Fd: int32(handle), Events: unix.POLLIN}}, int(patience.Milliseconds())); {
		case ended > 0:
			return
		case err == nil:
			c.t.Fatalf("Proa did not end on %v", signal)
		}
	}
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

var clusterKinds = []string{"Namespace", "PersistentVolume", "StorageClass", "CSIDriver", "DeviceClass", "ResourceSlice", "VolumeSnapshotContent"}

// apply applies each document of a manifest, in the default namespace unless it names one or its kind has none.
func (c *cluster) apply(manifest string) {
	c.t.Helper()
	for document := range strings.SplitSeq(manifest, "\n---\n") {
		var head metav1.PartialObjectMetadata
		c.check(yaml.Unmarshal([]byte(document), &head))
		root := map[bool]string{true: "/api", false: "/apis"}[head.APIVersion == "v1"]
		resource, _ := meta.UnsafeGuessKindToResource(head.GroupVersionKind())
		c.check(c.RESTClient().Patch("application/apply-patch+yaml").AbsPath(root, head.APIVersion).
			NamespaceIfScoped(cmp.Or(head.Namespace, "default"), !slices.Contains(clusterKinds, head.Kind)).Resource(strings.Replace(resource.Resource, "gatewaies", "gateways", 1)).Name(head.Name).
			Param("fieldManager", "test").Param("force", "true").Body([]byte(document)).Do(c.t.Context()).Error())
	}
}

// await returns the objects that a field selector selects, once they pass a test.
func await[T runtime.Object](c *cluster, client rest.Interface, resource, selector, what string, passes func([]T) bool) []T {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.t.Context(), patience)
	defer cancel()
	var example T
	var objects []T
	var store cache.Store
	test := func() bool {
		objects = nil
		for _, obj := range store.List() {
			objects = append(objects, obj.(T))
		}
		return passes(objects)
	}
	source := cache.NewFilteredListWatchFromClient(client, resource, "default", func(options *metav1.ListOptions) { options.FieldSelector = selector })
	_, err := watchtools.UntilWithSync(ctx, source, example, func(synced cache.Store) (bool, error) {
		store = synced
		return test(), nil
	}, func(watch.Event) (bool, error) { return test(), nil })
	if err != nil {
		c.t.Fatalf("never saw %s: %v\n%s", what, err, must(yaml.Marshal(objects)))
	}
	return objects
}

func (c *cluster) awaitPod(name, what string, passes func(*corev1.Pod) bool) *corev1.Pod {
	c.t.Helper()
	return await(c, c.CoreV1().RESTClient(), "pods", "metadata.name="+name, name+" "+what, func(pods []*corev1.Pod) bool {
		return len(pods) == 1 && len(pods[0].Status.ContainerStatuses) > 0 && passes(pods[0])
	})[0]
}

func ready(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue
		}
	}
	return false
}

// exec runs the test image's program in a Pod, over WebSocket.
func (c *cluster) exec(pod string, args ...string) (string, error) {
	return c.execWith(false, pod, "", args...)
}

func (c *cluster) execWith(spdy bool, pod, input string, args ...string) (string, error) {
	url := c.CoreV1().RESTClient().Post().Namespace("default").Resource("pods").Name(pod).SubResource("exec").VersionedParams(&corev1.PodExecOptions{
		Command: append([]string{"/bin/app"}, args...), Stdin: input != "", Stdout: true, Stderr: true,
	}, scheme.ParameterCodec).URL()
	executor := must(remotecommand.NewWebSocketExecutor(c.config, "GET", url.String()))
	if spdy {
		executor = must(remotecommand.NewSPDYExecutor(c.config, "POST", url))
	}
	var stdout, stderr bytes.Buffer
	streams := remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr}
	if input != "" {
		streams.Stdin = strings.NewReader(input)
	}
	err := executor.StreamWithContext(c.t.Context(), streams)
	return strings.TrimSpace(stdout.String() + stderr.String()), err
}

// execUntil repeats a command until its output passes, for what the API does not announce.
func (c *cluster) execUntil(pod string, passes func(output string) bool, args ...string) {
	c.t.Helper()
	for began := time.Now(); ; {
		output, err := c.exec(pod, args...)
		if err == nil && passes(output) {
			return
		}
		if time.Since(began) > patience {
			c.t.Fatalf("%v in %s kept giving %q, %v", args, pod, output, err)
		}
	}
}

func (c *cluster) logs(pod string, options corev1.PodLogOptions) string {
	c.t.Helper()
	output, err := c.CoreV1().Pods("default").GetLogs(pod, &options).DoRaw(c.t.Context())
	c.check(err)
	return string(output)
}
