package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/pflag"
)

// logging has upstream's flags.
type logging struct {
	format    string
	verbosity int
}

func (l *logging) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&l.format, "logging-format", "text", "the log's `format`: text or json")
	flags.IntVarP(&l.verbosity, "v", "v", 0, "from 1 on, also log refused credentials and every retry")
}

func (l *logging) handler() (slog.Handler, error) {
	options := &slog.HandlerOptions{}
	if l.verbosity > 0 {
		options.Level = slog.LevelDebug
	}
	switch l.format {
	case "text":
		return slog.NewTextHandler(os.Stderr, options), nil
	case "json":
		return slog.NewJSONHandler(os.Stderr, options), nil
	}
	return nil, fmt.Errorf("--logging-format: choose text or json, not %q", l.format)
}
