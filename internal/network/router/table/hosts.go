package table

import (
	"iter"
	"net/url"
	"strings"
)

// Hosts files values under host patterns. A pattern is a name, "*.example.com" for any number
// of labels before that suffix, what OneLabel returns, or "" for every host.
type Hosts[T any] map[string]T

// OneLabel narrows a wildcard to exactly one label, as Ingress means it.
func OneLabel(pattern string) string {
	if suffix, wild := strings.CutPrefix(pattern, "*."); wild {
		return "?." + suffix
	}
	return pattern
}

// Matching yields the values whose patterns match a host, the closest first.
func (h Hosts[T]) Matching(host string) iter.Seq[T] {
	return func(yield func(T) bool) {
		offer := func(pattern string) bool {
			value, found := h[pattern]
			return !found || yield(value)
		}
		if host != "" && !offer(host) {
			return
		}
		for i, first := 1, true; i < len(host); i++ {
			if host[i] != '.' {
				continue
			}
			if first && !offer("?"+host[i:]) || !offer("*"+host[i:]) {
				return
			}
			first = false
		}
		offer("")
	}
}

// Closest returns the first value of Matching.
func (h Hosts[T]) Closest(host string) (closest T, found bool) {
	for value := range h.Matching(host) {
		return value, true
	}
	return closest, false
}

// MaxHost is the length of the longest name in DNS. Longer ones are not to be looked up.
const MaxHost = 253

// Hostname returns the host of a Host header or a handshake as patterns spell it.
func Hostname(authority string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: authority}).Hostname(), "."))
}

// Overlap returns the pattern of the hosts that match both of two, or false if there are none.
func Overlap(a, b string) (string, bool) {
	covers := func(wide, narrow string) bool {
		return wide == "" || wide == narrow || wide[0] == '*' && strings.HasSuffix(narrow, wide[1:])
	}
	if covers(a, b) {
		return b, true
	}
	return a, covers(b, a)
}
