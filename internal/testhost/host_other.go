//go:build !linux

package testhost

import "testing"

const supported = false

func run(m *testing.M) int { return m.Run() }
