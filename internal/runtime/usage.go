package runtime

// Usage is what a running container takes of its node.
type Usage struct {
	Millicores, MemoryBytes int64
}

// Meter is a Runtime that can tell what its containers use.
type Meter interface {
	// Usage reports false for a container that does not run.
	Usage(containerID string) (Usage, bool)
}
