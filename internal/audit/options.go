// Package audit records requests.
package audit

import "github.com/spf13/pflag"

// Options are the flags.
type Options struct{}

// AddFlags declares them.
func (o *Options) AddFlags(*pflag.FlagSet) {}
