//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/testhost"
)

// jobArgument makes this program perform the job that follows it, as JSON.
const jobArgument = "perform-job"

// A subject is a kind of cluster. Its commands are run by sh, with Env and DIR set.
type subject struct {
	Name       string
	Start      string
	Kubeconfig string
	// StartAPI starts a peer's API server alone.
	StartAPI string
	// LoadImage, if set, gives Image to the running cluster.
	LoadImage string
	Env       []string
	Image     string
	Sleep     []string
}

// settings are the same for every subject.
type settings struct {
	Repeat                int
	Size                  float64
	Settle, Idle, Timeout time.Duration
	RealNode              bool
}

// A job is one trial of one subject. It runs in a process of its own, so that every cluster
// meets an equally fresh client.
type job struct {
	Subject  subject
	Settings settings
	Rows     []string
	Dir      string
}

func (j job) dataDir() string     { return filepath.Join(j.Dir, "data") }
func (j job) samplesFile() string { return filepath.Join(j.Dir, "samples.json") }

// launch has the job performed, on a private host if one can be made.
func (j job) launch(work string) (taken samples, err error) {
	if j.Dir, err = os.MkdirTemp(work, ""); err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(j.Dir)) }()
	encoded, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	failure := runAgain(jobArgument, string(encoded))
	data, err := os.ReadFile(j.samplesFile())
	if err == nil {
		err = json.Unmarshal(data, &taken)
	}
	if failure != nil {
		return taken, failure
	}
	return taken, err
}

func runAgain(args ...string) error {
	if testhost.Available() {
		code, err := testhost.Run(args...)
		if err == nil && code != 0 {
			return fmt.Errorf("exit status %d", code)
		}
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, args...)
	cmd.Stderr = os.Stderr
	return cmd.Run()
}

func performJob(ctx context.Context, encoded string) (err error) {
	var j job
	if err := json.Unmarshal([]byte(encoded), &j); err != nil {
		return err
	}
	rows, err := pickRows(strings.Join(j.Rows, ","))
	if err != nil {
		return err
	}
	// Daemons stay this process's descendants, which is how the cluster's are known.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, killDescendants()) }()
	ctx, cancel := context.WithTimeout(ctx, j.Settings.Timeout)
	defer cancel()
	unix.Sync() // so that this cluster does not wait for what the last one left unwritten

	c := &cluster{job: j, rows: rows, taken: samples{}}
	if rows[0].trial != embeddedTrial {
		if err := c.start(ctx); err != nil {
			return err
		}
	}
	failure := rows[0].trial.run(ctx, c)
	data, err := json.Marshal(c.taken)
	return errors.Join(failure, err, os.WriteFile(j.samplesFile(), data, 0o600))
}
