package oci

import (
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime"
)

func TestCommandLine(t *testing.T) {
	image := v1.Config{Entrypoint: []string{"entry"}, Cmd: []string{"cmd"}}
	for _, c := range []struct{ command, args, want string }{
		{"", "", "entry cmd"}, {"", "args", "entry args"}, {"command", "", "command"}, {"command", "args", "command args"},
	} {
		spec := runtime.ContainerSpec{Command: strings.Fields(c.command), Args: strings.Fields(c.args)}
		if got := strings.Join(commandLine(spec, image), " "); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestParseSignal(t *testing.T) {
	for text, want := range map[string]unix.Signal{
		"": unix.SIGTERM, "SIGQUIT": unix.SIGQUIT, "int": unix.SIGINT, "9": unix.SIGKILL,
		"SIGRTMIN+3": 37, "RTMAX-1": 63, "0": 0, "65": 0, "SIGNONE": 0,
	} {
		if got, err := parseSignal(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("%q: got %d, %v", text, got, err)
		}
	}
}

func TestCrunFlaw(t *testing.T) {
	for _, c := range []struct {
		banner                string
		unified, split, works bool
	}{
		{"crun version 1.8.1\n+CAP +EBPF", false, false, true},
		{"crun version 1.8.1\n+CAP +EBPF", true, false, true},
		{"crun version 1.8.1\n+CAP +EBPF", false, true, false},
		{"crun version 1.27\n+CAP", false, true, true},
		{"crun version 1.27\n+CAP", true, false, false},
	} {
		if flaw := crunFlaw(func() string { return c.banner }, c.unified, c.split); (flaw == "") != c.works {
			t.Errorf("%+v: got %q", c, flaw)
		}
	}
}
