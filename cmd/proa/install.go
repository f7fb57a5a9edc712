package main

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/proa-project/proa/internal/join"
	"github.com/proa-project/proa/internal/storage/snapshots"
	"github.com/proa-project/proa/internal/vpa"
	"github.com/proa-project/proa/internal/wire"
)

// addOns has the definitions of the kinds that built-in controllers act on once a cluster has them.
var addOns = map[string]string{"snapshots": snapshots.Definitions, "vpa": vpa.Definitions}

func installCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "install NAME",
		Short: "Define the kinds of a built-in add-on",
		Long: `Define the kinds of a built-in add-on. Definitions that are there already stay as they are.
KUBECONFIG, if set, names the cluster, unless --data-dir is given.

  snapshots   VolumeSnapshot, VolumeSnapshotContent and VolumeSnapshotClass
  vpa         VerticalPodAutoscaler and VerticalPodAutoscalerCheckpoint`,
		ValidArgs: slices.Sorted(maps.Keys(addOns)),
		Args: func(command *cobra.Command, args []string) error {
			if len(args) != 1 || addOns[args[0]] == "" {
				return fmt.Errorf("name one add-on: %s", strings.Join(command.ValidArgs, " or "))
			}
			return nil
		},
	}
	dir := addDirFlag(command)
	show := command.Flags().Bool("print", false, "print the definitions, and install nothing")
	command.RunE = func(_ *cobra.Command, args []string) error {
		if *show {
			fmt.Print(addOns[args[0]])
			return nil
		}
		server, err := dir.api()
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
