package api

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestNodePortNamedTwice(t *testing.T) {
	s := start(t)
	ports := func(second string) string {
		return `"ports": [{"name": "a", "port": 80, "nodePort": 30001}, {"name": "b", "nodePort": 30001, ` + second + `}]`
	}
	create := func(code int, text, spec string) {
		t.Helper()
		s.expect(code, text, "POST", services, `{"metadata": {"name": "a"}, "spec": {"type": "LoadBalancer", `+spec+`}}`)
	}
	update := func(code int, text, spec string) {
		t.Helper()
		s.expect(code, text, "PATCH", services+"/a", `{"spec": {`+spec+`}}`, "Content-Type", mergePatch)
	}
	create(422, "provided port is already allocated", ports(`"port": 81`))
	create(422, "provided port is already allocated", ports(`"port": 81, "protocol": "UDP"`))
	create(422, "nodePort: Duplicate value", ports(`"port": 80`))
	create(500, "HealthCheck NodePort 30001: provided port is already allocated",
		`"externalTrafficPolicy": "Local", "healthCheckNodePort": 30001, "ports": [{"port": 80, "nodePort": 30001}]`)
	create(201, "", ports(`"port": 80, "protocol": "UDP"`))

	update(500, "duplicate nodePort: {TCP 30001}", ports(`"port": 81`))
	update(422, "spec.ipFamilyPolicy", `"ipFamilyPolicy": "x", `+ports(`"port": 81`))
	update(200, "", ports(`"port": 81, "protocol": "UDP"`))
}

func TestOnlyANewServiceSharesANodePortBetweenProtocols(t *testing.T) {
	s := start(t)
	shares := func() bool {
		ports := must(s.CoreV1().Services("default").Get(t.Context(), "a", metav1.GetOptions{})).Spec.Ports
		return ports[0].NodePort == ports[1].NodePort
	}
	s.expect(201, "", "POST", services,
		`{"metadata": {"name": "a"}, "spec": {"type": "NodePort", "ports": [{"name": "a", "port": 53}, {"name": "b", "port": 53, "protocol": "UDP"}]}}`)
	if !shares() {
		t.Error("a new Service got two node ports")
	}
	s.expect(200, "", "PATCH", services+"/a",
		`{"spec": {"ports": [{"name": "c", "port": 54}, {"name": "d", "port": 54, "protocol": "UDP"}]}}`, "Content-Type", mergePatch)
	if shares() {
		t.Error("the added ports got one node port")
	}
}
