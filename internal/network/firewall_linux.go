package network

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
)

// firewall is a connection to nftables, made on first use. It is kept, because closing one
// waits until the kernel has freed all that was deleted through it.
type firewall struct {
	conn *nftables.Conn
}

func (f *firewall) dial() (err error) {
	if f.conn != nil {
		return nil
	}
	// A transaction must fit in the socket's buffer, whose size is only a limit.
	const bufferSize = 256 << 20
	f.conn, err = nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) error {
		return errors.Join(c.SetWriteBuffer(bufferSize), c.SetReadBuffer(bufferSize))
	}))
	return err
}

// change makes all the changes that describe asks for, or none.
func (f *firewall) change(describe func(*nftables.Conn) error) error {
	if err := f.dial(); err != nil {
		return err
	}
	err := describe(f.conn)
	if err == nil {
		err = f.conn.Flush()
	}
	if err != nil {
		_ = f.close() // It may hold unsent requests or unread answers.
	}
	return err
}

func (f *firewall) hasTable(table *nftables.Table) (bool, error) {
	err := f.dial()
	if err == nil {
		_, err = f.conn.ListTableOfFamily(table.Name, table.Family)
	}
	if err != nil && !unsupported(err) {
		return false, explain(err, "read the nftables table "+table.Name, "nf_tables")
	}
	return err == nil, nil
}

func (f *firewall) deleteTable(table *nftables.Table) error {
	if exists, err := f.hasTable(table); !exists {
		return err
	}
	f.conn.DelTable(table)
	if err := f.conn.Flush(); err != nil {
		return fmt.Errorf("delete the nftables table %s: %w", table.Name, err)
	}
	return nil
}

func (f *firewall) close() error {
	conn := f.conn
	if f.conn = nil; conn == nil {
		return nil
	}
	return conn.CloseLasting()
}

func hooked(table *nftables.Table, name string, kind nftables.ChainType, hook *nftables.ChainHook, priority nftables.ChainPriority) *nftables.Chain {
	return &nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: &priority}
}

// setChain makes a chain exist with exactly these rules.
func setChain(c *nftables.Conn, chain *nftables.Chain, rules ...match) {
	c.AddChain(chain)
	c.FlushChain(chain)
	for _, exprs := range rules {
		c.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: exprs})
	}
}

// inChunks keeps each list of elements within the 64 KiB of a netlink attribute.
func inChunks(send func(*nftables.Set, []nftables.SetElement) error, set *nftables.Set, elements []nftables.SetElement) error {
	for chunk := range slices.Chunk(elements, 1000) {
		if err := send(set, chunk); err != nil {
			return err
		}
	}
	return nil
}
