//go:build race

package simulation

// The race detector makes each run ten times as long, and a simulation has one goroutine.
const usualSeeds = 3
