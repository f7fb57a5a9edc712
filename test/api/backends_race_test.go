//go:build race

package api

// The race detector is slow, and this one has the most for it to see.
const usualBackends = "etcd"
