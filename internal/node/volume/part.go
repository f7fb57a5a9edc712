package volume

// Part is what a mount's subPath selects.
type Part struct {
	// Container and Index name the mount.
	Container string
	Index     int
	// Volume is the path that Sync returned, and Path the subPath with its variables expanded.
	Volume, Path string
}
