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

// match is a rule or a part of one. All must be such that the nft program can print them and
// read them back, since administrators save the whole ruleset that way.
type match []expr.Any

const (
	is    = expr.CmpOpEq
	isNot = expr.CmpOpNeq

	stateKnown = expr.CtStateBitESTABLISHED | expr.CtStateBitRELATED
	statusDNAT = 1 << 5
)

// family is what differs between the rules of IPv4 and of IPv6.
type family struct {
	tables nftables.TableFamily
	socket int
	// size is that of an address, and sourceAt the offset of the first in a header.
	size, sourceAt  uint32
	addressType     nftables.SetDatatype
	portUnreachable uint8
}

var (
	ipv4 = family{nftables.TableFamilyIPv4, unix.AF_INET, 4, 12, nftables.TypeIPAddr, 3}
	ipv6 = family{nftables.TableFamilyIPv6, unix.AF_INET6, 16, 8, nftables.TypeIP6Addr, 4}
)

func familyOf(address netip.Addr) family {
	if address.Is4() {
		return ipv4
	}
	return ipv6
}

// field is something that a rule can load into registers.
type field struct {
	kind nftables.SetDatatype
	load func(register uint32) expr.Any
}

func payload(kind nftables.SetDatatype, base expr.PayloadBase, offset uint32) field {
	return field{kind, func(register uint32) expr.Any {
		return &expr.Payload{DestRegister: register, Base: base, Offset: offset, Len: kind.Bytes}
	}}
}

func meta(kind nftables.SetDatatype, key expr.MetaKey) field {
	return field{kind, func(register uint32) expr.Any { return &expr.Meta{Key: key, Register: register} }}
}

var (
	protocol = meta(nftables.TypeInetProto, expr.MetaKeyL4PROTO)
	port     = payload(nftables.TypeInetService, expr.PayloadBaseTransportHeader, 2)
)

func (f family) source() field {
	return payload(f.addressType, expr.PayloadBaseNetworkHeader, f.sourceAt)
}

func (f family) destination() field {
	return payload(f.addressType, expr.PayloadBaseNetworkHeader, f.sourceAt+f.size)
}

func (f family) frontend() []field { return []field{f.destination(), protocol, port} }

// load puts fields side by side in the registers.
func load(fields ...field) (m match) {
	register := uint32(firstRegister)
	for _, f := range fields {
		m, register = append(m, f.load(register)), register+(f.kind.Bytes+3)/4
	}
	return m
}

const firstRegister = unix.NFT_REG32_00

func typeOf(fields ...field) nftables.SetDatatype {
	var kinds []nftables.SetDatatype
	for _, f := range fields {
		kinds = append(kinds, f.kind)
	}
	return nftables.MustConcatSetType(kinds...)
}

func in(set string, key ...field) match {
	return append(load(key...), &expr.Lookup{SourceRegister: firstRegister, SetName: set})
}

// verdictBy follows the verdict that a map has for a key, if it has one.
func verdictBy(set string, key ...field) match {
	return append(load(key...), &expr.Lookup{SourceRegister: firstRegister, IsDestRegSet: true, SetName: set})
}

// translateBy sends a connection to the endpoint that a map has for a key, if it has one.
func (f family) translateBy(set string, key ...field) match {
	return append(load(key...),
		&expr.Lookup{SourceRegister: firstRegister, DestRegister: firstRegister, IsDestRegSet: true, SetName: set},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(f.tables), RegAddrMin: firstRegister, RegProtoMin: firstRegister + f.size/4})
}

func (f family) translateTo(endpoint netip.AddrPort) match {
	return match{
		&expr.Immediate{Register: 1, Data: endpoint.Addr().AsSlice()}, &expr.Immediate{Register: 2, Data: portWord(endpoint.Port())[:2]},
		&expr.NAT{Type: expr.NATTypeDestNAT, Family: uint32(f.tables), RegAddrMin: 1, RegProtoMin: 2},
	}
}

func draw(among int, from uint32) expr.Any {
	return &expr.Numgen{Register: 1, Type: unix.NFT_NG_RANDOM, Modulus: uint32(among), Offset: from}
}

// hiddenBit, in a connection's mark, says that its source is to be hidden.
const hiddenBit = 1 << 27

func markHidden() match {
	return match{
		&expr.Ct{Key: expr.CtKeyMARK, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: native32(^uint32(hiddenBit)), Xor: native32(hiddenBit)},
		&expr.Ct{Key: expr.CtKeyMARK, Register: 1, SourceRegister: true},
	}
}

func rule(parts ...match) match { return slices.Concat(parts...) }

func native32(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

func compare(op expr.CmpOp, data []byte) expr.Any { return &expr.Cmp{Op: op, Register: 1, Data: data} }

func equals(f field, data ...byte) match { return match{f.load(1), compare(is, data)} }

func toPort(number uint16) match { return equals(port, binary.BigEndian.AppendUint16(nil, number)...) }

func mask(bits []byte) expr.Any {
	return &expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: uint32(len(bits)), Mask: bits, Xor: make([]byte, len(bits))}
}

func within(address field, op expr.CmpOp, prefix netip.Prefix) match {
	return match{address.load(1), mask(net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())), compare(op, prefix.Masked().Addr().AsSlice())}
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

func translated(op expr.CmpOp) match { return connection(op, expr.CtKeySTATUS, statusDNAT) }
func fresh() match                   { return connection(is, expr.CtKeySTATE, expr.CtStateBitNEW) }

// forgedSource matches a packet whose source is not routed to the link that it came from.
func forgedSource() match {
	return match{&expr.Fib{Register: 1, FlagSADDR: true, FlagIIF: true, ResultOIF: true}, compare(is, native32(0))}
}

func fromHost() match {
	return match{&expr.Fib{Register: 1, FlagSADDR: true, ResultADDRTYPE: true}, compare(is, native32(unix.RTN_LOCAL))}
}

func accept() match           { return match{&expr.Verdict{Kind: expr.VerdictAccept}} }
func drop() match             { return match{&expr.Verdict{Kind: expr.VerdictDrop}} }
func back() match             { return match{&expr.Verdict{Kind: expr.VerdictReturn}} }
func jump(chain string) match { return match{&expr.Verdict{Kind: expr.VerdictJump, Chain: chain}} }
func goTo(chain string) match { return match{&expr.Verdict{Kind: expr.VerdictGoto, Chain: chain}} }
func masquerade() match       { return match{&expr.Masq{FullyRandom: true}} }

// refusal resets where it can, because the kernel limits the rate of ICMP.
func (f family) refusal() []match {
	return []match{
		append(equals(protocol, unix.IPPROTO_TCP), &expr.Reject{Type: unix.NFT_REJECT_TCP_RST}),
		{&expr.Reject{Type: unix.NFT_REJECT_ICMP_UNREACH, Code: f.portUnreachable}},
	}
}

// sourceNAT draws ports at random, since many clients' connections may take the address at once.
func sourceNAT(to netip.Addr) match {
	return match{
		&expr.Immediate{Register: 1, Data: to.AsSlice()},
		&expr.NAT{Type: expr.NATTypeSourceNAT, Family: uint32(familyOf(to).tables), RegAddrMin: 1, FullyRandom: true},
	}
}

func hooked(table *nftables.Table, name string, kind nftables.ChainType, hook *nftables.ChainHook, priority nftables.ChainPriority) *nftables.Chain {
	return &nftables.Chain{Table: table, Name: name, Type: kind, Hooknum: hook, Priority: &priority}
}

// setChain makes a chain exist with exactly these rules, less any that are nil.
func setChain(c *nftables.Conn, chain *nftables.Chain, rules ...match) {
	c.AddChain(chain)
	c.FlushChain(chain)
	for _, exprs := range rules {
		if exprs != nil {
			c.AddRule(&nftables.Rule{Table: chain.Table, Chain: chain, Exprs: exprs})
		}
	}
}

// when returns a rule, or nil if it is not wanted.
func when(wanted bool, parts ...match) match {
	if !wanted {
		return nil
	}
	return rule(parts...)
}
