//go:build !linux

package network

import (
	"context"
	"errors"
	"net/netip"

	"k8s.io/apimachinery/pkg/types"
)

var errNeedsLinux = errors.New("a real node needs Linux: use simulated nodes")

// Host cannot be opened on this system.
type Host struct{}

// Open fails on this system.
func Open(Config) (*Host, error) { return nil, errNeedsLinux }

// Remove has nothing to undo on this system.
func Remove(Config) error { return nil }

// NodeRange returns no range.
func (*Host) NodeRange() netip.Prefix { return netip.Prefix{} }

// Gateway returns no address.
func (*Host) Gateway() netip.Addr { return netip.Addr{} }

// Close does nothing.
func (*Host) Close() error { return nil }

// Connect fails.
func (*Host) Connect(context.Context, types.UID, string) ([]netip.Addr, error) {
	return nil, errNeedsLinux
}

// Disconnect has nothing to undo.
func (*Host) Disconnect(context.Context, types.UID) error { return nil }

// SetPeers fails.
func (*Host) SetPeers([]Peer) error { return errNeedsLinux }

// ReplaceServices fails.
func (*Host) ReplaceServices(Services) error { return errNeedsLinux }

// UpdateServices fails.
func (*Host) UpdateServices(Services) error { return errNeedsLinux }
