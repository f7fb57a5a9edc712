package dns

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/network/addressing"
	"github.com/proa-project/proa/internal/network/internal/testapi"
)

func exampleZone(t *testing.T) zone { return zone{reader: exampleAPI(t), origin: "cluster.local."} }

func exampleAPI(t *testing.T) *testapi.API {
	api := testapi.Start(t)
	ports := []corev1.ServicePort{{Name: "http", Port: 80}}
	for name, spec := range map[string]corev1.ServiceSpec{
		"web": {ClusterIP: "10.96.0.80", Ports: ports}, "db": {ClusterIP: "None", Ports: ports},
		"empty": {ClusterIP: "None"}, "six": {ClusterIP: "None"}, "big": {ClusterIP: "None"},
		"out":  {Type: "ExternalName", ExternalName: "example.test"},
		"in":   {Type: "ExternalName", ExternalName: "web.default.svc.cluster.local"},
		"loop": {Type: "ExternalName", ExternalName: "loop.default.svc.cluster.local"},
	} {
		api.Write(client.Create(&corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: spec}))
	}
	endpoints := map[string][]discoveryv1.Endpoint{"db": {
		{Addresses: []string{"10.244.0.2"}, Hostname: new("db-0")},
		{Addresses: []string{"10.244.0.3"}},
		{Addresses: []string{"10.244.0.4"}, Hostname: new("db-2"), Conditions: discoveryv1.EndpointConditions{Ready: new(false)}},
	}, "six": {{Addresses: []string{"fd00::2"}}}}
	for i := range 100 {
		endpoints["big"] = append(endpoints["big"], discoveryv1.Endpoint{Addresses: []string{fmt.Sprint("10.244.1.", i)}})
	}
	for name, list := range endpoints {
		api.Write(client.Create(&discoveryv1.EndpointSlice{
			ObjectMeta:  metav1.ObjectMeta{Namespace: "default", Name: name, Labels: map[string]string{discoveryv1.LabelServiceName: name}},
			AddressType: map[bool]discoveryv1.AddressType{false: "IPv4", true: "IPv6"}[name == "six"], Endpoints: list, Ports: []discoveryv1.EndpointPort{{Name: new("http"), Port: new(int32(8080))}},
		}))
	}
	return api
}

// In questions and summaries, @ stands for the default namespace's domain.
const home = "default.svc.cluster.local."

func question(text string) *dns.Msg {
	kind, name, _ := strings.Cut(text, " ")
	return new(dns.Msg).SetQuestion(strings.ReplaceAll(name, "@", home), dns.StringToType[kind])
}

func summary(reply *dns.Msg) string {
	words := []string{dns.RcodeToString[reply.Rcode]}
	for _, record := range reply.Answer {
		words = append(words, strings.TrimPrefix(record.String(), record.Header().String()))
	}
	for _, record := range reply.Ns {
		words = append(words, dns.TypeToString[record.Header().Rrtype])
	}
	return strings.ReplaceAll(strings.Join(words, ", "), home, "@")
}

func TestAnswer(t *testing.T) {
	z, j := exampleZone(t), &journal{path: filepath.Join(t.TempDir(), "dns")}
	t.Run("from the API", func(t *testing.T) { testAnswers(t, z) })
	check(t, j.close(z.reader))
	t.Run("from a journal", func(t *testing.T) { testAnswers(t, zoneIn(t, j.path)) })
}

func testAnswers(t *testing.T, z zone) {
	fd00 := strings.Repeat(".0", 29) + ".d.f.ip6.arpa."
	for asked, want := range map[string]string{
		"A web.@":                          "NOERROR, 10.96.0.80",
		"A WEB.Default.svc.CLUSTER.local.": "NOERROR, 10.96.0.80",
		"AAAA web.@":                       "NOERROR, SOA",
		"A nothing.@":                      "NXDOMAIN, SOA",
		"A example.test.@":                 "NXDOMAIN, SOA",
		"A web.nowhere.svc.cluster.local.": "NXDOMAIN, SOA",
		"A web.cluster.local.":             "NXDOMAIN, SOA",
		"A @":                              "NOERROR, SOA",
		"A cluster.local.":                 "NOERROR, SOA",
		"SRV _http._tcp.web.@":             "NOERROR, 0 100 80 web.@",
		"SRV _http._udp.web.@":             "NXDOMAIN, SOA",
		"SRV _tcp.web.@":                   "NOERROR, SOA",
		"A db.@":                           "NOERROR, 10.244.0.2, 10.244.0.3",
		"A db-0.db.@":                      "NOERROR, 10.244.0.2",
		"A 10-244-0-3.db.@":                "NOERROR, 10.244.0.3",
		"A db-2.db.@":                      "NXDOMAIN, SOA",
		"A empty.@":                        "NXDOMAIN, SOA",
		"SRV _http._tcp.db.@":              "NOERROR, 0 100 8080 db-0.db.@, 0 100 8080 10-244-0-3.db.@",
		"A 10-244-0-9.default.pod.cluster.local.": "NOERROR, 10.244.0.9",
		"TXT dns-version.cluster.local.":          `NOERROR, "1.1.0"`,
		"PTR 80.0.96.10.in-addr.arpa.":            "NOERROR, web.@",
		"PTR 2.0.244.10.in-addr.arpa.":            "NOERROR, db-0.db.@",
		"PTR 4.0.244.10.in-addr.arpa.":            "NXDOMAIN, SOA",
		"PTR 7.113.0.203.in-addr.arpa.":           "NOERROR, ask 7.113.0.203.in-addr.arpa.",
		"AAAA six.@":                              "NOERROR, fd00::2",
		"AAAA fd00--2.six.@":                      "NOERROR, fd00::2",
		"AAAA fd00--9.default.pod.cluster.local.": "NOERROR, fd00::9",
		"PTR 2" + fd00:                            "NOERROR, fd00--2.six.@",
		"PTR 3" + fd00:                            "NXDOMAIN, SOA",
		"PTR 0a.60.00.50.ip6.arpa.":               "NOERROR, ask 0a.60.00.50.ip6.arpa.",
		"PTR 80.0.96.10.example.test.":            "NOERROR, ask 80.0.96.10.example.test.",
		"CNAME out.@":                             "NOERROR, example.test.",
		"A out.@":                                 "NOERROR, example.test., ask example.test.",
		"A in.@":                                  "NOERROR, web.@, 10.96.0.80",
		"A loop.@":                                "SERVFAIL",
		"A notcluster.local.":                     "NOERROR, ask notcluster.local.",
		"NS .":                                    "NOERROR, ask .",
		"AXFR cluster.local.":                     "REFUSED",
	} {
		request := question(asked)
		reply, outside := answer(z, append(addressing.Default().Pods, netip.MustParsePrefix("fd00::/64")), request)
		got := summary(reply)
		if outside != "" {
			got += ", ask " + outside
		}
		if got != want || len(reply.Answer) > 0 && reply.Answer[0].Header().Name != request.Question[0].Name {
			t.Errorf("%s: got %s, want %s\n%v", asked, got, want, reply)
		}
	}
}

func TestLongAnswersAreCutForUDP(t *testing.T) {
	z, server := exampleZone(t), &Server{}
	for _, c := range []struct {
		transport string
		request   *dns.Msg
		size      int
	}{
		{"udp", question("A big.@"), 512},
		{"udp", question("A big.@").SetEdns0(4096, false), maxDatagram},
		{"tcp", question("A big.@"), dns.MaxMsgSize},
	} {
		reply := server.reply(z, c.transport, c.request)
		if whole := c.transport == "tcp"; reply.Len() > c.size || reply.Truncated == whole || (len(reply.Answer) == 100) != whole {
			t.Errorf("%s within %d: %d bytes, %d records, truncated %t", c.transport, c.size, reply.Len(), len(reply.Answer), reply.Truncated)
		}
	}
}
