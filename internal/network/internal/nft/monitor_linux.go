package nft

import (
	"errors"
	"slices"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// Monitor calls changed after each transaction by which someone else changes one of some tables.
// The library's own monitor does not say which table an element is in, and decodes every rule.
func (c *Conn) Monitor(changed func(touched []*nftables.Table), tables ...*nftables.Table) (stop func(), err error) {
	socket, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(socket.SetReadBuffer(bufferSize), socket.JoinGroup(unix.NFNLGRP_NFTABLES)); err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		for touched := []*nftables.Table(nil); ; {
			news, err := socket.Receive()
			if errors.Is(err, unix.ENOBUFS) {
				changed(tables) // for all that anyone knows
			} else if err != nil {
				return
			}
			for _, message := range news {
				// A transaction's news ends with that of a new generation.
				if message.Header.Type&0xff == unix.NFT_MSG_NEWGEN && len(touched) > 0 {
					changed(touched)
					touched = nil
				} else if message.Header.PID != c.port.Load() {
					if table := subject(message, tables); table != nil && !slices.Contains(touched, table) {
						touched = append(touched, table)
					}
				}
			}
		}
	}()
	return func() {
		_ = socket.Close() // It has sent nothing.
		<-stopped
	}, nil
}

// subject relies on every kind of news naming its table in the first attribute.
func subject(message netlink.Message, among []*nftables.Table) *nftables.Table {
	const headerSize = 4
	if len(message.Data) < headerSize {
		return nil
	}
	if attributes, err := netlink.NewAttributeDecoder(message.Data[headerSize:]); err == nil && attributes.Next() {
		for _, table := range among {
			if table.Family == nftables.TableFamily(message.Data[0]) && table.Name == attributes.String() {
				return table
			}
		}
	}
	return nil
}
