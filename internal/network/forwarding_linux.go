package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/google/nftables"
	"github.com/google/nftables/binaryutil"
	"github.com/google/nftables/expr"
	"github.com/vishvananda/netlink"

	"github.com/proa-project/proa/internal/network/internal/nft"
)

// Answers to Pods come in on the host's links, so those must forward. Proa turns that on
// link by link and leaves net.ipv4.ip_forward alone: writing it resets other settings, and
// if it is found on later, someone else wants forwarding and it is no longer Proa's to undo.
//
// A table that all clusters share lists the links that were opened, and stops them from
// routing anything else. The last cluster to go closes them.

func sharedTable() *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyIPv4, Name: namePrefix}
}

func openedSet() *nftables.Set {
	return &nftables.Set{Table: sharedTable(), ID: 1, Name: "opened", KeyType: nftables.TypeIFIndex, KeyByteOrder: binaryutil.NativeEndian}
}

func forwards(link string) bool { return setting(optionPath("ipv4", link, "forwarding")) != "0" }

// openedLinks returns the links that forward for Proa alone. The cluster's own record stands
// in for a table that something flushed.
func openedLinks(f *nft.Conn, recorded []int) ([]int, error) {
	if forwards("all") {
		return nil, nil
	}
	opened := slices.Clone(recorded)
	var elements []nftables.SetElement
	err := f.Do(func(c *nftables.Conn) error {
		exists, err := nft.Exists(c, sharedTable())
		if exists {
			elements, err = c.GetSetElements(openedSet())
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the nftables table %s: %w", namePrefix, err)
	}
	for _, element := range elements {
		opened = append(opened, int(binary.NativeEndian.Uint32(element.Key)))
	}
	return opened, nil
}

// openLinks turns forwarding on, once that is guarded and recorded.
func (h *Host) openLinks(recorded record, found hostNetwork) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.config.Foreign {
		return writeRecord(h.config, recorded)
	}
	opened, err := guardForwarding(&h.rules, recorded.Opened, found.links)
	if err != nil {
		return err
	}
	recorded.Opened = opened
	if err := writeRecord(h.config, recorded); err != nil {
		return err
	}
	return setForwarding(opened, found.links, "1")
}

// guardForwarding returns the links to open, which it has made safe to open.
func guardForwarding(f *nft.Conn, recorded []int, links []netlink.Link) ([]int, error) {
	before, err := openedLinks(f, recorded)
	if err != nil {
		return nil, err
	}
	isRouter := forwards("all") // Then a link that does not forward was closed on purpose.
	var opened []int
	var elements []nftables.SetElement
	for _, link := range links {
		name, index := link.Attrs().Name, link.Attrs().Index
		if !isRouter && index != loopbackIndex && !strings.HasPrefix(name, namePrefix) && (slices.Contains(before, index) || !forwards(name)) {
			opened = append(opened, index)
			elements = append(elements, nftables.SetElement{Key: native32(uint32(index))})
		}
	}
	err = f.Do(func(c *nftables.Conn) error {
		table, set := c.AddTable(sharedTable()), openedSet()
		if err := c.AddSet(set, nil); err != nil {
			return err
		}
		c.FlushSet(set)
		// What passes was asked for by another program's rules, or answers what was.
		setChain(c, hooked(table, "forward", filter, nftables.ChainHookForward, priorityFilter),
			rule(match{&expr.Meta{Key: expr.MetaKeyIIF, Register: 1}, &expr.Lookup{SourceRegister: 1, SetName: set.Name}}, outLink(isNot, namePrefix),
				connection(isNot, expr.CtKeySTATE, stateKnown), translated(isNot), drop()))
		return nft.InChunks(c.SetAddElements, set, elements)
	})
	if err != nil {
		return nil, explain(err, "guard forwarding", "nf_tables and nft_ct")
	}
	return opened, nil
}

func setForwarding(indexes []int, links []netlink.Link, value string) error {
	for _, link := range links {
		if slices.Contains(indexes, link.Attrs().Index) {
			if err := setLinkOption("ipv4", link.Attrs().Name, "forwarding", value); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

func restoreForwarding(f *nft.Conn, recorded []int, links []netlink.Link) error {
	opened, err := openedLinks(f, recorded)
	if err != nil {
		return err
	}
	if err := setForwarding(opened, links, "0"); err != nil {
		return err
	}
	return f.Delete(sharedTable())
}

// forceForwarding lets one link forward IPv6, since Linux 6.17.
const forceForwarding = "force_forwarding"

// allowIPv6 leaves the host's own links alone: one that forwards IPv6 stops listening to routers.
func (h *Host) allowIPv6() error {
	switch all := setting(optionPath("ipv6", "all", "forwarding")); {
	case all == "":
		return errors.New("this host has no IPv6: turn it on, or leave the IPv6 ranges out")
	case all != "0", h.config.Foreign:
		return nil
	case h.config.Site == Spoke:
		return setLinkOption("ipv6", "all", "forwarding", "1")
	case h.config.Site != Machine && setting(optionPath("ipv6", "all", forceForwarding)) != "":
		return nil
	}
	return errors.New("dual stack needs this host to forward IPv6: set net.ipv6.conf.all.forwarding to 1, and accept_ra to 2 on any link that learns its routes from a router")
}
