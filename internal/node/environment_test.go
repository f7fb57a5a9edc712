package node

import (
	"net/netip"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func podOf(t *testing.T, spec string) *corev1.Pod {
	pod := &corev1.Pod{}
	pod.Namespace, pod.Name = "shop", "web-0"
	if err := yaml.UnmarshalStrict([]byte(spec), &pod.Spec); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestExpand(t *testing.T) {
	env := variables{"A": "1", "LOOP": "$(A)", "EMPTY": ""}
	for text, want := range map[string]string{
		"$(A)-$(A)": "1-1", "$(B)": "$(B)", "$$(A)": "$(A)", "$$$(A)": "$1", "$(LOOP)": "$(A)", "x$(EMPTY)y": "xy",
		"$A": "$A", "$": "$", "$(A": "$(A", "$(A $$": "$(A $", "$()": "$()", "${A}": "${A}",
	} {
		if got := env.expand(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestResolvConf(t *testing.T) {
	dns := DNS{
		Server: netip.MustParseAddr("10.96.0.10"), Domain: "cluster.local",
		Host: Resolver{Nameservers: []string{"192.0.2.1"}, Searches: []string{"corp.example"}},
	}
	const cluster = "search shop.svc.cluster.local svc.cluster.local cluster.local corp.example\nnameserver 10.96.0.10\noptions "
	const host = "search corp.example\nnameserver 192.0.2.1\n"
	for spec, want := range map[string]string{
		"{dnsPolicy: ClusterFirst}":                               cluster + "ndots:5\n",
		"{dnsPolicy: Default}":                                    host,
		"{dnsPolicy: ClusterFirst, hostNetwork: true}":            host,
		"{dnsPolicy: ClusterFirstWithHostNet, hostNetwork: true}": cluster + "ndots:5\n",
		`{dnsConfig: {options: [{name: ndots, value: "2"}]}}`:     cluster + "ndots:2\n",
		`{dnsConfig: {options: [{name: "x\nnameserver 1"}]}}`:     cluster + "ndots:5 xnameserver1\n",
		"{dnsPolicy: None, dnsConfig: {nameservers: [1.2.3.4]}}":  "nameserver 1.2.3.4\n",
	} {
		if got := string(dns.resolvConf(podOf(t, spec))); got != want {
			t.Errorf("%s gave %q, want %q", spec, got, want)
		}
	}
}

func TestRunAsNonRoot(t *testing.T) {
	for _, test := range []struct {
		pod, container, imageUser string
		allowed                   bool
	}{
		{"{}", "{}", "", true},
		{"{runAsNonRoot: true}", "{}", "", false},
		{"{runAsNonRoot: true}", "{}", "0:5", false},
		{"{runAsNonRoot: true}", "{}", "nobody", false},
		{"{runAsNonRoot: true}", "{}", "1000:0", true},
		{"{runAsNonRoot: true, runAsUser: 5}", "{}", "root", true},
		{"{runAsNonRoot: true, runAsUser: 5}", "{runAsUser: 0}", "1000", false},
		{"{runAsNonRoot: true}", "{runAsNonRoot: false}", "", true},
	} {
		pod := podOf(t, "{securityContext: "+test.pod+", containers: [{name: c, securityContext: "+test.container+"}]}")
		if err := checkNonRoot(pod, &pod.Spec.Containers[0], test.imageUser); (err == nil) != test.allowed {
			t.Errorf("%+v gave %v", test, err)
		}
	}
}
