package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"golang.org/x/time/rate"

	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/runtime/cri"
	"github.com/proa-project/proa/internal/runtime/image"
)

var errImagesNeedRoot = errors.New("images are for real nodes, which need root on Linux: run this with sudo (simulated nodes need no images)")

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
	command.AddCommand(load, imageListCommand(), imageRemoveCommand())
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
	if term.IsTerminal(int(archive.Fd())) {
		return errors.New("the input is a terminal: pipe an archive in, or name its file")
	}
	if !rootOnLinux() {
		return errImagesNeedRoot
	}
	if endpoint, _ := cri.Recorded(filepath.Join(root, datadir.CRI)); endpoint != "" {
		return fmt.Errorf("the node's images are in the runtime at %s, and CRI has no way to load one: use `ctr -n k8s.io images import FILE` for containerd, or `podman load` for CRI-O", endpoint)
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
	input, finish := withProgress(archive)
	names, err := store.Load(ctx, input)
	finish()
	if err != nil {
		return fmt.Errorf("%s: %w", archive.Name(), err)
	}
	for _, name := range names {
		fmt.Println("Loaded", name)
	}
	return nil
}

// withProgress shows on a terminal how much of an archive has been read, until finish.
func withProgress(archive *os.File) (_ io.Reader, finish func()) {
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return archive, func() {}
	}
	p := &loadProgress{archive: archive, often: rate.Sometimes{Interval: 100 * time.Millisecond}}
	if info, err := archive.Stat(); err == nil && info.Mode().IsRegular() {
		p.total = " of " + megabytes(info.Size())
	}
	return p, func() { showInPlace("") }
}

type loadProgress struct {
	archive io.Reader
	read    int64
	total   string
	often   rate.Sometimes
}

func (p *loadProgress) Read(into []byte) (int, error) {
	n, err := p.archive.Read(into)
	p.read += int64(n)
	if errors.Is(err, io.EOF) {
		showInPlace("Unpacking " + megabytes(p.read))
	} else {
		p.often.Do(func() { showInPlace("Reading " + megabytes(p.read) + p.total) })
	}
	return n, err
}

func showInPlace(line string) { fmt.Fprint(os.Stderr, "\r\033[K", line) }

func megabytes(bytes int64) string { return fmt.Sprintf("%.1f MB", float64(bytes)/1e6) }

// imageStore is the built-in runtime's, or a CRI runtime.
type imageStore interface {
	ListImages(ctx context.Context) ([]runtime.StoredImage, error)
	Remove(ctx context.Context, name string) (removed []string, err error)
}

// existingImages opens the store of a data directory without making one.
func existingImages(ctx context.Context, root string) (imageStore, error) {
	if !rootOnLinux() {
		return nil, errImagesNeedRoot
	}
	records := filepath.Join(root, datadir.CRI)
	if endpoint, _ := cri.Recorded(records); endpoint != "" {
		return cri.OpenImages(ctx, records)
	}
	path := filepath.Join(root, datadir.Images)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no images: it has had no real node, and none was loaded", root)
	}
	return image.Open(path)
}

func imageListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the node's images",
		Long: `List the images of the real node, whether or not the cluster is running. A loaded
image stays until it is removed; the node collects a pulled one when it needs room.`,
		Args: cobra.NoArgs,
	}
	dir := addDirFlag(command)
	command.RunE = func(c *cobra.Command, _ []string) error {
		store, err := existingImages(c.Context(), dir.latest())
		if err != nil {
			return err
		}
		images, err := store.ListImages(c.Context())
		if err != nil {
			return err
		}
		var rows []string
		yesOrNo := map[bool]string{true: "yes", false: "no"}
		for _, stored := range images {
			names := image.Tags(stored)
			if len(names) == 0 {
				names = []string{stored.ID}
			}
			for _, name := range names {
				rows = append(rows, strings.Join([]string{name, image.ShortID(stored.ID), megabytes(stored.Size), yesOrNo[stored.Pinned], yesOrNo[stored.InUse]}, "\t")+"\n")
			}
		}
		slices.Sort(rows)
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
		_, err = io.WriteString(table, "NAME\tID\tSIZE\tLOADED\tIN USE\n"+strings.Join(rows, ""))
		return errors.Join(err, table.Flush())
	}
	return command
}

func imageRemoveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "remove NAME...",
		Aliases: []string{"rm"},
		Short:   "Remove images from the node",
		Long: `Remove images from the real node, by name or ID. An image with other tags loses
only the one named. An image that a running container uses is refused.`,
		Args: cobra.MinimumNArgs(1),
	}
	dir := addDirFlag(command)
	command.RunE = func(c *cobra.Command, names []string) error {
		store, err := existingImages(c.Context(), dir.latest())
		if err != nil {
			return err
		}
		var failures []error
		for _, name := range names {
			removed, err := store.Remove(c.Context(), name)
			if err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", name, err))
				continue
			}
			fmt.Println("Removed", strings.Join(removed, ", "))
		}
		return errors.Join(failures...)
	}
	return command
}
