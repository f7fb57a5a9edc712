package oci

import "path/filepath"

// InUse reports whether a Runtime has been opened on a directory since the last Shutdown.
func InUse(dir string) bool { return exists(filepath.Join(dir, "cgroup.json")) }
