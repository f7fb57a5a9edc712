package network

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// match is a rule or a part of one.
type match []expr.Any

const (
	is    = expr.CmpOpEq
	isNot = expr.CmpOpNeq

	// Offsets in the IPv4 header.
	source      = 12
	destination = 16

	stateKnown = expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED
	statusDNAT = 1 << 5

	// Register 1 spans four words, which these name from the second on.
	word2, word3, word4 = unix.NFT_REG32_01, unix.NFT_REG32_02, unix.NFT_REG32_03
)

func rule(parts ...match) match { return slices.Concat(parts...) }

func native32(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

func compare(op expr.CmpOp, data []byte) expr.Any { return &expr.Cmp{Op: op, Register: 1, Data: data} }

func mask(bits []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: bits, Xor: make([]byte, 4)}
}

func lookup(set *nftables.Set) expr.Any {
	return &expr.Lookup{SourceRegister: 1, SetName: set.Name, SetID: set.ID}
}

func loadAddress(which, register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: which, Len: 4}
}

func within(which uint32, op expr.CmpOp, prefix netip.Prefix) match {
	return match{loadAddress(which, 1), mask(net.CIDRMask(prefix.Bits(), 32)), compare(op, prefix.Masked().Addr().AsSlice())}
}

// inLink and outLink match the start of a link's name.
func inLink(op expr.CmpOp, prefix string) match {
	return match{&expr.Meta{Key: expr.MetaKeyIIFNAME, Register: 1}, compare(op, []byte(prefix))}
}

func outLink(op expr.CmpOp, prefix string) match {
	return match{&expr.Meta{Key: expr.MetaKeyOIFNAME, Register: 1}, compare(op, []byte(prefix))}
}

// loopback matches the link that key names, which is MetaKeyIIF or MetaKeyOIF.
func loopback(key expr.MetaKey) match {
	return match{&expr.Meta{Key: key, Register: 1}, compare(is, native32(loopbackIndex))}
}

// connection matches whether the packet's connection has any of the bits.
func connection(op expr.CmpOp, key expr.CtKey, bits uint32) match {
	withZero := is
	if op == is {
		withZero = isNot
	}
	return match{&expr.Ct{Key: key, Register: 1}, mask(native32(bits)), compare(withZero, native32(0))}
}

// forgedSource matches a packet whose source is not routed to the link that it came from.
func forgedSource() match {
	return match{&expr.Fib{Register: 1, FlagSADDR: true, FlagIIF: true, ResultOIF: true}, compare(is, native32(0))}
}

func accept() match           { return match{&expr.Verdict{Kind: expr.VerdictAccept}} }
func drop() match             { return match{&expr.Verdict{Kind: expr.VerdictDrop}} }
func jump(chain string) match { return match{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}} }

// resetTCP is preferred to unreachable, because the kernel limits the rate of ICMP.
func resetTCP() match {
	return match{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, compare(is, []byte{unix.IPPROTO_TCP}),
		&expr.Reject{Type: unix.NFT_REJECT_TCP_RST},
	}
}

func unreachable() match {
	const portUnreachable = 3
	return match{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: portUnreachable}}
}

func sourceNAT(to netip.Addr) match {
	return match{
		&expr.Immediate{Register: 1, Data: to.AsSlice()},
		&expr.NAT{Type: expr.NATTypeSourceNAT, Family: unix.NFPROTO_IPV4, RegAddrMin: 1},
	}
}
