package main

import (
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/proa-project/proa/internal/configfile"
)

// addConfigFlag lets a file set a command's flags. It may also have those of some other command.
func addConfigFlag(command *cobra.Command, other func() *cobra.Command) {
	path := command.Flags().String("config", "", "a YAML `file` that maps flags' names to their values; the command line wins")
	command.PreRunE = func(*cobra.Command, []string) error {
		if *path == "" {
			return nil
		}
		spare := new(pflag.FlagSet)
		if other != nil {
			spare = other().Flags()
		}
		if err := configfile.SetFlags(*path, command.Flags(), spare); err != nil {
			return fmt.Errorf("%s: %w", *path, err)
		}
		return nil
	}
}
