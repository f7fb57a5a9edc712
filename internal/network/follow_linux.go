package network

import (
	"fmt"
	"strings"
	"sync"

	"github.com/vishvananda/netlink"
)

// followLinks lets Pods use the links that the host gains later, such as a VPN's. It goes by
// their addresses, since Pods' links cause no news of those.
func (h *Host) followLinks() error {
	updates, stop, stopped := make(chan netlink.AddrUpdate), make(chan struct{}), make(chan struct{})
	if err := netlink.AddrSubscribe(updates, stop); err != nil {
		return fmt.Errorf("follow the host's addresses: %w", err)
	}
	h.stopFollowing = sync.OnceFunc(func() {
		close(stop)
		<-stopped
	})
	go func() {
		defer close(stopped)
		for update := range updates {
			if !update.NewAddr || !addressOf(update.LinkAddress.IP).Is4() {
				continue
			}
			link, err := netlink.LinkByIndex(update.LinkIndex)
			if err != nil || strings.HasPrefix(link.Attrs().Name, namePrefix) {
				continue
			}
			if err := h.reopenLinks(); err != nil {
				h.config.Log.Warn("Pods cannot reach the outside through a new link", "link", link.Attrs().Name, "error", err)
			}
		}
	}()
	return nil
}

func (h *Host) reopenLinks() error {
	unlock, err := lockHost()
	if err != nil {
		return err
	}
	defer unlock()
	found, err := survey()
	if err != nil || found.link(h.config.gatewayLink()) == nil {
		return err
	}
	recorded, err := readRecord(h.config, found)
	if err != nil || !recorded.NodeRange.IsValid() {
		return err
	}
	return h.openLinks(recorded, found)
}
