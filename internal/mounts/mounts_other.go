//go:build !linux

package mounts

// NoneIn has nothing to look for where no volume is kept.
func NoneIn(string) error { return nil }
