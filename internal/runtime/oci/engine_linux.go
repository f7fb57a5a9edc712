package oci

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/proa-project/proa/internal/runtime/cgroup"
	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// engineLog is where, in a process's directory, the engine says what went wrong.
const engineLog = "engine.log"

// engine is the OCI runtime program: crun, runc, or one that takes their command line.
type engine struct {
	Path string `json:"path"`
	// OwnCgroups is set if we make the container's cgroups and start the engine inside them.
	// On v1, crun can neither nest them under ours nor enter them without a long wait.
	OwnCgroups bool `json:"ownCgroups,omitempty"`
	// NeedsDelete is set if it may hold more for a container than its cgroups and its state directory.
	NeedsDelete bool `json:"needsDelete,omitempty"`
}

// banners remembers, by path, what each engine has said of itself.
var banners sync.Map

// findEngine prefers crun, which is faster, where it works.
func findEngine(host cgroup.Group) (*engine, error) {
	problem := errors.New("no container runtime is on PATH: install crun or runc (for example, `apt install runc`)")
	if path, err := exec.LookPath("crun"); err == nil {
		crun := &engine{Path: path, OwnCgroups: !host.Unified()}
		flaw := crunFlaw(crun.banner, host.Unified(), host.Split())
		if flaw == "" {
			return crun, nil
		}
		problem = fmt.Errorf("%s %s: install runc (for example, `apt install runc`)", path, flaw)
	}
	if path, err := exec.LookPath("runc"); err == nil {
		return &engine{Path: path}, nil
	}
	return nil, problem
}

// crunFlaw says why a crun cannot be used with the host's cgroups, if it cannot.
func crunFlaw(banner func() string, unified, split bool) string {
	if unified && !strings.Contains(banner(), "+EBPF") {
		return "was built without eBPF, which it needs on cgroup v2"
	}
	if split {
		// 1.27 is the earliest that is known to work.
		var major, minor int
		if _, err := fmt.Sscanf(banner(), "crun version %d.%d", &major, &minor); err != nil || major < 1 || major == 1 && minor < 27 {
			return "is too old for this machine's hybrid cgroups"
		}
	}
	return ""
}

func (e *engine) banner() string {
	ask, _ := banners.LoadOrStore(e.Path, sync.OnceValue(func() string {
		// Some versions of crun make their state directory even for this, so name one that exists.
		output, _ := exec.Command(e.Path, "--root", "/proc", "--version").Output() // One that fails has no version.
		return string(output)
	}))
	return ask.(func() string)()
}

// family is the name that it gives itself, which sees through links and wrappers.
func (e *engine) family() string {
	name, _, _ := strings.Cut(e.banner(), " ")
	return name
}

// delete has the engine drop what it holds for a container that has ended.
func (e *engine) delete(root, id string) {
	ctx, cancel := context.WithTimeout(context.Background(), forceTimeout)
	defer cancel()
	_ = exec.CommandContext(ctx, e.Path, "--root", root, "delete", "--force", id).Run() // It may never have known it.
}

func (e *engine) version() string {
	if words := strings.Fields(e.banner()); len(words) >= 3 {
		return words[2] // "crun version 1.27"
	}
	return "unknown"
}

// launch completes p so that it runs an engine's command, "run" or "exec", for container c.
func (r *Runtime) launch(c *container, p supervisor.Process, command ...string) supervisor.Process {
	p.Launcher = []string{c.Engine.Path, "--root", r.engineDir(), "--log", filepath.Join(p.Dir, engineLog), "--log-format", "json"}
	if c.Engine.OwnCgroups {
		p.Launcher = append(p.Launcher, "--cgroup-manager", "disabled")
		p.Enter, p.Leave = r.cgroups.container(c).TasksFiles(), r.cgroups.base.TasksFiles()
	}
	p.Launcher = append(p.Launcher, command...)
	p.Launcher = append(p.Launcher, "--detach", "--pid-file", filepath.Join(p.Dir, supervisor.PIDFile))
	p.Launcher = append(p.Launcher, c.id)
	return p
}

// startError returns the engine's own account of a failed start, if it gave one.
func startError(dir string, exit *supervisor.Exit) string {
	data, _ := os.ReadFile(filepath.Join(dir, engineLog)) // It may have got no further than that.
	var message string
	for line := range bytes.Lines(data) {
		var entry struct{ Level, Msg string }
		if json.Unmarshal(line, &entry) == nil && entry.Level == "error" {
			message = entry.Msg
		}
	}
	return cmp.Or(message, exit.StartError)
}
