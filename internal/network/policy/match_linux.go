package policy

import (
	"encoding/binary"
	"math"
	"net"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
)

// match is a rule or a part of one.
type match []expr.Any

func all(parts ...match) match { return slices.Concat(parts...) }

// end picks one of a packet's addresses, which lie side by side in both families.
type end uint32

const source, destination end = 0, 1

// layout returns the family's number, and the offset and size of the source address.
func (f family) layout() (number byte, offset, size uint32) {
	if f == ipv4 {
		return unix.NFPROTO_IPV4, 12, 4
	}
	return unix.NFPROTO_IPV6, 8, 16
}

func equals(data ...byte) expr.Any { return &expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: data} }

func between(first, last []byte) expr.Any {
	return &expr.Range{Op: expr.CmpOpEq, Register: 1, FromData: first, ToData: last}
}

func isFamily(f family) match {
	number, _, _ := f.layout()
	return match{&expr.Meta{Key: expr.MetaKeyNFPROTO, Register: 1}, equals(number)}
}

func isProtocol(number byte) match {
	return match{&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1}, equals(number)}
}

func loadAddress(f family, which end, register uint32) expr.Any {
	_, offset, size := f.layout()
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseNetworkHeader, Offset: offset + uint32(which)*size, Len: size}
}

func loadPort(register uint32) expr.Any {
	return &expr.Payload{DestRegister: register, Base: expr.PayloadBaseTransportHeader, Offset: 2, Len: 2}
}

func portBytes(port int32) []byte { return binary.BigEndian.AppendUint16(nil, uint16(port)) }

func isAddress(which end, address netip.Addr) match {
	f := familyOf(address)
	return append(isFamily(f), loadAddress(f, which, 1), equals(address.AsSlice()...))
}

// isToGateway matches packets for the first two addresses of each /24 in an IPv4 range. A
// machine's gateway has one of those, and no Pod does.
func isToGateway(pods netip.Prefix) match {
	mask := net.CIDRMask(pods.Bits(), 32)
	mask[3] |= 0xfe
	return append(isFamily(ipv4), loadAddress(ipv4, destination, 1),
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: mask, Xor: make([]byte, 4)}, equals(pods.Masked().Addr().AsSlice()...))
}

// inSet looks a packet up by one of its ends. In addressChains, it jumps to what it finds.
func inSet(which end, id setID) match {
	_, _, size := id.family.layout()
	m, following := append(isFamily(id.family), loadAddress(id.family, which, 1)), unix.NFT_REG32_00+size/4
	switch id.shape {
	case addressPairs:
		m = append(m, loadAddress(id.family, 1-which, following))
	case addressPorts:
		m = append(m, loadPort(following))
	}
	return append(m, &expr.Lookup{SourceRegister: 1, SetName: id.name, IsDestRegSet: id.shape == addressChains})
}

var protocolNumbers = map[corev1.Protocol]byte{
	corev1.ProtocolTCP: unix.IPPROTO_TCP, corev1.ProtocolUDP: unix.IPPROTO_UDP, corev1.ProtocolSCTP: unix.IPPROTO_SCTP,
}

func isPort(protocol corev1.Protocol, first, last int32) match {
	m := isProtocol(protocolNumbers[protocol])
	switch {
	case first == last:
		return append(m, loadPort(1), equals(portBytes(first)...))
	case first == 0 && last == math.MaxUint16:
		return m
	}
	return append(m, loadPort(1), between(portBytes(first), portBytes(last)))
}

// isKnown matches the packets of a connection that has been answered, and errors about one.
func isKnown() match {
	states, none := binary.NativeEndian.AppendUint32(nil, expr.CtStateBitESTABLISHED|expr.CtStateBitRELATED), make([]byte, 4)
	return match{
		&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
		&expr.Bitwise{SourceRegister: 1, DestRegister: 1, Len: 4, Mask: states, Xor: none},
		&expr.Cmp{Op: expr.CmpOpNeq, Register: 1, Data: none},
	}
}

// isNeighbourDiscovery matches what IPv6 has for ARP, as long as no router has passed it on.
func isNeighbourDiscovery() match {
	const hopLimit, solicitation, advertisement = 7, 135, 136
	return all(isFamily(ipv6), isProtocol(unix.IPPROTO_ICMPV6), match{
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseTransportHeader, Len: 1}, between([]byte{solicitation}, []byte{advertisement}),
		&expr.Payload{DestRegister: 1, Base: expr.PayloadBaseNetworkHeader, Offset: hopLimit, Len: 1}, equals(math.MaxUint8),
	})
}

func accept() match { return match{&expr.Verdict{Kind: expr.VerdictAccept}} }
func drop() match   { return match{&expr.Verdict{Kind: expr.VerdictDrop}} }
