package oci

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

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

func TestLogIsFollowedAcrossRotation(t *testing.T) {
	n := newNode(t)
	volume := t.TempDir()
	text := strings.Repeat("short\n"+strings.Repeat("long", 10_000)+"\n", 300)
	check(t, os.WriteFile(filepath.Join(volume, "text"), []byte(text), 0o600))
	c := n.start(newPod("cat /data/text"), func(spec *runtime.ContainerSpec) {
		spec.Mounts = []runtime.Mount{{Source: volume, Target: "/data", ReadOnly: true}}
	})
	if got := n.logs(c, runtime.LogOptions{Follow: true}); got != text {
		t.Errorf("got %d bytes that differ from the %d written", len(got), len(text))
	}
	if previous, _ := supervisor.LogFiles(n.container(c.ID).dir); !exists(previous) {
		t.Error("the log was not rotated")
	}
}
