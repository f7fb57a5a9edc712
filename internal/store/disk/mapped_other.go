//go:build !linux

package disk

import "go.etcd.io/bbolt"

func unmap(*bbolt.Tx) {}
