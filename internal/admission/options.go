package admission

import "github.com/spf13/pflag"

// Options are the flags.
type Options struct{}

// AddFlags declares them.
func (o *Options) AddFlags(*pflag.FlagSet) {}

// Chain returns the plugins in order. configured are those that users set up through the API.
func Chain(_ Options, configured []Plugin) ([]Plugin, error) {
	return append(append([]Plugin{}, Builtin...), configured...), nil
}
