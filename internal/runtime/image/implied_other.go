//go:build !linux

package image

// Only overlayfs needs these.

func markImplied(string, map[string]bool) error  { return nil }
func findRestated([]string) ([]Directory, error) { return nil, nil }
