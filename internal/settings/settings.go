// Package settings gathers the flags that Proa shares with upstream's API server.
package settings

import (
	"fmt"
	"io"

	"github.com/spf13/pflag"

	"github.com/proa-project/proa/internal/admission"
	"github.com/proa-project/proa/internal/audit"
	"github.com/proa-project/proa/internal/auth/authn"
	"github.com/proa-project/proa/internal/auth/authz"
	"github.com/proa-project/proa/internal/encryption"
	"github.com/proa-project/proa/internal/overload"
)

// Settings are the values of the flags. The zero value asks for every default.
type Settings struct {
	Authentication authn.Options
	Authorization  authz.Options
	Admission      admission.Options
	Encryption     encryption.Options
	Audit          audit.Options
	Overload       overload.Options
}

// Flags returns the flags that set s.
func (s *Settings) Flags() *pflag.FlagSet {
	flags := newFlags()
	s.Authentication.AddFlags(flags)
	s.Authorization.AddFlags(flags)
	s.Admission.AddFlags(flags)
	s.Encryption.AddFlags(flags)
	s.Audit.AddFlags(flags)
	s.Overload.AddFlags(flags)
	return flags
}

// Parse returns the settings that a command line asks for.
func Parse(args []string) (s Settings, err error) {
	err = parse(s.Flags(), args)
	return s, err
}

func newFlags() *pflag.FlagSet {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	return flags
}

func parse(flags *pflag.FlagSet, args []string) error {
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("%q is not a flag: write it as --NAME=VALUE", flags.Arg(0))
	}
	return nil
}
