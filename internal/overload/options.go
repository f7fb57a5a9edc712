// Package overload shares the server fairly when there is more to do than it can.
package overload

import "github.com/spf13/pflag"

// Options are the flags.
type Options struct{}

// AddFlags declares them.
func (o *Options) AddFlags(*pflag.FlagSet) {}
