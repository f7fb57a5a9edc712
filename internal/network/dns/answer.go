package dns

import (
	"net/netip"
	"slices"

	"github.com/miekg/dns"
)

// maxAliases bounds a chain of ExternalName Services, which may be a loop.
const maxAliases = 8

// answer replies to a question as far as the cluster knows. If the rest is for upstream to
// say, it also returns the name to ask about. Addresses in the private ranges never are.
func answer(z zone, private []netip.Prefix, request *dns.Msg) (reply *dns.Msg, outside string) {
	reply = new(dns.Msg).SetReply(request)
	reply.RecursionAvailable = true
	question := request.Question[0]
	if request.Opcode != dns.OpcodeQuery || question.Qclass != dns.ClassINET || question.Qtype == dns.TypeAXFR || question.Qtype == dns.TypeIXFR {
		reply.Rcode = dns.RcodeRefused
		return reply, ""
	}
	asked := question.Name
	for range maxAliases {
		name, soa := dns.CanonicalName(asked), z.soa()
		var records []dns.RR
		var exists bool
		if address, origin := reversed(name); address.IsValid() {
			records = z.pointers(name, address)
			exists, soa.Header().Name = len(records) > 0, origin
			if !exists && !slices.ContainsFunc(private, func(p netip.Prefix) bool { return p.Contains(address) }) {
				return reply, asked
			}
		} else if dns.IsSubDomain(z.origin, name) {
			records, exists = z.find(name)
		} else {
			return reply, asked
		}
		reply.Authoritative = true
		for _, record := range records {
			record.Header().Name = asked // Some clients expect their own spelling back.
		}
		if alias := aliasIn(records); alias != nil && question.Qtype != dns.TypeCNAME {
			reply.Answer, asked = append(reply.Answer, alias), alias.Target
			continue
		}
		records = slices.DeleteFunc(records, func(r dns.RR) bool { return r.Header().Rrtype != question.Qtype && question.Qtype != dns.TypeANY })
		if reply.Answer, reply.Extra = append(reply.Answer, records...), z.addressesOfTargets(records); len(records) == 0 {
			reply.Ns = []dns.RR{soa}
		}
		if !exists {
			reply.Rcode = dns.RcodeNameError
		}
		return reply, ""
	}
	reply.Rcode, reply.Answer = dns.RcodeServerFailure, nil
	return reply, ""
}

func aliasIn(records []dns.RR) *dns.CNAME {
	if len(records) != 1 {
		return nil
	}
	alias, _ := records[0].(*dns.CNAME)
	return alias
}

// addressesOfTargets saves the client of SRV records from asking again, for the first few.
func (z zone) addressesOfTargets(records []dns.RR) []dns.RR {
	const most = 32
	var extra []dns.RR
	for _, record := range records[:min(len(records), most)] {
		if srv, ok := record.(*dns.SRV); ok {
			found, _ := z.find(srv.Target)
			extra = append(extra, slices.DeleteFunc(found, func(r dns.RR) bool { return r.Header().Rrtype == dns.TypeSRV })...)
		}
	}
	return dns.Dedup(extra, nil)
}
