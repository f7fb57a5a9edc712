package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"time"

	"github.com/spf13/cobra"

	"github.com/proa-project/proa/internal/backup"
	"github.com/proa-project/proa/internal/restore"
	"github.com/proa-project/proa/internal/server"
)

func snapshotCommand() *cobra.Command {
	command := &cobra.Command{Use: "snapshot", Short: "Back up a cluster, or bring one back"}
	command.AddCommand(saveCommand(), restoreCommand(), &cobra.Command{
		Use:   "status FILE",
		Short: "Check that a snapshot is whole, and describe it",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			snapshot, err := backup.Open(args[0])
			if err == nil {
				fmt.Printf("%s is whole: %s.\n", args[0], describeSnapshot(snapshot))
			}
			return err
		},
	})
	return command
}

func describeSnapshot(s *backup.Snapshot) string {
	return fmt.Sprintf("%s as of %s, revision %d", counted(s.Objects, "object"), s.Taken.Local().Format(time.RFC3339), s.Revision)
}

func saveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "save FILE",
		Short: "Save a snapshot of a running cluster",
		Long: `Save every object of a running cluster as of one instant, with the cluster's keys.
Whoever has the file has the cluster, so guard it. The data in volumes is not in it.`,
		Example: "  proa snapshot save before-upgrade.tar.gz",
		Args:    cobra.ExactArgs(1),
	}
	dir := addDirFlag(command)
	force := command.Flags().Bool("force", false, "replace the file if there is one")
	command.RunE = func(_ *cobra.Command, args []string) error {
		switch info, err := os.Lstat(args[0]); {
		case args[0] == "-" || err == nil && !info.Mode().IsRegular():
			return fmt.Errorf("%s is not a plain file: name one, which is read back before it counts as saved", args[0])
		case err == nil && !*force:
			return fmt.Errorf("%s exists: choose another name, or add --force", args[0])
		}
		api, err := dir.api()
		if err != nil {
			return err
		}
		api.Client.Timeout = 0
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		defer stop()
		content, err := api.Open(ctx, http.MethodPost, server.SnapshotPath, nil)
		if err != nil {
			return fmt.Errorf("asking the cluster, which must be running: %w", err)
		}
		defer func() { _ = content.Close() }()
		saved, err := backup.Save(args[0], func(to io.Writer) error {
			_, err := io.Copy(to, content)
			return err
		})
		if err != nil {
			return fmt.Errorf("saving %s: %w", args[0], err)
		}
		fmt.Printf("Saved %s: %s.\nIt holds the cluster's keys and every Secret.\n", args[0], describeSnapshot(saved))
		return nil
	}
	return command
}

func restoreCommand() *cobra.Command {
	var target restore.Target
	command := &cobra.Command{
		Use:   "restore FILE",
		Short: "Bring a cluster back from a snapshot, or move it to etcd",
		Long: `Put a snapshot into a data directory, or with --etcd-servers into etcd. Stop every
server first, and start them again afterwards.`,
		Example: "  sudo proa snapshot restore before-upgrade.tar.gz --force",
		Args:    cobra.ExactArgs(1),
	}
	dir := addDirFlag(command)
	target.Etcd.AddFlags(command.Flags())
	command.Flags().BoolVar(&target.Force, "force", false, "replace the cluster that is there")
	addConfigFlag(command, serverCommand)
	command.RunE = func(_ *cobra.Command, args []string) error {
		snapshot, err := backup.Open(args[0])
		if err != nil {
			return err
		}
		target.DataDir, target.Tell = dir.own(), func(news string) { fmt.Println(news) }
		if err := restore.Run(context.Background(), snapshot, target, time.Now()); err != nil {
			return err
		}
		fmt.Printf("Restored %s.\nStart the cluster in %s with the flags that it had", describeSnapshot(snapshot), target.DataDir)
		if len(target.Etcd.Servers) > 0 {
			fmt.Print(", and these for etcd")
		}
		fmt.Println(".")
		return nil
	}
	return command
}
