package real

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/tools/remotecommand"
)

// keepTrying polls for what the API does not announce.
func (c *cluster) keepTrying(what string, holds func() bool) {
	c.t.Helper()
	if wait.PollUntilContextTimeout(c.t.Context(), 20*time.Millisecond, patience, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
		c.t.Fatalf("never saw %s", what)
	}
}

func (c *cluster) streamer(spdy bool, pod, subresource string, options runtime.Object) remotecommand.Executor {
	url := c.CoreV1().RESTClient().Post().Namespace("default").Resource("pods").Name(pod).SubResource(subresource).VersionedParams(options, scheme.ParameterCodec).URL()
	if spdy {
		return must(remotecommand.NewSPDYExecutor(c.config, "POST", url))
	}
	return must(remotecommand.NewWebSocketExecutor(c.config, "GET", url.String()))
}

// converse attaches to a container that runs `hear`, types something, and returns the output until it ends.
func (c *cluster) converse(spdy bool, pod, container, input string) string {
	c.t.Helper()
	open, keys := io.Pipe() // The end of the input would detach.
	defer func() { _ = keys.Close() }()
	return c.pipeInto(spdy, pod, container, io.MultiReader(strings.NewReader(input), open))
}

// pipeInto presses Enter until `hear` answers, and only then gives it the input: containerd
// passes input on before it joins the output, so an early answer can be lost.
func (c *cluster) pipeInto(spdy bool, pod, container string, input io.Reader) string {
	c.t.Helper()
	output := &terminal{answered: make(chan struct{})}
	c.check(c.streamer(spdy, pod, "attach", &corev1.PodAttachOptions{Container: container, Stdin: true, Stdout: true}).
		StreamWithContext(c.t.Context(), remotecommand.StreamOptions{Stdin: io.MultiReader(output, input), Stdout: output}))
	return string(output.shown)
}

// terminal reads as empty lines until something is written to it.
type terminal struct {
	answered chan struct{}
	shown    []byte
}

func (t *terminal) Read(p []byte) (int, error) {
	select {
	case <-t.answered:
		return 0, io.EOF
	case <-time.After(20 * time.Millisecond):
		return copy(p, "\n"), nil
	}
}

func (t *terminal) Write(p []byte) (int, error) {
	if len(t.shown) == 0 && len(p) > 0 {
		close(t.answered)
	}
	t.shown = append(t.shown, p...)
	return len(p), nil
}

func attachStreams(c *cluster) {
	c.launch("parrots", `containers: [{name: websocket, APP, stdin: true, args: [hear]}, {name: spdy, APP, stdin: true, args: [hear]},
  {name: once, APP, stdin: true, stdinOnce: true, args: [hear, then, cat, then, echo, over]}]`)
	c.awaitPod("parrots", "ready", ready)
	for _, protocol := range []string{"websocket", "spdy"} {
		c.expectIn(protocol, c.converse(protocol == "spdy", "parrots", protocol, "hello\n"), "heard hello\n")
		c.expectIn("the log", c.outputOf("parrots", protocol), "heard hello\n")
	}
	c.expectIn("stdinOnce", c.pipeInto(false, "parrots", "once", strings.NewReader("hello\npiped\n")), "heard hello\npiped\nover\n")
}

func (c *cluster) getThroughTunnel(pod string) string {
	c.t.Helper()
	url := c.CoreV1().RESTClient().Post().Namespace("default").Resource("pods").Name(pod).SubResource("portforward").URL()
	listening, failed := make(chan struct{}), make(chan error, 1)
	forwarder := must(portforward.NewOnAddresses(must(portforward.NewSPDYOverWebsocketDialer(url, c.config)),
		[]string{"127.0.0.1"}, []string{":8080"}, c.t.Context().Done(), listening, io.Discard, io.Discard))
	go func() { failed <- forwarder.ForwardPorts() }()
	select {
	case <-listening:
	case err := <-failed:
		c.t.Fatal(err)
	}
	response, err := http.Get(fmt.Sprint("http://127.0.0.1:", must(forwarder.GetPorts())[0].Local))
	c.check(err)
	defer func() { _ = response.Body.Close() }()
	return string(must(io.ReadAll(response.Body)))
}

func tunnelledPort(c *cluster) {
	c.launch("tunnelled", `containers: [{name: a, APP, readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}}]`)
	c.awaitPod("tunnelled", "ready", ready)
	c.expectIn("the answer", c.getThroughTunnel("tunnelled"), "tunnelled\n")
}

func execEndsWithItsClient(c *cluster) {
	c.launch("deserted", `containers: [{name: a, APP, args: [sleep]}]`)
	if pod := c.awaitPod("deserted", "ready", ready); !strings.HasPrefix(pod.Status.ContainerStatuses[0].ContainerID, "proa://") {
		return // containerd lets such a command run on.
	}
	for _, spdy := range []bool{false, true} {
		ctx, leave := context.WithCancel(c.t.Context())
		output, out := io.Pipe()
		executor := c.streamer(spdy, "deserted", "exec", &corev1.PodExecOptions{Command: strings.Fields("/bin/app readlink /proc/self then sleep"), Stdout: true})
		go func() { out.CloseWithError(executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: out})) }()
		var pid string
		_, err := fmt.Fscanln(output, &pid)
		leave()
		c.check(err)
		c.execUntil("deserted", func(listing string) bool { return !strings.Contains(listing, "\n"+pid+"\n") }, "ls", "/proc")
	}
}

func logDirOf(pod *corev1.Pod) string {
	return fmt.Sprintf("/var/log/pods/default_%s_%s", pod.Name, pod.UID)
}

// covers: observe.logs observe.stdout-only
func logFiles(c *cluster) {
	c.launch("talker", `containers: [{name: a, APP, args: [write, /tmp/app.log, "hidden\n", then, echo, out, then, warn, err, then, write, /dev/stdout, "pointed\n"]}]`)
	output := c.outputOf("talker", "a")
	pod := c.awaitPod("talker", "there", func(*corev1.Pod) bool { return true })
	_, id, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	file, link := logDirOf(pod)+"/a/0.log", "/var/log/containers/talker_default_a-"+id+".log"
	entries := string(must(os.ReadFile(link)))
	for _, entry := range []string{" stdout F out\n", " stderr F err\n", " stdout F pointed\n"} {
		c.expectIn("the file", entries, entry)
		c.expectIn("the log", output, entry[len(" stdout F "):])
	}
	if strings.Contains(output+entries, "hidden") || must(os.Readlink(link)) != file {
		c.t.Errorf("%s leads to %s, with %q", link, must(os.Readlink(link)), entries)
	}
	c.check(os.WriteFile(file, []byte("2026-01-01T00:00:00Z stdout F no copy\n"), 0))
	c.expectIn("the log of a changed file", c.logs("talker", corev1.PodLogOptions{}), "no copy")

	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "talker", metav1.DeleteOptions{}))
	c.keepTrying("the logs go", func() bool {
		_, linkErr := os.Lstat(link)
		_, dirErr := os.Lstat(logDirOf(pod))
		return os.IsNotExist(linkErr) && os.IsNotExist(dirErr)
	})
}

// covers: observe.previous-logs
func previousLogs(c *cluster) {
	const spec = `restartPolicy: Always, containers: [{name: a, APP, stdin: true, args: [hear]}]`
	c.launch("forgetful", spec)
	var pod *corev1.Pod
	for restarts, word := range []string{"first", "second", ""} {
		pod = c.awaitPod("forgetful", "running again", func(pod *corev1.Pod) bool {
			return ready(pod) && int(pod.Status.ContainerStatuses[0].RestartCount) == restarts
		})
		if word != "" {
			c.converse(false, "forgetful", "a", word+"\n")
		}
	}
	if now, before := c.logs("forgetful", corev1.PodLogOptions{}), c.logs("forgetful", corev1.PodLogOptions{Previous: true}); now != "" || strings.ReplaceAll(before, "pardon?\n", "") != "heard second\n" {
		c.t.Errorf("the log is %q, and the one before %q", now, before)
	}
	c.keepTrying("the first log go", func() bool { return len(must(filepath.Glob(logDirOf(pod)+"/a/*"))) == 2 })

	c.check(c.CoreV1().Pods("default").Delete(c.t.Context(), "forgetful", metav1.DeleteOptions{}))
	c.launch("forgetful", spec)
	c.awaitPod("forgetful", "ready", ready)
	c.expectIn("a new Pod's history", c.CoreV1().Pods("default").GetLogs("forgetful", &corev1.PodLogOptions{Previous: true}).Do(c.t.Context()).Error(), "not found")
}

// covers: observe.log-rotation
func logRotation(c *cluster) {
	c.launch("chatty", `containers: [{name: a, APP, stdin: true, args: [cat]}]`)
	dir := logDirOf(c.awaitPod("chatty", "ready", ready)) + "/a"
	input, keys := io.Pipe()
	defer func() { _ = keys.Close() }()
	go func() {
		input.CloseWithError(c.streamer(false, "chatty", "attach", &corev1.PodAttachOptions{Stdin: true, Stdout: true}).
			StreamWithContext(c.t.Context(), remotecommand.StreamOptions{Stdin: input, Stdout: io.Discard}))
	}()
	must(io.WriteString(keys, "oldest\n"))
	kept := func(text string) (files int, found bool) {
		paths := must(filepath.Glob(dir + "/0.log*"))
		for _, path := range paths {
			content, err := os.ReadFile(path)
			found = found || err != nil || bytes.Contains(content, []byte(text)) // One that was renamed meanwhile may have it.
		}
		return len(paths), found
	}
	c.keepTrying("the oldest line dropped, and three files kept", func() bool {
		must(io.WriteString(keys, strings.Repeat(strings.Repeat("x", 999)+"\n", 20)))
		files, found := kept("oldest")
		return files == 3 && !found
	})
	c.keepTrying("only the newest file shown", func() bool {
		newest, _ := os.ReadFile(dir + "/0.log") // It may be in rotation.
		shown := c.logs("chatty", corev1.PodLogOptions{})
		return len(shown) <= 128<<10 && strings.Count(shown, "\n") == bytes.Count(newest, []byte("\n"))
	})
}
