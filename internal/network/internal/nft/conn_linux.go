package nft

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// bufferSize is only a limit. A transaction, and the news of it, must fit in a socket's buffer.
const bufferSize = 256 << 20

// Conn is a connection to nftables, made on first use. It is kept, because closing one waits
// until the kernel has freed all that was deleted through it. It is for one goroutine at a time.
type Conn struct {
	conn *nftables.Conn
	// port is that of the socket, by which Monitor knows our own changes.
	port atomic.Uint32
}

func (c *Conn) dial() (err error) {
	if c.conn != nil {
		return nil
	}
	c.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(socket *netlink.Conn) error {
		port, err := portOf(socket)
		c.port.Store(port)
		return errors.Join(err, socket.SetWriteBuffer(bufferSize), socket.SetReadBuffer(bufferSize))
	}))
	return err
}

func portOf(socket *netlink.Conn) (uint32, error) {
	raw, err := socket.SyscallConn()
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

// Do makes all the changes that describe asks for, or none. That may read too.
func (c *Conn) Do(describe func(*nftables.Conn) error) error {
	if err := c.dial(); err != nil {
		return err
	}
	err := describe(c.conn)
	if err == nil {
		err = c.conn.Flush()
	}
	if err != nil {
		_ = c.Close() // It may hold unsent requests or unread answers.
	}
	return err
}

// Exists reports whether the kernel has a table.
func Exists(c *nftables.Conn, table *nftables.Table) (bool, error) {
	_, err := c.ListTableOfFamily(table.Name, table.Family)
	if Lacking(err) {
		return false, nil
	}
	return err == nil, err
}

// Delete deletes those of some tables that exist.
func (c *Conn) Delete(tables ...*nftables.Table) error {
	err := c.Do(func(c *nftables.Conn) error {
		for _, table := range tables {
			if exists, err := Exists(c, table); exists {
				c.DelTable(table)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil && !Lacking(err) {
		return fmt.Errorf("delete the nftables table %s: %w", tables[0].Name, err)
	}
	return nil
}

// Close does not keep the Conn from being used again.
func (c *Conn) Close() error {
	c.port.Store(0) // Someone else's socket may get it next.
	conn := c.conn
	if c.conn = nil; conn == nil {
		return nil
	}
	return conn.CloseLasting()
}

// Lacking reports whether the kernel lacks a feature, or the object asked for.
func Lacking(err error) bool {
	return slices.ContainsFunc([]error{unix.ENOENT, unix.EOPNOTSUPP, unix.EAFNOSUPPORT, unix.EPROTONOSUPPORT}, func(e error) bool { return errors.Is(err, e) })
}

// InChunks keeps each list of elements within the 64 KiB of a netlink attribute.
func InChunks(send func(*nftables.Set, []nftables.SetElement) error, set *nftables.Set, elements []nftables.SetElement) error {
	for chunk := range slices.Chunk(elements, 500) {
		if err := send(set, chunk); err != nil {
			return err
		}
	}
	return nil
}
