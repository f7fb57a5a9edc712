package main

import (
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/proa-project/proa/internal/envtest"
)

func envtestCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "envtest",
		Short: "Print a directory that makes controller-runtime's envtest run on Proa",
		Long: `Print a directory for KUBEBUILDER_ASSETS, in which Proa stands in for kube-apiserver and etcd.

As in envtest, no controller runs. Set ` + envtest.NodesVariable + ` to a number of simulated
nodes, or a group as --sim-nodes takes it, to have garbage collection, workloads and the
scheduler too.`,
		Example: "  KUBEBUILDER_ASSETS=$(proa envtest) go test ./...\n  " + envtest.NodesVariable + "=3 KUBEBUILDER_ASSETS=$(proa envtest) go test ./...",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			kubectl, _ := findKubectl() // few suites run it
			dir, err := envtest.Assets(kubectl)
			if err == nil {
				fmt.Println(dir)
			}
			return err
		},
	}
}

// standInCommand returns what to run if the program was started under one of envtest's names.
func standInCommand(program string) *cobra.Command {
	command := &cobra.Command{Use: strings.TrimSuffix(filepath.Base(program), ".exe"), SilenceUsage: true, SilenceErrors: true}
	var standIn envtest.StandIn
	switch command.Use {
	case envtest.APIServerName:
		standIn = envtest.APIServer(command.Flags(), os.Getenv(envtest.NodesVariable))
	case envtest.EtcdName:
		standIn, command.FParseErrWhitelist.UnknownFlags = envtest.Etcd(command.Flags()), true
	default:
		return nil
	}
	command.Short = "Proa, standing in for " + command.Use
	command.RunE = func(command *cobra.Command, _ []string) error {
		tuneMemory()
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return standIn(ctx)
	}
	return command
}
