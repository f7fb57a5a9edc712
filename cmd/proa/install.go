package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/join"
	"github.com/proa-project/proa/internal/storage/snapshots"
	"github.com/proa-project/proa/internal/wire"
)

// addOns has the definitions of the kinds that built-in controllers act on once a cluster has them.
var addOns = map[string]string{"snapshots": snapshots.Definitions}

func installCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "install NAME",
		Short: "Define the kinds of a built-in add-on",
		Long: `Define the kinds of a built-in add-on. Definitions that are there already stay as they are.

  snapshots   VolumeSnapshot, VolumeSnapshotContent and VolumeSnapshotClass`,
		ValidArgs: slices.Sorted(maps.Keys(addOns)),
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
	}
	dir := addDirFlag(command)
	show := command.Flags().Bool("print", false, "print the definitions, and install nothing")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if *show {
			fmt.Print(addOns[args[0]])
			return nil
		}
		server, _, err := serverOf(dir)
		if err != nil {
			return err
		}
		return install(command.Context(), server, addOns[args[0]])
	}
	return command
}

func install(ctx context.Context, server join.Server, manifest string) error {
	const definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	documents, err := wire.Documents([]byte(manifest))
	if err != nil {
		return err
	}
	for _, document := range documents {
		switch err := server.Call(ctx, http.MethodPost, definitions, json.RawMessage(document.JSON), nil); {
		case apierrors.IsAlreadyExists(err):
			fmt.Println(document.Name, "is defined already")
		case err != nil:
			return err
		default:
			fmt.Println(document.Name, "is now defined")
		}
	}
	return nil
}
