package netflags

import (
	"fmt"
	"strings"
	"testing"

	"github.com/proa-project/proa/internal/network/addressing"
)

func TestBadFlagsAreNamed(t *testing.T) {
	const dualPods, dualServices = "--cluster-cidr=10.1.0.0/16,fd00:1::/56", "--service-cluster-ip-range=10.2.0.0/24,fd00:2::/112"
	for flags, want := range map[string]string{
		"--cluster-cidr=10.1.2.3/16":             "<nil>",
		dualPods + " " + dualServices:            "<nil>",
		"--tls-san=*.example.test,192.0.2.1":     "<nil>",
		"--cluster-cidr=10.1.0.0":                "is not a range",
		"--cluster-cidr=10.1.0.0/25":             "too small",
		"--cluster-cidr=10.1.0.0/16,10.2.0.0/16": "one each of IPv4 and IPv6",
		"--cluster-cidr=127.0.0.0/16":            "cannot be routed",
		"--load-balancer-range=10.96.3.0/24":     "--service-cluster-ip-range and --load-balancer-range overlap",
		dualPods:                                 "the same families",
		"--cluster-cidr=fd00:1::/56 --service-cluster-ip-range=fd00:2::/112": "must begin with an IPv4 range",
		"--cluster-domain=My.Cluster":                                        "--cluster-domain",
		"--tls-san=a_b":                                                      "--tls-san",
		"--node-ip=127.0.0.1":                                                "--node-ip",
		"--overlay=gre":                                                      "--overlay",
	} {
		parsed, err := Parse(strings.Fields(flags))
		if err == nil {
			err = parsed.Plan.Over(addressing.Default()).Check()
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", flags, err, want)
		}
	}
}
