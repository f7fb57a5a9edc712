//go:build !race

package test

const usualSeeds = 2
