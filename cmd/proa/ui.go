package main

import (
	"fmt"
	"net/url"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/proa-project/proa/internal/ui"
)

func uiCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "ui",
		Short: "Serve a live web page of the cluster",
		Long: `Serve a live web page of the cluster to this machine, and print its address.
It works on any Kubernetes cluster, with your own rights, and changes nothing.

Whoever has the address, with its token, sees what you may see until this command ends.`,
		Example: `  proa ui
  proa ui --context staging -n shop`,
		Args: cobra.NoArgs,
	}
	target := addTargetFlags(command)
	port := command.Flags().Uint16("port", 0, "the `port` on 127.0.0.1 (default any that is free)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		cluster, namespace, err := target.connect()
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		server, err := ui.Start(ctx, cluster, namespace, int(*port), target.kubectlFlags()...)
		if err != nil {
			return err
		}
		address := server.URL
		if target.overrides.Context.Namespace != "" {
			address += "&ns=" + url.QueryEscape(namespace)
		}
		fmt.Fprintf(os.Stderr, "Showing %s until Ctrl-C. Open:\n", cluster.Server)
		fmt.Println(address)
		<-ctx.Done()
		return server.Close()
	}
	return command
}
