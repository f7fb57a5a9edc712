//go:build !linux

package oci

import (
	"context"
	"errors"
	"os"

	"github.com/proa-project/proa/internal/runtime"
)

var errNotLinux = errors.New("real containers need Linux: use simulated nodes (--sim-nodes)")

// Runtime cannot be made off Linux.
type Runtime struct{ runtime.Runtime }

// New fails off Linux.
func New(Config) (*Runtime, error) { return nil, errNotLinux }

// Check fails off Linux.
func Check() error { return errNotLinux }

// Shutdown has nothing to stop off Linux.
func Shutdown(context.Context, Config) error { return nil }

// KeepSocket fails off Linux.
func (*Runtime) KeepSocket(string, func() (*os.File, error)) (*os.File, error) {
	return nil, errNotLinux
}

// Close has nothing to release off Linux.
func (*Runtime) Close() error { return nil }
