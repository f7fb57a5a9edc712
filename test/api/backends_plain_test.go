//go:build !race

package api

const usualBackends = "memory,disk,etcd"
