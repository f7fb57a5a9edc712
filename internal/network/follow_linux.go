package network

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/google/nftables"
	raw "github.com/mdlayher/netlink"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// followLinks lets Pods use the links that the host gains later, such as a VPN's. It goes by
// their addresses, since Pods' links cause no news of those.
func (h *Host) followLinks() error {
	if h.config.Foreign {
		return nil
	}
	updates, stop, stopped := make(chan netlink.AddrUpdate), make(chan struct{}), make(chan struct{})
	if err := netlink.AddrSubscribe(updates, stop); err != nil {
		return fmt.Errorf("follow the host's addresses: %w", err)
	}
	h.stops = append(h.stops, sync.OnceFunc(func() {
		close(stop)
		<-stopped
	}))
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
			if err := h.revisit(h.openLinks); err != nil {
				h.config.Log.Warn("Pods cannot reach the outside through a new link", "link", link.Attrs().Name, "error", err)
			}
		}
	}()
	return h.followForwarding()
}

// followForwarding makes way for whoever turns the host into a router later, and keeps the Pods'
// links forwarding if that is undone.
func (h *Host) followForwarding() error {
	const linkAttribute, allLinks = 1, -1
	socket, err := raw.Dial(unix.NETLINK_ROUTE, &raw.Config{Groups: 1 << (unix.RTNLGRP_IPV4_NETCONF - 1)})
	if err != nil {
		return fmt.Errorf("follow the host's forwarding: %w", err)
	}
	var following sync.WaitGroup
	h.stops = append(h.stops, func() { _ = socket.Close() }, following.Wait)
	following.Go(func() {
		for news, err := socket.Receive(); err == nil || errors.Is(err, unix.ENOBUFS); news, err = socket.Receive() {
			if err == nil && !slices.ContainsFunc(news, func(m raw.Message) bool {
				attributes, err := raw.NewAttributeDecoder(m.Data[min(len(m.Data), unix.NLMSG_ALIGNTO):])
				return err == nil && attributes.Next() && attributes.Type() == linkAttribute && attributes.Int32() == allLinks
			}) {
				continue
			}
			if err := h.revisit(func(recorded record, found hostNetwork) error {
				var ours []int
				for _, link := range found.links {
					if strings.HasPrefix(link.Attrs().Name, h.config.linkPrefix()) {
						ours = append(ours, link.Attrs().Index)
					}
				}
				return errors.Join(setForwarding(ours, found.links, "1"), h.openLinks(recorded, found))
			}); err != nil {
				h.config.Log.Warn("cannot follow a change of the host's forwarding", "error", err)
			}
		}
	})
	return nil
}

// followRules puts back what another program takes from the rules, as a firewall does when it is reloaded.
func (h *Host) followRules() error {
	ours := ofEach(h, func(s *stack) *nftables.Table { return s.table })
	dockers := ofEach(h, func(s *stack) *nftables.Table { return dockerChain(s.family).Table })
	stop, err := h.rules.Monitor(func(touched []*nftables.Table) {
		err := h.revisit(func(recorded record, found hostNetwork) (err error) {
			if slices.ContainsFunc(touched, func(t *nftables.Table) bool { return slices.Contains(ours, t) }) {
				h.config.Log.Warn("another program has changed the cluster's network rules; putting them back")
				err = errors.Join(h.locked(h.restore), h.openLinks(recorded, found))
			}
			return errors.Join(err, h.locked(h.joinDocker))
		})
		if err != nil {
			h.config.Log.Warn("cannot put the cluster's network rules back", "error", err)
		}
	}, slices.Concat(ours, dockers)...)
	if err != nil {
		return fmt.Errorf("follow the host's nftables rules: %w", err)
	}
	h.stops = append(h.stops, stop)
	return nil
}

func (h *Host) locked(work func() error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return work()
}

// revisit does some work on the host as it is now, unless the cluster has been removed from it.
func (h *Host) revisit(work func(record, hostNetwork) error) error {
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
	if err != nil || len(recorded.NodeRanges) == 0 {
		return err
	}
	return work(recorded, found)
}
