package api

import (
	"net/netip"
	"testing"
)

func TestJoiningNodesGetRangesThatAreFree(t *testing.T) {
	s := startWhole(t)
	free := netip.MustParsePrefix("10.244.4.0/23")
	if err := s.cluster.AdmitNodes(t.Context(), "auto", true, func(r netip.Prefix) bool { return !free.Overlaps(r) }); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"a", "b", "c"} {
		s.post(201, "", "/api/v1/nodes", "{metadata: {name: "+name+"}}")
	}
	must(0, s.clock.Settle())
	s.expect(200, `"podCIDR":"10.244.4.0/24"`, "GET", "/api/v1/nodes/a", "")
	s.expect(200, `"podCIDR":"10.244.5.0/24"`, "GET", "/api/v1/nodes/b", "")
	s.expect(200, "CIDRNotAvailable", "GET", "/api/v1/events?fieldSelector=involvedObject.name=c", "")
	s.expect(200, "", "DELETE", "/api/v1/nodes/a", "")
	must(0, s.clock.Settle())
	s.expect(200, `"podCIDR":"10.244.4.0/24"`, "GET", "/api/v1/nodes/c", "")
}
