package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/hostnode"
	"github.com/proa-project/proa/internal/process"
)

func downCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "down",
		Short: "Stop a cluster and its Pods",
		Long: `Stop a cluster and its Pods, and leave the host as it was found. This also
cleans up after a Proa that was killed.

Pods get their grace period; Ctrl-C cuts it short. The data stays for the next
"proa up", unless --purge is given.`,
		Args: cobra.NoArgs,
	}
	dir := addDirFlag(command)
	purge := command.Flags().Bool("purge", false, "also delete the cluster's objects, volumes and images")
	command.RunE = func(*cobra.Command, []string) error { return down(dir.latest(), *purge) }
	return command
}

func down(root string, purge bool) error {
	dir, err := datadir.Open(root)
	if errors.Is(err, datadir.ErrNoCluster) {
		fmt.Printf("Nothing to stop: %v.\n", err)
		return nil
	}
	if err != nil {
		return err
	}
	ctx, hurry := signal.NotifyContext(context.Background(), os.Interrupt)
	defer hurry()
	release, err := process.TakeOver(ctx, dir)
	if err != nil {
		return err
	}
	err = hostnode.Shutdown(ctx, dir, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	release() // before the removal, since Windows deletes no open file
	switch {
	case err != nil:
		return err
	case !purge:
		fmt.Printf("Stopped. The data stays in %s.\n", dir.Root)
		return nil
	}
	if err := dir.Remove(); err != nil {
		return err
	}
	fmt.Printf("Stopped, and deleted the data in %s.\n", dir.Root)
	return nil
}
