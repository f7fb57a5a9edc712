//go:build !linux

package testhost

import "errors"

const supported = false

func launch([]string) (int, error) { return 0, errors.ErrUnsupported }

func beInit() (int, error) { return 0, errors.ErrUnsupported }
