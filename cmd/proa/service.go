package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/proa-project/proa/internal/process"
)

// service is a cluster or a node that has started.
type service struct {
	banner string
	// close leaves the Pods running. stop is nil if there are none to stop.
	close func() error
	stop  func(context.Context) error
	// failed may be nil.
	failed <-chan error
}

// runner has the flags that say how a service runs.
type runner struct {
	logging
	detach bool
}

func (r *runner) addFlags(command *cobra.Command, ready string) {
	command.Flags().BoolVar(&r.detach, "detach", false, "return once "+ready+", and leave it running")
	r.logging.addFlags(command.Flags())
	addConfigFlag(command, nil)
}

// awaitedBySystemd returns what tells it that the service is ready. It takes the socket's name out
// of the environment at once, since a container runtime would pass it on to every container.
func awaitedBySystemd() (ready func()) {
	const setting = "NOTIFY_SOCKET"
	socket := os.Getenv(setting)
	_ = os.Unsetenv(setting) // the name is valid
	return func() {
		if connection, err := net.Dial("unixgram", socket); err == nil {
			_, _ = connection.Write([]byte("READY=1")) // systemd reports one that never came
			_ = connection.Close()
		}
	}
}

// runUntilSignal runs a service that has the data directory root, in the background if it is to detach.
func (r *runner) runUntilSignal(root string, start func(context.Context, *slog.Logger) (*service, error)) error {
	handler, err := r.handler()
	if err != nil {
		return err
	}
	slog.SetDefault(slog.New(handler))
	parent, ready := process.WaitingParent(), awaitedBySystemd()
	if r.detach && parent == nil {
		banner, err := process.Detach(root)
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
	// The log of a detached process is a file, so what it says while starting is passed on.
	var early warnings
	running, err := startAnnounced(root, slog.New(slog.NewMultiHandler(handler, &early)), start)
	said := early.close()
	switch {
	case parent != nil:
		parent.Report(said+running.banner, err)
	case err == nil:
		fmt.Print(running.banner)
	}
	if err != nil && r.format == "json" {
		slog.Error("cannot start", "error", err)
		return exitCode(1)
	} else if err != nil {
		return err
	}
	defer process.Withdraw(root)
	ready()
	select {
	case err := <-running.failed:
		slog.Error("stopping, with the Pods left running", "error", errors.Join(err, running.close()))
		return exitCode(1)
	case received := <-signals:
		if received != os.Interrupt || running.stop == nil {
			return running.close()
		}
	}

	fmt.Println("\nStopping the Pods. Press Ctrl-C again to kill them now.")
	ctx, hurry := signal.NotifyContext(context.Background(), os.Interrupt)
	defer hurry()
	return running.stop(ctx)
}

func startAnnounced(root string, log *slog.Logger, start func(context.Context, *slog.Logger) (*service, error)) (service, error) {
	tuneMemory()
	klog.SetSlogLogger(slog.New(slog.DiscardHandler)) // the streaming libraries call every closed connection an error
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	running, err := start(ctx, log)
	if err != nil {
		return service{}, err
	}
	if err := process.Announce(root); err != nil {
		return service{}, errors.Join(err, running.close())
	}
	return *running, nil
}
