package oci

import (
	"bytes"
	"cmp"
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

// engine is the OCI runtime program, crun or runc.
type engine struct {
	Path string `json:"path"`
	// OwnCgroups is set if we make the container's cgroups and start the engine inside them.
	// On v1, crun can neither nest them under ours nor enter them without a long wait.
	OwnCgroups bool `json:"ownCgroups,omitempty"`
}

// versions remembers, by path, what each engine has said of itself.
var versions sync.Map

// findEngine prefers crun, which is faster, where it works.
func findEngine(host cgroup.Group) (*engine, error) {
	problem := errors.New("no container runtime is on PATH: install crun or runc (for example, `apt install runc`)")
	if path, err := exec.LookPath("crun"); err == nil {
		crun := &engine{Path: path, OwnCgroups: !host.Unified()}
		if !host.Split() || supportsSplitCgroups(crun.version()) {
			return crun, nil
		}
		problem = fmt.Errorf("%s (version %s) does not support this machine's hybrid cgroups: install runc, or crun 1.27 or later", path, crun.version())
	}
	if path, err := exec.LookPath("runc"); err == nil {
		return &engine{Path: path}, nil
	}
	return nil, problem
}

// supportsSplitCgroups is true from the earliest crun that is known to.
func supportsSplitCgroups(version string) bool {
	var major, minor int
	_, err := fmt.Sscanf(version, "%d.%d", &major, &minor)
	return err == nil && (major > 1 || major == 1 && minor >= 27)
}

func (e *engine) version() string {
	ask, _ := versions.LoadOrStore(e.Path, sync.OnceValue(func() string {
		output, err := exec.Command(e.Path, "--version").Output()
		if words := strings.Fields(string(output)); err == nil && len(words) >= 3 {
			return words[2] // "crun version 1.27"
		}
		return "unknown"
	}))
	return ask.(func() string)()
}

// launch completes p so that it runs an engine's command, "run" or "exec", for container c.
func (r *Runtime) launch(c *container, p supervisor.Process, command ...string) supervisor.Process {
	p.Launcher = []string{c.Engine.Path, "--root", r.engineDir(), "--log", filepath.Join(p.Dir, engineLog), "--log-format", "json"}
	if c.Engine.OwnCgroups {
		p.Launcher = append(p.Launcher, "--cgroup-manager", "disabled")
		p.Enter, p.Leave = r.cgroups.container(c.id).TasksFiles(), r.cgroups.base.TasksFiles()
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
