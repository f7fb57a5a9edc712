package oci

import (
	"regexp"
	"testing"
	"time"

	"github.com/proa-project/proa/internal/runtime"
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
