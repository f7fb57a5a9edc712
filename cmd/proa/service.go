package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/klog/v2"

	"github.com/proa-project/proa/internal/process"
)

// service is a cluster or a node that has started.
type service struct {
	banner string
	// close leaves the Pods running. stop is nil if there are none to stop.
	close func() error
	stop  func(context.Context) error
}

// runUntilSignal runs a service that has the data directory root, in the background if it is to detach.
func runUntilSignal(root string, detach bool, start func(context.Context, *slog.Logger) (*service, error)) error {
	parent := process.WaitingParent()
	if detach && parent == nil {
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
	running, err := startAnnounced(root, slog.New(slog.NewMultiHandler(slog.NewTextHandler(os.Stderr, nil), &early)), start)
	said := early.close()
	switch {
	case parent != nil:
		parent.Report(said+running.banner, err)
	case err == nil:
		fmt.Print(running.banner)
	}
	if err != nil {
		return err
	}
	defer process.Withdraw(root)
	if <-signals != os.Interrupt || running.stop == nil {
		return running.close()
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
