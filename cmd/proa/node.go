package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/hostnode"
	"github.com/proa-project/proa/internal/node/kubeletconfig"
)

const tokenSetting = "PROA_TOKEN"

type nodeRun struct {
	hostnode.Joining
	kubeletConfig, runtimeEndpoint string
	runner
}

func nodeCommand() *cobra.Command {
	n := &nodeRun{}
	command := &cobra.Command{
		Use:   "node",
		Short: "Make this machine a node of a cluster",
		Long: `Make this machine a node of the cluster that "proa server" runs on another.

The first start needs --server and a token. Later ones need neither.

Ctrl-C stops the Pods. SIGTERM leaves them running for the next start to adopt.`,
		Example: "  sudo proa node --server https://10.0.0.5:6443 --token TOKEN --detach",
		Args:    cobra.NoArgs,
	}
	dir, flags := addDirFlag(command), command.Flags()
	flags.StringVar(&n.Server, "server", "", "the `URL` of the cluster's API")
	flags.StringVar(&n.Token, "token", "", "a `token` from \"proa token create\" (default $"+tokenSetting+")")
	flags.StringVar(&n.Name, "node-name", "", "the node's `name` (default the host's)")
	n.addFlags(command, "the node is Ready")
	addAgentFlags(command, &n.kubeletConfig, &n.runtimeEndpoint)
	flags.AddFlagSet(n.Flags())
	command.RunE = func(*cobra.Command, []string) error {
		root, err := filepath.Abs(dir.own())
		if err != nil {
			return err
		}
		n.Token = cmp.Or(n.Token, os.Getenv(tokenSetting))
		return n.runUntilSignal(root, func(ctx context.Context, log *slog.Logger) (*service, error) { return n.start(ctx, root, log) })
	}
	return command
}

func addAgentFlags(command *cobra.Command, config, endpoint *string) {
	command.Flags().StringVar(config, "kubelet-config", "", "a KubeletConfiguration `file`")
	command.Flags().StringVar(endpoint, "container-runtime-endpoint", "", "run the Pods on the CRI runtime at this `socket`, such as unix:///run/containerd/containerd.sock")
}

func (n *nodeRun) start(ctx context.Context, root string, log *slog.Logger) (_ *service, err error) {
	if err := datadir.CheckNodeName(n.Name); n.Name != "" && err != nil {
		return nil, err
	}
	if n.Settings, err = kubeletconfig.FromFlag(n.kubeletConfig, log); err != nil {
		return nil, err
	}
	n.Settings = n.Settings.ForRealNode(n.runtimeEndpoint)
	if err := cmp.Or(n.Check(), hostnode.Check(n.Settings.RuntimeEndpoint)); err != nil {
		return nil, err
	}
	dir, err := datadir.Create(root)
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(dir.Path(datadir.Kubeconfig)); err == nil {
		return nil, fmt.Errorf("%s holds a cluster of its own: choose another --data-dir, or delete that with `proa down --purge`", root)
	}
	unlock, err := dir.Lock()
	if err != nil {
		return nil, err
	}
	running, err := hostnode.Join(ctx, dir, n.Joining, log)
	if err != nil {
		unlock()
		return nil, err
	}
	return &service{
		banner: fmt.Sprintf("This machine is the Ready node %s of %s.\n", running.Name, running.Server),
		close: func() error {
			defer unlock()
			return running.Close()
		},
		stop: func(ctx context.Context) error {
			defer unlock()
			return errors.Join(running.Close(), hostnode.Shutdown(ctx, dir, log))
		},
	}, nil
}
