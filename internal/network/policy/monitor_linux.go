package policy

import (
	"errors"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// monitor calls damaged whenever a socket other than that at ownPort changes a table. The
// library's own monitor does not say which table an element is in, and decodes every rule.
func monitor(table *nftables.Table, ownPort uint32, damaged func()) (stop func(), err error) {
	conn, err := netlink.Dial(unix.NETLINK_NETFILTER, nil)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(conn.SetReadBuffer(bufferSize), conn.JoinGroup(unix.NFNLGRP_NFTABLES)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		// A transaction's news ends with that of a new generation.
		for touched := false; ; {
			news, err := conn.Receive()
			if errors.Is(err, unix.ENOBUFS) {
				damaged() // for all that anyone knows
			} else if err != nil {
				return
			}
			for _, message := range news {
				if message.Header.Type&0xff != unix.NFT_MSG_NEWGEN {
					touched = touched || message.Header.PID != ownPort && concerns(message, table)
				} else if touched {
					touched = false
					damaged()
				}
			}
		}
	}()
	return func() {
		_ = conn.Close() // It has sent nothing.
		<-stopped
	}, nil
}

// concerns relies on every kind of news naming its table in the first attribute.
func concerns(message netlink.Message, table *nftables.Table) bool {
	const headerSize = 4
	if len(message.Data) < headerSize || nftables.TableFamily(message.Data[0]) != table.Family {
		return false
	}
	attributes, err := netlink.NewAttributeDecoder(message.Data[headerSize:])
	return err == nil && attributes.Next() && attributes.String() == table.Name
}

func portOf(conn *netlink.Conn) (uint32, error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var address unix.Sockaddr
	var failed error
	err = raw.Control(func(fd uintptr) { address, failed = unix.Getsockname(int(fd)) })
	if err := errors.Join(err, failed); err != nil {
		return 0, err
	}
	return address.(*unix.SockaddrNetlink).Pid, nil
}
