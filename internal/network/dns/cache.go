package dns

import (
	"slices"
	"time"

	"github.com/miekg/dns"
)

const (
	// longestKept bounds how stale an answer from the cache can be, and how long a client is told to keep it.
	longestKept = 30 * time.Second
	// Together these bound the cache's memory.
	mostKept, largestKept = 2048, 4096
)

// cacheKey holds all that upstream's answer depends on.
type cacheKey struct {
	name              string
	kind              uint16
	signed, unchecked bool
}

func keyOf(query *dns.Msg) cacheKey {
	return cacheKey{dns.CanonicalName(query.Question[0].Name), query.Question[0].Qtype, query.IsEdns0().Do(), query.CheckingDisabled}
}

// kept is an answer from upstream. It is never changed.
type kept struct {
	message *dns.Msg
	until   time.Time
}

func recordsOf(message *dns.Msg) []dns.RR {
	return slices.Concat(message.Answer, message.Ns, message.Extra)
}

// life returns how long an answer may be kept. One that denies a name may be only if it says for how long.
func life(found *dns.Msg) time.Duration {
	shortest, bounded := longestKept, len(found.Answer) > 0 && found.Rcode == dns.RcodeSuccess
	for _, record := range recordsOf(found) {
		shortest = min(shortest, time.Duration(record.Header().Ttl)*time.Second)
		if soa, is := record.(*dns.SOA); is {
			shortest, bounded = min(shortest, time.Duration(soa.Minttl)*time.Second), true
		}
	}
	if !bounded || found.Truncated || found.Len() > largestKept {
		return 0
	}
	return shortest
}

// answer returns a copy for one who asked about a name, which says how much of its life is left.
func (k kept) answer(name string, now time.Time) *dns.Msg {
	message := k.message.Copy()
	for _, record := range recordsOf(message) {
		header := record.Header()
		header.Ttl = uint32(k.until.Sub(now) / time.Second)
		if dns.CanonicalName(header.Name) == dns.CanonicalName(name) {
			header.Name = name
		}
	}
	return message
}
