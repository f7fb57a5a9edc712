package real

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/net/websocket"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/jsonpath"
	"sigs.k8s.io/yaml"

	"github.com/proa-project/proa/internal/testhost"
)

// backend makes a Service that this process answers: with its name, at /protocol with that of the
// request, at /header/NAME with that header, and at /echo as a WebSocket.
func (c *cluster) backend(name, appProtocol string) {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, name) })
	mux.HandleFunc("/protocol", func(w http.ResponseWriter, r *http.Request) { _, _ = fmt.Fprint(w, r.Proto, " ", r.TLS != nil) })
	mux.HandleFunc("/header/{name}", func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get(r.PathValue("name")))
	})
	mux.Handle("/echo", websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	server := &httptest.Server{Listener: must(net.Listen("tcp", testhost.Address+":0")), Config: &http.Server{Handler: mux, Protocols: new(http.Protocols)}}
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	c.t.Cleanup(server.Close)
	c.service(name, "ports: [{name: http, port: 80, appProtocol: "+appProtocol+"}]")
	c.apply(fmt.Sprintf(`apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: %s, labels: {kubernetes.io/service-name: %[1]s}}
addressType: IPv4
ports: [{name: http, port: %d}]
endpoints: [{addresses: [%s]}]`, name, server.Listener.Addr().(*net.TCPAddr).Port, testhost.Address))
}

// visitor is a client to which every host is at one address.
func visitor(address string, roots *x509.CertPool) *http.Client {
	return &http.Client{Timeout: patience, Transport: &http.Transport{
		ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(ctx context.Context, network, to string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(to)
			return new(net.Dialer).DialContext(ctx, network, net.JoinHostPort(address, port))
		},
	}}
}

func (c *cluster) visits(client *http.Client, answers map[string]string) {
	c.t.Helper()
	for url, want := range answers {
		c.until(url, want, func() string { return fetch(client, url) })
	}
}

func ingress(name, annotations, spec string) string {
	return fmt.Sprintf("apiVersion: networking.k8s.io/v1\nkind: Ingress\nmetadata: {name: %s, annotations: {%s}}\nspec: {%s}", name, annotations, spec)
}

// rules takes paths as TYPE PATH SERVICE.
func rules(host string, paths ...string) string {
	for i, path := range paths {
		words := strings.Fields(path)
		paths[i] = fmt.Sprintf("{pathType: %s, path: %s, backend: {service: {name: %s, port: {name: http}}}}", words[0], words[1], words[2])
	}
	return fmt.Sprintf("rules: [{host: %q, http: {paths: [%s]}}]", host, strings.Join(paths, ", "))
}

func (c *cluster) addressOf(name string) string {
	c.t.Helper()
	return await(c, c.NetworkingV1().RESTClient(), "ingresses", "metadata.name="+name, name+" with an address", func(found []*networkingv1.Ingress) bool {
		return len(found) == 1 && len(found[0].Status.LoadBalancer.Ingress) > 0
	})[0].Status.LoadBalancer.Ingress[0].IP
}

func (c *cluster) warned(name, reason, words string) {
	c.t.Helper()
	await(c, c.CoreV1().RESTClient(), "events", "involvedObject.name="+name+",reason="+reason, reason+" of "+name, func(events []*corev1.Event) bool {
		return slices.ContainsFunc(events, func(e *corev1.Event) bool { return strings.Contains(e.Message, words) })
	})
}

func tlsSecret(name string, certificate, key []byte) string {
	encode := base64.StdEncoding.EncodeToString
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\ntype: kubernetes.io/tls\ndata: {tls.crt: %s, tls.key: %s}", name, encode(certificate), encode(key))
}

const notFound = "404 Not Found"

func TestIngress(t *testing.T) {
	testhost.Require(t)
	c := newCluster(t)
	c.up("--disable", "router")
	c.run("image", "load", testhost.Archive(t, appImage))
	c.start(server("pod", "web", "", 8080, ""))
	c.service("web", webPorts)
	c.backend("one", "http")
	c.backend("two", "kubernetes.io/h2c")

	// covers: route.ingress-controller
	c.apply(ingress("first", "", rules("first.test", "Prefix / web")))
	c.sees("pod", "get http://web", "pod")
	if status := must(c.NetworkingV1().Ingresses("default").Get(t.Context(), "first", metav1.GetOptions{})).Status; len(status.LoadBalancer.Ingress) > 0 {
		t.Errorf("with no controller, its status is %v", status)
	}
	c.signal(syscall.SIGTERM)
	c.up()
	address, roots := c.addressOf("first"), x509.NewCertPool()
	client := visitor(address, roots)
	c.visits(client, map[string]string{"http://first.test": "pod", "http://FIRST.test.:80": "pod", "http://other.test": notFound})

	// covers: route.path-types
	t.Run("paths", func(t *testing.T) {
		c := c.in(t)
		c.apply(ingress("paths", "", rules("paths.test", "Prefix /foo/bar/ one", "Prefix /foo/bar/long two", "Exact /exact one", "Prefix /tie one", "Exact /tie two", "ImplementationSpecific /own one")))
		c.apply(ingress("wild", "", rules("*.wild.test", "Prefix /in one")+", defaultBackend: {service: {name: two, port: {number: 80}}}"))
		answers := map[string]string{"http://a.wild.test/in": "one", "http://a.wild.test/out": "two", "http://a.b.wild.test/in": "two"}
		for path, want := range map[string]string{
			"/foo/bar": "one", "/foo/bar/baz": "one", "/foo/barbaz": notFound, "/foo/bar/long/er": "two", "/exact": "one", "/exact/": notFound,
			"/tie": "two", "/tie/": "one", "/own/more": "one", "/foo/bar/../../tie": "two", "/foo/bar/..%2f..%2ftie": "400 Bad Request",
		} {
			answers["http://paths.test"+path] = want
		}
		c.visits(client, answers)
		c.check(c.NetworkingV1().Ingresses("default").Delete(t.Context(), "wild", metav1.DeleteOptions{}))
		var untyped networkingv1.Ingress
		c.check(yaml.Unmarshal([]byte(strings.Replace(ingress("untyped", "", rules("", "Prefix / one")), "pathType: Prefix,", "", 1)), &untyped))
		if _, err := c.NetworkingV1().Ingresses("default").Create(t.Context(), &untyped, metav1.CreateOptions{}); !apierrors.IsInvalid(err) {
			t.Errorf("a path with no type: %v", err)
		}
	})

	// covers: route.tls route.http-only
	t.Run("tls", func(t *testing.T) {
		c := c.in(t)
		certificate, key, err := cert.GenerateSelfSignedCertKey("safe.test", nil, nil)
		c.check(err)
		roots.AppendCertsFromPEM(certificate)
		c.apply(tlsSecret("safe", certificate, key) + "\n---\n" + tlsSecret("broken", []byte("no"), []byte("no")))
		c.apply(ingress("broken", "", rules("broken.test", "Prefix / one", "Prefix /lost nowhere")+", tls: [{hosts: [broken.test], secretName: broken}]"))
		c.apply(ingress("safe", "", rules("safe.test", "Prefix / one", "Prefix /protocol two")+", tls: [{hosts: [safe.test, unruled.test], secretName: safe}]"))
		c.visits(client, map[string]string{
			"https://safe.test": "one", "https://safe.test/protocol": "HTTP/2.0 false", "https://safe.test/header/X-Forwarded-Proto": "https",
			"http://broken.test": "one", "http://broken.test/lost": "503 Service Unavailable",
		})
		c.warned("broken", "InvalidCertificate", "broken.test")
		c.warned("broken", "InvalidBackend", "nowhere")
		c.warned("safe", "InvalidCertificate", "unruled.test")
		if ports := must(c.CoreV1().Services("kube-system").Get(t.Context(), "proa-router", metav1.GetOptions{})).Spec.Ports; len(ports) != 2 || ports[0].Port != 80 || ports[1].Port != 443 {
			t.Errorf("the router's ports are %v", ports)
		}
		if got := fetch(visitor(address, roots), "https://broken.test"); !strings.Contains(got, "unrecognized name") {
			t.Errorf("a host with no certificate: %s", got)
		}
	})

	// covers: route.annotations
	t.Run("annotations", func(t *testing.T) {
		c := c.in(t)
		c.apply(ingress("moved", "nginx.ingress.kubernetes.io/rewrite-target: /", rules("moved.test", "Prefix / one")))
		c.visits(client, map[string]string{"http://moved.test/protocol": "HTTP/1.1 false"})
		c.warned("moved", "Ignored", "rewrite-target")
	})

	t.Run("changes", func(t *testing.T) {
		c := c.in(t)
		c.apply(ingress("live", "", rules("", "Prefix / one")))
		c.hostSees("http://"+address, "one")
		socket := must(websocket.Dial("ws://"+address+"/echo", "", "http://"+address))
		defer func() { _ = socket.Close() }()
		c.underLoad("http://"+address+"/header/Via", "1.1 proa", func() {
			for i := range 20 {
				name, heard := []string{"one", "two"}[i%2], ""
				c.apply(ingress("live", "", rules("", "Prefix / "+name)))
				c.visits(client, map[string]string{"http://any.test": name})
				if c.check(errors.Join(websocket.Message.Send(socket, name), websocket.Message.Receive(socket, &heard))); heard != name {
					t.Errorf("the WebSocket said %q", heard)
				}
			}
		})
		c.check(c.NetworkingV1().Ingresses("default").Delete(t.Context(), "live", metav1.DeleteOptions{}))
		c.signal(syscall.SIGKILL)
		waiting := make(chan string)
		go func() { waiting <- fetch(visitor(address, nil), "http://first.test") }()
		if c.up(); <-waiting != "pod" && !onContainerd {
			t.Error("a request that came while Proa was away was lost")
		}
	})
	c.connect()

	// covers: route.ingress-class
	t.Run("classes", func(t *testing.T) {
		c := c.in(t)
		classes := c.NetworkingV1().IngressClasses()
		for _, name := range []string{"theirs", "others"} {
			must(classes.Create(t.Context(), &networkingv1.IngressClass{
				ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{networkingv1.AnnotationIsDefaultIngressClass: "true"}},
				Spec:       networkingv1.IngressClassSpec{Controller: "example.test/other"},
			}, metav1.CreateOptions{}))
		}
		c.apply(ingress("theirs", "", "ingressClassName: theirs, "+rules("theirs.test", "Prefix / one")))
		c.apply(ingress("old", "kubernetes.io/ingress.class: proa", rules("old.test", "Prefix / one")))
		c.visits(client, map[string]string{"http://old.test": "one"})
		c.visits(client, map[string]string{"http://theirs.test": notFound})
		var classless networkingv1.Ingress
		c.check(yaml.Unmarshal([]byte(ingress("classless", "", rules("", "Prefix / one"))), &classless))
		if _, err := c.NetworkingV1().Ingresses("default").Create(t.Context(), &classless, metav1.CreateOptions{}); !apierrors.IsForbidden(err) {
			t.Errorf("with several default classes: %v", err)
		}
	})

	c.check(c.NetworkingV1().Ingresses("default").DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	c.until("the router's Service", "true", func() string {
		_, err := c.CoreV1().Services("kube-system").Get(t.Context(), "proa-router", metav1.GetOptions{})
		return fmt.Sprint(apierrors.IsNotFound(err))
	})
	c.apply(ingress("again", "", "ingressClassName: proa, "+rules("again.test", "Prefix / one")))
	c.visits(visitor(c.addressOf("again"), nil), map[string]string{"http://again.test": "one"})
}

const gatewayAPI = "/apis/gateway.networking.k8s.io/v1/"

// field returns a part of an object of Gateway API, or "".
func (c *cluster) field(object, path string) string {
	var content any
	var text strings.Builder
	data, _ := c.RESTClient().Get().AbsPath(gatewayAPI + object).DoRaw(c.t.Context())
	query := jsonpath.New(path).AllowMissingKeys(true)
	c.check(errors.Join(query.Parse(path), yaml.Unmarshal(data, &content), query.Execute(&text, content)))
	return text.String()
}

func (c *cluster) installGatewayAPI() {
	module := strings.TrimSpace(string(must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/gateway-api").Output())))
	for _, kind := range []string{"gatewayclasses", "gateways", "httproutes"} {
		definition := must(os.ReadFile(filepath.Join(module, "config/crd/standard/gateway.networking.k8s.io_"+kind+".yaml")))
		c.check(c.RESTClient().Post().AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").Body(must(yaml.YAMLToJSON(definition))).Do(c.t.Context()).Error())
	}
	c.until("the GatewayClass", "True", func() string {
		return c.field("gatewayclasses/proa", `{.status.conditions[?(@.type=="Accepted")].status}`)
	})
	c.until("routes", "HTTPRouteList", func() string { return c.field("httproutes", "{.kind}") })
}

// covers: route.gateway-roles route.route-attachment
func TestGateways(t *testing.T) {
	c := realCluster(t)
	if err := c.RESTClient().Get().AbsPath(gatewayAPI + "gateways").Do(t.Context()).Error(); !apierrors.IsNotFound(err) {
		t.Errorf("before its kinds are installed: %v", err)
	}
	c.installGatewayAPI()
	is := func(object, path, want string) {
		t.Helper()
		c.until(object+" "+path, want, func() string { return c.field(object, path) })
	}
	c.backend("one", "http")
	route := func(namespace, name, parent, host string) string {
		return fmt.Sprintf(`apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {namespace: %s, name: %s}
spec: {parentRefs: [{namespace: default, name: front, %s}], hostnames: [%s], rules: [{backendRefs: [{name: one, port: 80}]}]}`, namespace, name, parent, host)
	}
	c.apply(`apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: front}
spec:
  gatewayClassName: proa
  listeners: [{name: a, port: 80, protocol: HTTP, hostname: "*.shop.test"}, {name: b, port: 8080, protocol: HTTP}]
---
apiVersion: v1
kind: Namespace
metadata: {name: team}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: routes}
rules: [{apiGroups: [gateway.networking.k8s.io], resources: [httproutes], verbs: ["*"]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: routes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: routes}
subjects: [{kind: User, name: developer}]`)
	c.apply(route("team", "outsider", "", "team.shop.test"))

	developer, config := c.in(t), *c.config
	config.Impersonate.UserName = "developer"
	developer.Clientset = must(kubernetes.NewForConfig(&config))
	developer.apply(route("default", "shop", "sectionName: a", "www.shop.test") + "\n---\n" + route("default", "stray", "sectionName: a", "www.other.test"))
	if err := developer.RESTClient().Delete().AbsPath(gatewayAPI + "namespaces/default/gateways/front").Do(t.Context()).Error(); !apierrors.IsForbidden(err) {
		t.Errorf("a developer deleted the Gateway: %v", err)
	}

	const accepted = `{range .status.parents[0].conditions[?(@.type=="Accepted")]}{.status} {.reason}{end}`
	is("namespaces/default/httproutes/shop", accepted, "True Accepted")
	is("namespaces/default/httproutes/stray", accepted, "False NoMatchingListenerHostname")
	is("namespaces/team/httproutes/outsider", accepted, "False NotAllowedByListeners")
	const front = "namespaces/default/gateways/front"
	is(front, `{.status.listeners[*].attachedRoutes} {.status.conditions[?(@.type=="Programmed")].status}`, "1 0 True")
	c.visits(visitor(c.field(front, "{.status.addresses[0].value}"), nil), map[string]string{
		"http://www.shop.test": "one", "http://www.shop.test:8080": notFound, "http://team.shop.test": notFound, "http://www.other.test": notFound,
	})
}
