package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/proa-project/proa/internal/explain"
)

// The exit statuses of `why`, besides 0.
const foundProblem, couldNotTell = exitCode(1), exitCode(2)

type why struct {
	*target
	explain.Query
	output string
}

func whyCommand() *cobra.Command {
	w := &why{}
	command := &cobra.Command{
		Use:   "why [KIND/NAME]",
		Short: "Say why something is stuck, and how to fix it",
		Long: `Say why something is stuck, and how to fix it. Without an object, list what is wrong
in the namespace. It works on any Kubernetes cluster, with your own rights, and changes nothing.

The exit status is 0 if all is well, 1 if there is a problem, and 2 if it cannot tell.`,
		Example: `  proa why deployment/web
  proa why -A
  proa why --from pod/client --to service/web:80
  proa why --as alice list secrets`,
		RunE: func(command *cobra.Command, args []string) error {
			w.Args = args
			return cannotTell(w.run(command.Context()))
		},
	}
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return cannotTell(fmt.Errorf("%w: see `proa why --help`", err))
	})
	w.target = addTargetFlags(command)
	flags := command.Flags()
	flags.StringVarP(&w.output, "output", "o", "text", "the `format`: text or json")
	flags.BoolVarP(&w.Everywhere, "all-namespaces", "A", false, "look at the whole cluster")
	flags.StringVar(&w.From, "from", "", "check a connection from this `pod/NAME`, or from a Pod of a workload")
	flags.StringVar(&w.To, "to", "", "to this `[NAMESPACE/]service/NAME[:PORT]`, or a Pod")
	flags.StringVar(&w.Protocol, "protocol", "TCP", "that connection's `protocol`")
	flags.StringVar(&w.Subresource, "subresource", "", "with --as, the `subresource` that is asked about")
	flags.Lookup("as").Usage = "with VERB RESOURCE, ask whether this `user` may do that; otherwise act as them"
	return command
}

func cannotTell(err error) error {
	if err == nil || errors.As(err, new(exitCode)) {
		return err
	}
	fmt.Fprintln(os.Stderr, "proa:", strings.TrimSpace(err.Error()))
	return couldNotTell
}

func (w *why) run(ctx context.Context) error {
	if w.output != "text" && w.output != "json" {
		return fmt.Errorf("-o: choose text or json, not %q", w.output)
	}
	if as := &w.overrides.AuthInfo; as.Impersonate != "" && len(w.Args) > 1 {
		w.User, w.Groups, as.Impersonate, as.ImpersonateGroups = as.Impersonate, as.ImpersonateGroups, "", nil
	}
	cluster, namespace, err := w.connect()
	if err != nil {
		return err
	}
	w.Namespace = namespace
	report, err := w.Answer(ctx, cluster, time.Now())
	if err != nil {
		return err
	}
	if report.Aim(w.kubectlFlags()); w.output == "json" {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		err = encoder.Encode(report)
	} else {
		_, err = fmt.Print(report.Text(term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == ""))
	}
	switch {
	case err != nil:
	case len(report.Problems) > 0:
		return foundProblem
	case len(report.Unseen) > 0:
		return couldNotTell
	}
	return err
}
