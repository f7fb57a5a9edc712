package oci

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

func TestLogOptions(t *testing.T) {
	n := newNode(t)
	c := n.start(newPod("echo one then echo two then write /dev/stdout three"))
	n.expectExit(c, 0, "Completed")
	for _, test := range []struct {
		options runtime.LogOptions
		want    string
	}{
		{runtime.LogOptions{Follow: true}, "one\ntwo\nthree"},
		{runtime.LogOptions{TailLines: new(int64(0))}, ""},
		{runtime.LogOptions{TailLines: new(int64(2))}, "two\nthree"},
		{runtime.LogOptions{TailLines: new(int64(9)), LimitBytes: new(int64(5))}, "one\nt"},
		{runtime.LogOptions{Since: c.StartedAt}, "one\ntwo\nthree"},
		{runtime.LogOptions{Since: time.Now()}, ""},
		{runtime.LogOptions{Timestamps: true, TailLines: new(int64(1))}, `\d{4}-\S+\.\d{9}Z three`},
	} {
		if got := n.logs(c, test.options); !regexp.MustCompile("^" + test.want + "$").MatchString(got) {
			t.Errorf("%+v: got %q, want %q", test.options, got, test.want)
		}
	}
}

func numbers(n int) string {
	var text []byte
	for i := range n {
		text = fmt.Appendf(text, "%0100d\n", i+1)
	}
	return string(text)
}

func TestLogIsRotatedWhileProaIsAway(t *testing.T) {
	n := newNode(t)
	n.config.LogMaxBytes, n.config.LogMaxFiles = 50_000, 3
	n.reopen()
	volume := t.TempDir()
	check(t, unix.Mkfifo(volume+"/gate", 0o600))
	c := n.start(newPod("cat /data/gate then count 5000"), mounting(runtime.Mount{Source: volume, Target: "/data"}))
	dir := filepath.Dir(n.container(c.ID).logPath())
	check(t, errors.Join(n.Close(), os.WriteFile(volume+"/gate", nil, 0)))
	eventually(t, "the container's end", func() bool { return supervisor.RecordedExit(n.container(c.ID).dir) != nil })
	n.expectExit(n.reopen()[0].Containers[0], 0, "Completed") // The supervisor records an exit before it tells of it.
	if files, _ := filepath.Glob(dir + "/0.log*"); len(files) != 3 {
		t.Errorf("kept %q", files)
	}
	if got := n.logs(c, runtime.LogOptions{}); got == "" || len(got) > 100_000 || !strings.HasSuffix(numbers(5000), got) {
		t.Errorf("the newest file has %d bytes that are not the end of the output", len(got))
	}
	check(t, n.RemoveContainer(t.Context(), c.ID))
	if files, _ := os.ReadDir(dir); len(files) > 0 {
		t.Errorf("left %v", files)
	}
}

func TestLogIsFollowedAcrossRotation(t *testing.T) {
	n := newNode(t)
	n.config.LogMaxBytes, n.config.LogMaxFiles = 50_000, 100
	n.reopen()
	volume := t.TempDir()
	text := strings.Repeat("short\n"+strings.Repeat("long", 10_000)+"\n", 30)
	check(t, unix.Mkfifo(volume+"/gate", 0o600))
	c := n.start(newPod("echo up then cat /data/gate"), mounting(runtime.Mount{Source: volume, Target: "/data"}))
	output, out := io.Pipe()
	go func() { out.CloseWithError(n.Logs(t.Context(), c.ID, runtime.LogOptions{Follow: true}, out)) }()
	_, err := io.ReadFull(output, make([]byte, len("up\n")))
	check(t, errors.Join(err, os.WriteFile(volume+"/gate", []byte(text), 0)))
	if got, err := io.ReadAll(output); string(got) != text || err != nil {
		t.Errorf("got %d bytes that differ from the %d written: %v", len(got), len(text), err)
	}
}

func TestShutdownTakesLogsOffTheHost(t *testing.T) {
	n := newNode(t)
	root := "/var/log/" + n.config.ID // Another file system than the runtime's.
	n.config.LogDir = root + "/pods"
	n.reopen()
	pod := newPod("echo kept")
	c := n.start(pod)
	n.wait(c)
	link := root + "/containers/web_default_main-" + strings.TrimPrefix(c.ID, idScheme) + ".log"
	for range 2 {
		expect(t, read(t, fmt.Sprintf("%s/pods/default_web_%s/main/0.log", root, pod.UID)), "Z stdout F kept\n")
		expect(t, read(t, link), "kept")
		n.config.Settings = runtime.Settings{}
		if n.shutDown(t.Context()); exists(root) {
			t.Errorf("%s is left", root)
		}
		n.reopen()
		expect(t, n.logs(c, runtime.LogOptions{}), "kept")
	}
	check(t, n.RemoveSandbox(t.Context(), pod.UID))
	if left, _ := filepath.Glob(root + "/*/*"); len(left) > 0 {
		t.Errorf("left %q", left)
	}
}

func TestFullDiskHoldsUpNoContainer(t *testing.T) {
	n := newNode(t)
	disk := t.TempDir()
	check(t, mount("tmpfs", disk, "tmpfs", 0, "size=64k"))
	defer func() { check(t, unmount(disk)) }()
	n.config.LogDir = disk + "/pods"
	n.reopen()
	pod := newPod("count 20000")
	if got := n.output(pod); got == "" || !strings.HasSuffix(got, "\n") || !strings.HasPrefix(numbers(20000), got[:101]) {
		t.Errorf("the log is damaged: %.300q", got)
	}
	check(t, n.RemoveSandbox(t.Context(), pod.UID))
	expect(t, n.output(newPod("echo room")), "room")
}

func TestTerminationMessageAndUser(t *testing.T) {
	eachEngine(t, func(t *testing.T, n *node) {
		for words, want := range map[string]string{"write /last said then exit 1": "said", "warn logged then exit 1": "logged\n", "echo fine": ""} {
			pod := newPod(words)
			main := &pod.Spec.Containers[0]
			main.TerminationMessagePath, main.TerminationMessagePolicy = "/last", corev1.TerminationMessageFallbackToLogsOnError
			main.SecurityContext = &corev1.SecurityContext{RunAsUser: new(int64(1000)), ReadOnlyRootFilesystem: new(true)}
			c := n.start(pod)
			if got := n.wait(c).Message; got != want || fmt.Sprint(*c.User) != "{1000 1000 [50 1000]}" {
				t.Errorf("%s: message %q, user %v", words, got, c.User)
			}
		}
	})
}
