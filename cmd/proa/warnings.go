package main

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
)

// warnings is a slog.Handler that gathers them as text for a person, until it is closed.
type warnings struct {
	mu     sync.Mutex
	text   strings.Builder
	closed bool
}

func (w *warnings) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }
func (w *warnings) WithAttrs([]slog.Attr) slog.Handler               { return w }
func (w *warnings) WithGroup(string) slog.Handler                    { return w }

func (w *warnings) Handle(_ context.Context, record slog.Record) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.closed {
		fmt.Fprintf(&w.text, "Warning: %s\n", record.Message)
		for attribute := range record.Attrs {
			fmt.Fprintf(&w.text, "  %s: %v\n", attribute.Key, attribute.Value)
		}
	}
	return nil
}

func (w *warnings) close() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	return w.text.String()
}
