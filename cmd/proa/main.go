// Proa runs a Kubernetes cluster.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/proa-project/proa/internal/hostnode"
	"github.com/proa-project/proa/internal/version"
)

// exitCode ends the program quietly, when all has been said already.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprint("exit status ", int(e)) }

func main() {
	root := &cobra.Command{
		Use:           "proa",
		Short:         "Kubernetes in one small program",
		Example:       "  sudo proa up\n  proa kubectl apply -f examples/web.yaml\n  sudo proa down",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w: see `%s --help`", err, command.CommandPath())
	})
	root.AddCommand(upCommand(), serverCommand(), nodeCommand(), tokenCommand(), snapshotCommand(), whyCommand(), uiCommand(), rehearseCommand(),
		downCommand(), statusCommand(), imageCommand(), installCommand(), kubectlCommand(), kubeconfigCommand(), envtestCommand(), &cobra.Command{
			Use:   "version",
			Short: "Print the version",
			Args:  cobra.NoArgs,
			Run: func(*cobra.Command, []string) {
				info := version.Info()
				fmt.Printf("Proa %s, Kubernetes %s, %s %s\n", version.Proa(), info.GitVersion, info.GoVersion, info.Platform)
			},
		}, &cobra.Command{
			Use:    "check",
			Short:  "Say what keeps this machine from running a real node",
			Hidden: true, // for `make up`
			RunE:   func(*cobra.Command, []string) error { return hostnode.Check("") },
		})

	// By itself, cobra answers a mistyped subcommand with help and success.
	for _, group := range root.Commands() {
		if !group.Runnable() {
			group.Args, group.RunE = cobra.NoArgs, func(command *cobra.Command, _ []string) error { return command.Help() }
		}
	}

	if standIn := standInCommand(os.Args[0]); standIn != nil {
		root = standIn
	}

	err := root.Execute()
	if code, quiet := errors.AsType[exitCode](err); quiet {
		os.Exit(int(code))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "proa:", strings.TrimSpace(err.Error()))
		os.Exit(1)
	}
}
