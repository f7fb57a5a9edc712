package policy_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/client"
	"github.com/proa-project/proa/internal/network/internal/testapi"
	"github.com/proa-project/proa/internal/network/policy"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// parse reads "NAMESPACE/NAME SPEC", with the spec as the inside of a YAML mapping.
func parse(t testing.TB, text string) *networkingv1.NetworkPolicy {
	key, spec, _ := strings.Cut(text, " ")
	p := &networkingv1.NetworkPolicy{}
	p.Namespace, p.Name, _ = strings.Cut(key, "/")
	check(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &p.Spec))
	return p
}

// newPod has the label app=NAME.
func newPod(namespace, name, node string, ports ...corev1.ContainerPort) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": name}},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app", Ports: ports}}},
	}
}

func endpoints() map[string]policy.Endpoint {
	sql := func(number int32) corev1.ContainerPort {
		return corev1.ContainerPort{Name: "sql", Protocol: "TCP", ContainerPort: number}
	}
	agent, meshed := newPod("default", "web", "one"), newPod("default", "meshed", "one")
	agent.Spec.HostNetwork = true
	meshed.Spec.InitContainers = []corev1.Container{
		{Ports: []corev1.ContainerPort{sql(1)}},
		{Ports: []corev1.ContainerPort{sql(2)}, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)},
	}
	at := func(address string, pod *corev1.Pod, node string) policy.Endpoint {
		e := policy.Endpoint{Address: netip.MustParseAddr(address), Pod: pod, Node: node}
		if pod != nil {
			e.NamespaceLabels = map[string]string{corev1.LabelMetadataName: pod.Namespace, "team": strings.TrimSuffix(pod.Namespace, "-public")}
		}
		return e
	}
	return map[string]policy.Endpoint{
		"web": at("10.244.0.2", newPod("default", "web", "one"), ""), "db": at("10.244.0.3", newPod("default", "db", "one", sql(5432)), ""),
		"cache": at("10.244.1.2", newPod("default", "cache", "two", sql(6379)), ""), "meshed": at("10.244.0.4", meshed, ""),
		"far-web": at("10.244.1.3", newPod("kube-public", "web", "two"), ""), "far-job": at("10.244.1.4", newPod("kube-public", "job", "two"), ""),
		"dns": at("10.244.0.1", policy.DNSPod(), ""), "agent": at("192.0.2.1", agent, ""),
		"node-one": at("192.0.2.1", nil, "one"), "node-two": at("192.0.2.2", nil, "two"),
		"outside": at("203.0.113.9", nil, ""), "office": at("203.0.113.200", nil, ""), "outside6": at("2001:db8::9", nil, ""),
	}
}

const (
	denyAll  = "default/deny policyTypes: [Ingress, Egress]"
	onDB     = "podSelector: {matchLabels: {app: db}}, "
	webPods  = "podSelector: {matchLabels: {app: web}}"
	farAway  = "namespaceSelector: {matchLabels: {team: kube}}"
	allowDNS = `default/dns policyTypes: [Egress], egress: [{ports: [{port: 53, protocol: UDP}], to: [{
		namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kube-system}}, podSelector: {matchLabels: {k8s-app: kube-dns}}}]}]`
)

// decide stores the policies, so that they have their defaults, and judges "FROM TO PROTOCOL PORT".
func decide(t *testing.T, api *testapi.API, connection string, texts ...string) policy.Verdict {
	var policies []*networkingv1.NetworkPolicy
	for _, text := range texts {
		stored := api.Write(client.Create(parse(t, text)))
		api.Write(client.Delete(stored))
		policies = append(policies, stored.(*networkingv1.NetworkPolicy))
	}
	var c policy.Connection
	var from, to string
	_, err := fmt.Sscan(connection, &from, &to, &c.Protocol, &c.Port)
	check(t, err)
	if c.From, c.To = endpoints()[from], endpoints()[to]; !c.From.Address.IsValid() || !c.To.Address.IsValid() {
		t.Fatalf("%q has an unknown end", connection)
	}
	return policy.Decide(policies, c)
}

// covers: policy.isolation policy.both-halves policy.additive policy.selector-and-or
func TestDecide(t *testing.T) {
	type list = []string
	api := testapi.Start(t)
	for name, c := range map[string]struct{ policies, allowed, denied list }{
		"no policies": {allowed: list{"web db TCP 1", "web outside UDP 1", "outside web SCTP 1"}},
		"omitted types mean ingress": {
			list{"default/p egress: []"}, list{"web outside TCP 1", "outside far-web TCP 1"}, list{"outside web TCP 1", "web db TCP 1"},
		},
		"omitted types mean both with egress rules": {
			list{"default/p egress: [{ports: [{port: 1}]}]"}, list{"web outside TCP 1"}, list{"web outside TCP 2", "outside web TCP 1"},
		},
		"rules of an unlisted type do nothing": {
			list{"default/p policyTypes: [Egress], ingress: [{ports: [{port: 1}]}]"}, list{"outside web TCP 2"}, list{"web outside TCP 1"},
		},
		"only selected Pods are isolated": {list{"default/p " + onDB}, list{"db web TCP 1"}, list{"web db TCP 1"}},
		"default deny": {
			list{denyAll}, list{"node-one web TCP 1", "agent db TCP 1", "web web TCP 1", "agent outside TCP 1", "far-web dns UDP 53"},
			list{"node-two web TCP 1", "agent cache TCP 1", "web node-one TCP 1", "web dns UDP 53", "web agent TCP 1"},
		},
		"the usual way to DNS": {list{denyAll, allowDNS}, list{"web dns UDP 53"}, list{"web dns TCP 53", "web outside UDP 53"}},
		"DNS is isolated like a Pod": {
			list{"kube-system/p ingress: [{ports: [{port: dns-tcp}]}]"}, list{"web dns TCP 53"}, list{"web dns UDP 53"},
		},
		"one half is not enough": {
			list{"kube-public/deny policyTypes: [Egress]", "default/p " + onDB + "ingress: [{ports: [{port: 5432}]}]"},
			list{"web db TCP 5432"}, list{"far-web db TCP 5432"},
		},
		"policies add up": {
			list{"default/a ingress: [{ports: [{port: 1}]}]", denyAll, "default/b ingress: [{ports: [{port: 2}]}]"},
			list{"outside db TCP 1", "outside db TCP 2"}, list{"outside db TCP 3"},
		},
		"allowing all is final, first or last": {
			list{"default/a " + onDB + "ingress: [{}]", denyAll, "default/z " + webPods + ", ingress: [{}]"},
			list{"outside db UDP 9", "outside web SCTP 9"}, list{"outside cache UDP 9"},
		},
		"selectors in one entry must both hold": {
			list{"default/p " + onDB + "ingress: [{from: [{" + farAway + ", " + webPods + "}]}]"},
			list{"far-web db TCP 1"}, list{"far-job db TCP 1", "web db TCP 1"},
		},
		"in two entries either will do": {
			list{"default/p " + onDB + "ingress: [{from: [{" + farAway + "}, {" + webPods + "}]}]"},
			list{"far-web db TCP 1", "far-job db TCP 1", "web db TCP 1"}, list{"cache db TCP 1"},
		},
		"a Pod selector alone stays in the namespace, and misses the host's network": {
			list{"default/p ingress: [{from: [{" + webPods + "}]}]"}, list{"web cache TCP 1"}, list{"far-web cache TCP 1", "agent cache TCP 1"},
		},
		"every namespace is not everyone": {
			list{"default/p ingress: [{from: [{namespaceSelector: {}}]}]"}, list{"far-job db TCP 1"}, list{"outside db TCP 1"},
		},
		"expressions": {
			list{"default/p ingress: [{from: [{podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [web]}]}}]}]"},
			list{"cache db TCP 1"}, list{"web db TCP 1"},
		},
		"blocks": {
			list{"default/p ingress: [{from: [{ipBlock: {cidr: 0.0.0.0/0, except: [203.0.113.128/25, 10.244.1.4/32]}}]}]"},
			list{"outside db TCP 1", "far-web db TCP 1"}, list{"office db TCP 1", "far-job db TCP 1", "outside6 db TCP 1"},
		},
		"an exception holds only in its own block": {
			list{"default/p ingress: [{from: [{ipBlock: {cidr: 203.0.113.0/24, except: [203.0.113.128/25]}}, {ipBlock: {cidr: 203.0.113.200/32}}]}]"},
			list{"office db TCP 1"}, nil,
		},
		"ports": {
			list{"default/p ingress: [{ports: [{port: 80, endPort: 82}, {protocol: SCTP}]}]"},
			list{"web db TCP 80", "web db TCP 82", "web db SCTP 7"}, list{"web db TCP 79", "web db TCP 83", "web db UDP 80"},
		},
		"a port's name is the receiver's": {
			list{"default/p policyTypes: [Egress], egress: [{ports: [{port: sql}, {port: sql, protocol: UDP}]}]"},
			list{"web db TCP 5432", "db cache TCP 6379", "web meshed TCP 2"},
			list{"db cache TCP 5432", "web db UDP 5432", "db outside TCP 5432", "web meshed TCP 1"},
		},
	} {
		for want, connections := range map[bool]list{true: c.allowed, false: c.denied} {
			for _, connection := range connections {
				if got := decide(t, api, connection, c.policies...); got.Allowed() != want {
					t.Errorf("%s: %s: %s", name, connection, got)
				}
			}
		}
	}
}

func TestReasons(t *testing.T) {
	api := testapi.Start(t)
	for connection, want := range map[string]string{
		"web db TCP 2":      "egress is denied: no rule of default/deny allows it; ingress is allowed by spec.ingress[1] of default/db",
		"far-web db TCP 3":  "egress is allowed: no policy restricts it; ingress is denied: no rule of default/deny or default/db allows it",
		"node-one db TCP 3": "egress is allowed: no policy restricts it; ingress is allowed: a Pod's own node can always reach it",
		"db db TCP 3":       "egress is allowed: a Pod can always reach itself; ingress is allowed: a Pod can always reach itself",
	} {
		got := decide(t, api, connection, denyAll, "default/db "+onDB+"ingress: [{ports: [{port: 1}]}, {ports: [{port: 2}]}]")
		if got.String() != want {
			t.Errorf("%s: got %q, want %q", connection, got, want)
		}
	}
}
