package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/controller/nodepool"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/network/netflags"
	"github.com/proa-project/proa/internal/settings"
	"github.com/proa-project/proa/internal/simulator"
)

// standInNodes is how many simulated nodes take the place of a real one that cannot run.
const standInNodes = 3

type up struct {
	proa.Options
	dir *dirFlag
	runner
	storage settings.Storage
	groups  []string
	pools   []string
	network netflags.Cluster
	// notice explains a choice that was made for the user.
	notice string
	// warning is about flags that the last start had.
	warning string
}

// serverCommand is `up`, with other machines let in.
func serverCommand() *cobra.Command {
	command := upCommand()
	command.Use, command.Short = "server", "Start a cluster that other machines can join"
	command.Long = `Start a cluster that other machines can join with "proa node". This machine is its
first node. The API, node ports and load balancers answer at its address.
With --etcd-servers, several servers can share the cluster.

Ctrl-C stops this machine's Pods and keeps the data. SIGTERM leaves the Pods
running for the next start to adopt.`
	command.Example = "  sudo proa server --detach\n  sudo proa token create"
	for name, value := range map[string]string{"nodes": "1", "joinable": "true", "expose": "true"} {
		cobra.CheckErr(errors.Join(command.Flags().Set(name, value), command.Flags().MarkHidden(name)))
	}
	command.Flags().Lookup("overlay").Hidden = false
	return command
}

func upCommand() *cobra.Command {
	u, upstream := &up{}, new(settings.Settings).Flags()
	network, storage := u.network.Flags(), u.storage.Flags()
	command := &cobra.Command{
		Use:   "up",
		Short: "Start a cluster",
		Long: `Start a cluster, or start it again with the data that it had.

As root on Linux it has one real node. Otherwise its nodes are simulated: Pods
are scheduled and turn Ready there, but no process runs.

Ctrl-C stops the Pods and keeps the data. SIGTERM leaves the Pods running for the
next start to adopt.`,
		Example: "  sudo proa up\n  proa up --sim-nodes 100 --in-memory --detach",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			for _, text := range u.groups {
				group, err := simulator.ParseGroup(text)
				if err != nil {
					return fmt.Errorf("--sim-nodes: %w", err)
				}
				u.SimNodeGroups = append(u.SimNodeGroups, proa.NodeGroup(group))
			}
			simulates := len(u.groups) > 0
			for _, text := range u.pools {
				p, err := nodepool.Parse(text)
				if err != nil {
					return fmt.Errorf("--node-pool: %w", err)
				}
				u.NodePools = append(u.NodePools, proa.NodePool{NodeGroup: proa.NodeGroup(p.Group), Max: p.Max, Boot: p.Boot, Linger: p.Linger, Real: p.Real, Command: p.Command})
				simulates = simulates || !p.Real && p.Command == ""
			}
			u.chooseNodes(command.Flags().Changed("nodes") || slices.ContainsFunc(u.NodePools, func(p proa.NodePool) bool { return p.Real }), simulates)
			u.APIServerFlags, u.NetworkFlags, u.StorageFlags = given(upstream), given(network), given(storage)
			if token := os.Getenv(tokenSetting); u.storage.OnEtcd() && u.storage.Token == "" && token != "" {
				u.StorageFlags = append(u.StorageFlags, "--token="+token)
			}
			return u.run()
		},
	}
	u.dir = addDirFlag(command)
	flags := command.Flags()
	u.addFlags(command, "the cluster is ready")
	flags.StringVar(&u.NodeName, "node-name", "", "the `name` of a lone real node, at its first start (default the host's)")
	flags.IntVar(&u.Nodes, "nodes", 1, "real nodes to run; none if only simulated ones are asked for")
	flags.StringArrayVar(&u.groups, "sim-nodes", nil, "simulated nodes to run, as a `group` such as 3 or 6,name=big,cpu=32,zone=a,zone=b; may be repeated")
	flags.StringArrayVar(&u.pools, "node-pool", nil, "nodes that come and go with Pods' requests, as a `pool` such as 1-10,cpu=4,boot=90s or 0-3,real; may be repeated")
	flags.StringSliceVar(&u.Controllers, "controllers", nil, "controllers to run: * is all, and -NAME leaves one out (default *)")
	flags.BoolVar(&u.InMemory, "in-memory", false, "keep the API's objects in memory only")
	flags.IntVar(&u.Port, "port", 6443, "the API's port on 127.0.0.1; 0 takes any that is free")
	flags.DurationVar(&u.EventTTL, "event-ttl", cluster.DefaultEventTTL, "how long an Event is kept after its last write")
	flags.StringSliceVar(&u.Disable, "disable", nil, "parts to leave out: "+strings.Join(cluster.Parts, ", "))
	addAgentFlags(command, &u.KubeletConfig, &u.ContainerRuntimeEndpoint)
	flags.AddFlagSet(network)
	cobra.CheckErr(errors.Join(flags.MarkHidden("joinable"), flags.MarkHidden("overlay")))
	flags.AddFlagSet(upstream)
	flags.AddFlagSet(storage)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("disable", cobra.FixedCompletions(cluster.Parts, cobra.ShellCompDirectiveNoFileComp)))
	return command
}

// given spells out again the flags that the user set.
func given(flags *pflag.FlagSet) (args []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if list, is := flag.Value.(pflag.SliceValue); is {
			values = list.GetSlice()
		}
		for _, value := range values {
			if flag.Changed {
				args = append(args, "--"+flag.Name+"="+value)
			}
		}
	})
	return args
}

func (u *up) chooseNodes(realGiven, simGiven bool) {
	switch {
	case realGiven || !simGiven && rootOnLinux():
		return
	case simGiven:
	case runtime.GOOS == "linux":
		u.SimNodes, u.notice = standInNodes, "Without root the nodes are simulated, and no container runs. For a real node, use sudo."
	default:
		u.SimNodes, u.notice = standInNodes, "Real nodes need Linux, so these are simulated, and no container runs."
	}
	u.Nodes = 0
}

func (u *up) run() (err error) {
	if u.DataDir, err = filepath.Abs(u.dir.own()); err != nil {
		return err
	}
	return u.runUntilSignal(u.DataDir, u.start)
}

func (u *up) start(ctx context.Context, log *slog.Logger) (*service, error) {
	u.Log = log
	running, err := proa.Start(ctx, u.Options)
	if err != nil {
		return nil, err
	}
	u.warning, err = noteFlags(u.DataDir, u.remembered())
	if err := errors.Join(err, giveToInvoker(filepath.Join(u.DataDir, datadir.Kubeconfig))); err != nil {
		return nil, errors.Join(err, running.Close())
	}
	started := &service{banner: u.banner(running), close: running.Close, failed: running.Failed()}
	if u.Nodes > 0 {
		started.stop = running.Stop
	}
	return started, nil
}

// remembered returns the flags that a later start is warned for lacking.
func (u *up) remembered() []string {
	flags := slices.Clone(u.APIServerFlags)
	if u.KubeletConfig != "" {
		flags = append(flags, "--kubelet-config")
	}
	if len(u.pools) > 0 {
		flags = append(flags, "--node-pool")
	}
	if u.storage.Snapshots.When != "" {
		flags = append(flags, "--snapshot-schedule")
	}
	// The data directory remembers the ranges and the domain.
	for _, flag := range u.NetworkFlags {
		if !strings.HasPrefix(flag, "--cluster-") && !strings.HasPrefix(flag, "--service-") {
			flags = append(flags, flag)
		}
	}
	return flags
}

// giveToInvoker hands a file to the user who ran sudo, if one did.
func giveToInvoker(path string) error {
	uid, noUser := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, noGroup := strconv.Atoi(os.Getenv("SUDO_GID"))
	if noUser != nil || noGroup != nil || os.Geteuid() != 0 {
		return nil //nolint:nilerr // nobody ran sudo
	}
	return os.Lchown(path, uid, gid)
}
