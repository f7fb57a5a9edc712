package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"

	"github.com/spf13/cobra"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/runtime/image"
)

func imageCommand() *cobra.Command {
	load := &cobra.Command{
		Use:   "load FILE",
		Short: "Add the images in an archive to the node",
		Long: `Add the images in an OCI or "docker save" archive to the real node, whether or
not the cluster is running. A FILE of - is standard input.

A Pod uses a loaded image unless its imagePullPolicy is Always, which is the
default for the tag "latest".`,
		Example: "  docker save my-app:dev | sudo proa image load -",
		Args:    cobra.ExactArgs(1),
	}
	dir := addDirFlag(load)
	load.RunE = func(_ *cobra.Command, args []string) error { return loadImages(dir.latest(), args[0]) }
	command := &cobra.Command{Use: "image", Short: "Manage the node's images", Args: cobra.NoArgs, RunE: func(c *cobra.Command, _ []string) error {
		return c.Help()
	}}
	command.AddCommand(load)
	return command
}

func loadImages(root, file string) (err error) {
	archive := os.Stdin
	if file != "-" {
		if archive, err = os.Open(file); err != nil {
			return err
		}
		defer func() { _ = archive.Close() }()
	}
	if !rootOnLinux() {
		return fmt.Errorf("images are for real nodes, which need root on Linux: run this with sudo (simulated nodes need no images)")
	}
	dir, err := datadir.Create(root)
	if err != nil {
		return err
	}
	store, err := image.Open(dir.Path(datadir.Images))
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	names, err := store.Load(ctx, archive)
	if err != nil {
		return fmt.Errorf("%s: %w", archive.Name(), err)
	}
	for _, name := range names {
		fmt.Println("Loaded", name)
	}
	return nil
}
