//go:build !linux

package image

import (
	"context"
	"errors"
	"os"
)

var errNotLinux = errors.New("images can be unpacked only on Linux; simulated nodes need none")

func lockDir(context.Context, string) (*os.File, error) { return nil, errNotLinux }

func sweep(string) {}

func syncFilesystem(*os.File) error { return errNotLinux }

func (*Store) sharing(func() error) error { return errNotLinux }

func (*Store) alone(func() error) error { return errNotLinux }
