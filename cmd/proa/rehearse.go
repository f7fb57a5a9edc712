package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/proa-project/proa/internal/rehearse"
	"github.com/proa-project/proa/internal/rehearse/origin"
	"github.com/proa-project/proa/internal/rehearse/report"
	"github.com/proa-project/proa/internal/rehearse/scenario"
)

const mostSeeds = 10_000

type rehearsal struct {
	*target
	rehearse.Options
	output, html, junit string
	// The rest is for the shortcuts.
	files    []string
	snapshot string
}

func rehearseCommand() *cobra.Command {
	r := &rehearsal{}
	command := &cobra.Command{
		Use:   "rehearse FILE | drain NODES | upgrade [NODES] | lose NODES | apply -f PATH",
		Short: "Try a drain, an outage or a traffic spike on a copy of a cluster",
		Long: `Try a drain, an outage or a traffic spike on a copy of a cluster, in simulated time.
A file names a starting state, a timeline and expectations. The shortcuts copy the current
context's cluster, which can be any Kubernetes: it is only read, and never a Secret's value.
NODES is node/NAME, a selector such as zone=b, or all.

The exit status is 0 if every expectation holds, 1 if one is broken, and 2 if it cannot tell.`,
		Example: `  proa rehearse examples/rehearsals/zone-loss.yaml --html report.html
  proa rehearse drain node/a
  proa rehearse lose zone=b --seeds 20
  proa rehearse apply -f new.yaml`,
		RunE: func(command *cobra.Command, args []string) error { return cannotTell(r.run(command.Context(), args)) },
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return cannotTell(fmt.Errorf("%w: see `proa rehearse --help`", err))
	})
	r.target = addTargetFlags(command)
	flags := command.Flags()
	flags.StringVarP(&r.output, "output", "o", "text", "the `format`: text or json")
	flags.StringVar(&r.html, "html", "", "also write a report with plots to this `file`")
	flags.StringVar(&r.junit, "junit", "", "also write the expectations as JUnit tests to this `file`")
	flags.Uint64Var(&r.Seed, "seed", 1, "the `number` that decides every ordering")
	flags.IntVar(&r.Seeds, "seeds", 1, "try this `many` seeds, and show the worst")
	flags.StringArrayVarP(&r.files, "filename", "f", nil, "for apply, a file, a directory, a kustomization, or - for standard input")
	flags.StringVar(&r.snapshot, "snapshot", "", "for a shortcut, copy this `file` in place of the cluster")
	return command
}

func (r *rehearsal) run(ctx context.Context, args []string) error {
	switch {
	case r.output != "text" && r.output != "json":
		return fmt.Errorf("-o: choose text or json, not %q", r.output)
	case r.Seeds < 1 || r.Seeds > mostSeeds:
		return fmt.Errorf("--seeds: choose from 1 to %d", mostSeeds)
	}
	for _, path := range []string{r.html, r.junit} {
		if _, err := os.Stat(filepath.Dir(path)); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
	}
	s, err := r.scenario(args)
	if err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(rehearse.GCPercent)
	}
	meter := &progressMeter{terminal: term.IsTerminal(int(os.Stderr.Fd())), first: r.Seed, seeds: r.Seeds, due: time.Now().Add(time.Second)}
	r.Manifests, r.Progress = readManifests, meter.played
	r.Cluster = func(ctx context.Context) (*origin.Copy, error) {
		cluster, _, err := r.connect()
		if err != nil {
			return nil, err
		}
		defer time.AfterFunc(time.Second, func() { meter.show("Copying " + cluster.Server) }).Stop()
		return origin.Live(ctx, cluster, time.Now)
	}
	outcome, err := rehearse.Run(ctx, s, r.Options)
	if meter.clear(); err != nil {
		return err
	}
	if err = r.write(outcome); err == nil && !outcome.Passed {
		return foundProblem
	}
	return err
}

func (r *rehearsal) scenario(args []string) (*scenario.Scenario, error) {
	if len(args) == 0 {
		return nil, errors.New("name a file, or a shortcut such as `drain node/a`: see `proa rehearse --help`")
	}
	if len(args) == 1 && !scenario.IsShortcut(args[0]) {
		if len(r.files) > 0 || r.snapshot != "" || r.overrides.Context.Namespace != "" {
			return nil, errors.New("-f, -n and --snapshot are for the shortcuts: a file says these things itself")
		}
		return scenario.Read(args[0])
	}
	s, err := scenario.Shortcut(args, r.files, r.snapshot)
	if err != nil {
		return nil, err
	}
	if s.Namespace = r.overrides.Context.Namespace; s.Start.Cluster {
		_, s.Namespace, err = r.connect()
	}
	return s, cmp.Or(err, s.Complete())
}

func readManifests(path scenario.Path) ([]origin.Document, error) {
	if path.Written != "-" || path.File != "" {
		return origin.Manifests(path.Resolved(), kustomize)
	}
	text, err := io.ReadAll(os.Stdin)
	if err != nil {
		return nil, err
	}
	return origin.Parse("standard input", text)
}

func kustomize(dir string) ([]byte, error) {
	program, err := findKubectl()
	if err == nil {
		dir, err = filepath.Abs(dir) // so that it can be neither a flag nor a URL
	}
	if err != nil {
		return nil, err
	}
	text, err := exec.Command(program, "kustomize", dir).Output()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		err = fmt.Errorf("kubectl kustomize: %s", strings.TrimPrefix(string(exit.Stderr), "error: "))
	}
	return text, err
}

func (r *rehearsal) write(outcome *report.Report) (err error) {
	if r.output == "json" {
		err = outcome.WriteJSON(os.Stdout)
	} else {
		err = outcome.WriteText(os.Stdout, term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "")
	}
	return errors.Join(err, save(r.html, outcome.WriteHTML), save(r.junit, outcome.WriteJUnit))
}

func save(path string, write func(io.Writer) error) error {
	if path == "" {
		return nil
	}
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	return os.WriteFile(path, content.Bytes(), 0o666)
}

// progressMeter is silent in a short run. It then keeps one line current on a terminal, and adds one now and then elsewhere.
type progressMeter struct {
	terminal bool
	first    uint64
	seeds    int

	mu    sync.Mutex
	due   time.Time
	shown bool
}

func (m *progressMeter) played(p rehearse.Progress) {
	m.mu.Lock()
	early := time.Now().Before(m.due)
	m.mu.Unlock()
	if early {
		return
	}
	text := fmt.Sprintf("Rehearsing: %v of %v", scenario.Duration(p.Now), scenario.Duration(p.End))
	if p.End == 0 {
		text = "Bringing up the starting state"
	}
	if m.seeds > 1 {
		text += fmt.Sprintf(", seed %d of %d", p.Seed-m.first+1, m.seeds)
	}
	m.show(text)
}

func (m *progressMeter) show(text string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.terminal {
		m.due, m.shown = time.Now().Add(200*time.Millisecond), true
		fmt.Fprint(os.Stderr, "\r\x1b[K", text)
	} else {
		m.due = time.Now().Add(10 * time.Second)
		fmt.Fprintln(os.Stderr, text)
	}
}

func (m *progressMeter) clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shown {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}
