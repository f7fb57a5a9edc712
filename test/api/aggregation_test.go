package api

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
)

// covers: extend.aggregation
func TestAnAPIServiceHandsAGroupToAnotherServer(t *testing.T) {
	s := start(t)
	s.letPass(0)

	// The server knows the front proxy as real ones do: by what the cluster publishes.
	published := must(s.CoreV1().ConfigMaps("kube-system").Get(t.Context(), "extension-apiserver-authentication", metav1.GetOptions{})).Data
	frontProxy, authority := x509.NewCertPool(), must(auth.NewAuthority())
	frontProxy.AppendCertsFromPEM([]byte(published["requestheader-client-ca-file"]))
	var hung atomic.Bool
	backend := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case hung.Load():
			<-r.Context().Done()
		case r.URL.Path == "/apis/weather.test/v1":
			_, _ = fmt.Fprint(w, `{"groupVersion": "weather.test/v1", "resources": [{"name": "storms", "kind": "Storm", "verbs": ["list"]}]}`)
		default:
			_, _ = fmt.Fprint(w, r.Method, r.URL, r.Header["X-Remote-User"], r.Header["X-Remote-Group"], r.Header["X-Remote-Extra-Scope"],
				r.Header["X-Remote-Uid"], r.Header["X-Remote-Extra-Authentication.kubernetes.io%2fcredential-Id"])
		}
	}))
	backend.TLS = &tls.Config{
		Certificates: []tls.Certificate{must(authority.IssueServer("weather.default.svc"))},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: frontProxy,
	}
	backend.StartTLS()
	defer backend.Close()

	const registrations, storms = "/apis/apiregistration.k8s.io/v1/apiservices", "/apis/weather.test/v1/storms?limit=1"
	s.expect(200, `"reason":"Local"`, "GET", registrations+"/v1.apps", "")
	s.expect(201, "", "POST", registrations, fmt.Sprintf(`{"metadata": {"name": "v1.weather.test"}, "spec": {
		"group": "weather.test", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
		"service": {"namespace": "default", "name": "weather", "port": %d}, "caBundle": %q}}`,
		backend.Listener.Addr().(*net.TCPAddr).Port, base64.StdEncoding.EncodeToString(authority.Certificate)))
	s.letPass(0)
	s.expect(200, "ServiceNotFound", "GET", registrations+"/v1.weather.test", "")
	s.expect(503, "", "GET", storms, "")

	s.expect(201, "", "POST", services, `{"metadata": {"name": "weather"}, "spec": {"type": "ExternalName", "externalName": "localhost"}}`)
	s.letPass(0)
	before := s.revision()
	s.expect(200, `"reason":"Passed"`, "GET", registrations+"/v1.weather.test", "")
	s.expect(200, "POST"+storms+" [admin] [system:masters system:authenticated] [] [] [X509SHA256=", "POST", storms, "{}",
		"X-Remote-User", "forged", "X-Remote-Uid", "forged", "X-Remote-Extra-Scope", "forged")
	if resources := s.checkDiscoveryAgrees()["weather.test/v1"]; len(resources) != 1 || s.revision() != before {
		t.Errorf("discovery has %v, or something was stored", resources)
	}
	jo := s.asUser("jo")
	jo.fetch(403, "", storms)
	// Neither a right to discovery nor one in a namespace is stretched by a path that the server might clean.
	s.permit("default", "local", "User jo", ruleOf("*", "weather.test", "*"))
	jo.fetch(200, "", "/apis/weather.test/v1/namespaces/default/storms")
	jo.fetch(404, "", "/apis/weather.test/v1//storms")
	jo.fetch(404, "", "/apis/weather.test/v1/namespaces/default/storms/../../other/storms")
	jo.fetch(404, "", "/apis/weather.test/v1/namespaces/default/storms/a/proxy/%2e%2e/../../../other/storms")

	hung.Store(true) // and is given five seconds
	s.letPass(30 * time.Second)
	s.expect(200, "FailedDiscoveryCheck", "GET", registrations+"/v1.weather.test", "")
	s.expect(200, `"freshness":"Stale"`, "GET", "/apis", "", "Accept", "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList")
	hung.Store(false)
	s.letPass(time.Second)
	s.expect(200, "GET", "GET", storms, "")

	s.expect(200, "", "DELETE", registrations+"/v1.weather.test", "")
	s.expect(404, "", "GET", storms, "")
}

func TestTheProxyGoesOnlyToPods(t *testing.T) {
	s := start(t)
	const pod = "/api/v1/namespaces/default/pods/p"
	s.expect(201, "", "POST", "/api/v1/namespaces/default/pods", `{"metadata": {"name": "p"}, "spec": {"containers": [{"name": "c", "image": "i"}]}}`)
	s.expect(400, "address not allowed", "GET", pod+"/proxy/", "")
	for address, want := range map[string]string{"127.0.0.1": "address not allowed", "100.64.1.2": "simulated node"} {
		s.expect(200, "", "PATCH", pod+"/status", fmt.Sprintf(`{"status": {"podIP": %q, "podIPs": [{"ip": %[1]q}]}}`, address), "Content-Type", mergePatch)
		s.expect(map[bool]int{true: 400, false: 503}[address == "127.0.0.1"], want, "GET", pod+":1/proxy/x", "")
	}
}
