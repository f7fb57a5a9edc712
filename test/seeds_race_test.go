//go:build race

package test

// The race detector makes each run ten times as long, and a cluster here has one goroutine.
const usualSeeds = 1
