package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/proa-project/proa/internal/simulator"

	"github.com/spf13/pflag"

	"github.com/proa-project/proa/internal/settings"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/internal/cluster"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/process"
	"github.com/proa-project/proa/internal/version"
)

// standInNodes is how many simulated nodes take the place of a real one that cannot run.
const standInNodes = 3

type up struct {
	proa.Options
	dir    *dirFlag
	detach bool
	groups []string
	// notice explains a choice that was made for the user.
	notice string
	// warning is about flags that the last start had.
	warning string
}

func upCommand() *cobra.Command {
	u, upstream := &up{}, new(settings.Settings).Flags()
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
			u.chooseNodes(command.Flags().Changed("nodes"), command.Flags().Changed("sim-nodes"))
			u.APIServerFlags = given(upstream)
			return u.run()
		},
	}
	u.dir = addDirFlag(command)
	flags := command.Flags()
	flags.BoolVar(&u.detach, "detach", false, "return once the cluster is ready, and leave it running")
	flags.IntVar(&u.Nodes, "nodes", 1, "real nodes to run, 0 or 1; none if only --sim-nodes is given")
	flags.StringArrayVar(&u.groups, "sim-nodes", nil, "simulated nodes to run, as a `group` such as 3 or 6,name=big,cpu=32,zone=a,zone=b; may be repeated")
	flags.StringSliceVar(&u.Controllers, "controllers", nil, "controllers to run: * is all, and -NAME leaves one out (default *)")
	flags.BoolVar(&u.InMemory, "in-memory", false, "keep the API's objects in memory only")
	flags.IntVar(&u.Port, "port", 6443, "the API's port on 127.0.0.1; 0 takes any that is free")
	flags.DurationVar(&u.EventTTL, "event-ttl", cluster.DefaultEventTTL, "how long an Event is kept after its last write")
	flags.StringSliceVar(&u.Disable, "disable", nil, "parts to leave out: "+strings.Join(cluster.Parts, ", "))
	flags.StringVar(&u.KubeletConfig, "kubelet-config", "", "a KubeletConfiguration `file`, for every node")
	flags.StringVar(&u.ContainerRuntimeEndpoint, "container-runtime-endpoint", "", "run the Pods on the CRI runtime at this `socket`, such as unix:///run/containerd/containerd.sock")
	flags.AddFlagSet(upstream)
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
	parent := process.WaitingParent()
	if u.detach && parent == nil {
		banner, err := process.Detach(u.DataDir)
		fmt.Print(banner)
		return err
	}

	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	// Whoever reads the output may end first, as tee does on Ctrl-C. To ignore the signal
	// would pass that on to the containers.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	running, err := u.start()
	switch {
	case parent != nil:
		parent.Report(u.banner(running), err)
	case err == nil:
		fmt.Print(u.banner(running))
	}
	if err != nil {
		return err
	}
	defer process.Withdraw(u.DataDir)
	if <-signals != os.Interrupt || u.Nodes == 0 {
		return running.Close()
	}

	fmt.Println("\nStopping the Pods. Press Ctrl-C again to kill them now.")
	ctx, hurry := signal.NotifyContext(context.Background(), os.Interrupt)
	defer hurry()
	return running.Stop(ctx)
}

func (u *up) start() (*proa.Cluster, error) {
	tuneMemory()
	u.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // the streaming libraries call every closed connection an error
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	running, err := proa.Start(ctx, u.Options)
	if err != nil {
		return nil, err
	}
	u.warning, err = noteFlags(u.DataDir, u.remembered())
	if err := errors.Join(err, process.Announce(u.DataDir), giveToInvoker(filepath.Join(u.DataDir, datadir.Kubeconfig))); err != nil {
		return nil, errors.Join(err, running.Close())
	}
	return running, nil
}

// remembered returns the flags that a later start is warned for lacking.
func (u *up) remembered() []string {
	if u.KubeletConfig != "" {
		return append(slices.Clone(u.APIServerFlags), "--kubelet-config")
	}
	return u.APIServerFlags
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

func (u *up) banner(running *proa.Cluster) string {
	if running == nil {
		return ""
	}
	var text strings.Builder
	if text.WriteString(u.warning); u.notice != "" {
		fmt.Fprintln(&text, u.notice)
	}
	self, where := invocation(), ""
	if u.dir.chosen() != "" {
		where = " --data-dir " + shellWord(u.DataDir)
	}
	kubeconfig := filepath.Join(u.DataDir, datadir.Kubeconfig)
	fmt.Fprintf(&text, "Kubernetes %s is ready at %s, with %s.\n", version.Kubernetes, running.RESTConfig().Host, describeNodes(u.Nodes, u.simulated()))
	fmt.Fprintf(&text, "Its kubeconfig is %s\n\nNext:\n", kubeconfig)
	fmt.Fprintf(&text, "  %s kubectl%s get nodes\n", self, where)
	fmt.Fprintf(&text, "  export KUBECONFIG=%s    # for your own kubectl and helm\n\n", shellWord(kubeconfig))
	if !u.detach {
		fmt.Fprintln(&text, "Ctrl-C stops it and keeps the data.")
		return text.String()
	}
	if os.Getenv("SUDO_UID") != "" {
		self = "sudo " + self
	}
	fmt.Fprintf(&text, "`%s down%s` stops it and keeps the data.\n", self, where)
	return text.String()
}

func (u *up) simulated() int {
	total := u.SimNodes
	for _, group := range u.SimNodeGroups {
		total += group.Count
	}
	return total
}

func invocation() string { return shellWord(os.Args[0]) }

// shellWord quotes text, if it needs that, for pasting into a shell.
func shellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n\"'`$&|;<>()*?[]{}#~!") {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func describeNodes(realNodes, simulated int) string {
	var parts []string
	if realNodes > 0 {
		parts = append(parts, counted(realNodes, "real node"))
	}
	if simulated > 0 {
		parts = append(parts, counted(simulated, "simulated node"))
	}
	if len(parts) == 0 {
		return "no nodes"
	}
	return strings.Join(parts, " and ")
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
