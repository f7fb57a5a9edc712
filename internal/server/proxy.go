package server

import (
	"cmp"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	registrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/proa-project/proa/internal/aggregate"
	"github.com/proa-project/proa/internal/object"
	"github.com/proa-project/proa/internal/reach"
)

// forward passes the request on and streams the answer back, upgraded connections too.
func (c *call) forward(transport http.RoundTripper, aim func(*url.URL), adjust func(*http.Response) error) {
	proxy := httputil.ReverseProxy{
		Transport: transport, FlushInterval: -1, ModifyResponse: adjust,
		Rewrite: func(r *httputil.ProxyRequest) {
			aim(r.Out.URL)
			r.Out.URL.RawQuery, r.Out.Host = r.In.URL.RawQuery, ""
			r.SetXForwarded()
			r.Out.Header.Del("Authorization") // the caller's credentials are for this server alone
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) {
			c.fail(apierrors.NewServiceUnavailable(fmt.Sprintf("error trying to reach service: %v", err)))
		},
		ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelDebug),
	}
	proxy.ServeHTTP(c.w, c.r)
}

func (c *call) proxyToAggregated(claimant *registrationv1.APIService) error {
	if !aggregate.Available(claimant) {
		return apierrors.NewServiceUnavailable("service unavailable")
	}
	transport, err := c.Aggregator.Transport(claimant, c.User)
	if err != nil {
		return apierrors.NewServiceUnavailable(err.Error())
	}
	c.forward(transport, func(*url.URL) {}, nil)
	return nil
}

// proxyTarget is the object that a proxy request names as [SCHEME:]NAME[:PORT].
type proxyTarget struct {
	obj          object.Object
	scheme, port string
	// prefix is the request's path up to "proxy", and rest what follows. Both are escaped.
	prefix, rest string
}

func (c *call) proxyTarget(options func(path string) runtime.Object) (proxyTarget, error) {
	scheme, name, port, valid := utilnet.SplitSchemeNamePort(c.Key.Name)
	if !valid {
		return proxyTarget{}, apierrors.NewBadRequest(fmt.Sprintf("invalid request %q", c.Key.Name))
	}
	depth := len([]string{"", "api", "v1", "nodes", "NAME", "proxy"})
	if c.kind.Namespaced {
		depth += len([]string{"namespaces", "NAMESPACE"})
	}
	parts := strings.SplitN(c.r.URL.EscapedPath(), "/", depth+1)
	target := proxyTarget{scheme: cmp.Or(scheme, "http"), port: port, prefix: strings.Join(parts[:min(depth, len(parts))], "/"), rest: "/"}
	if len(parts) > depth {
		target.rest += parts[depth]
	}
	if err := c.admitConnection(options(target.rest)); err != nil {
		return target, err
	}
	var err error
	target.obj, err = c.API.Get(c.r.Context(), c.kind, object.Key{Namespace: c.Key.Namespace, Name: name}, "")
	return target, err
}

func optionsKind(kind string) metav1.TypeMeta { return metav1.TypeMeta{APIVersion: "v1", Kind: kind} }

func (c *call) proxyToPod() error {
	target, err := c.proxyTarget(func(path string) runtime.Object {
		return &corev1.PodProxyOptions{TypeMeta: optionsKind("PodProxyOptions"), Path: path}
	})
	if err != nil {
		return err
	}
	pod := target.obj.(*corev1.Pod)
	for _, container := range pod.Spec.Containers {
		if target.port == "" && len(container.Ports) > 0 {
			target.port = strconv.Itoa(int(container.Ports[0].ContainerPort))
		}
	}
	return c.proxyToAddress(target, pod.Status.PodIP, cmp.Or(target.port, map[string]string{"http": "80", "https": "443"}[target.scheme]))
}

func (c *call) proxyToService() error {
	target, err := c.proxyTarget(func(path string) runtime.Object {
		return &corev1.ServiceProxyOptions{TypeMeta: optionsKind("ServiceProxyOptions"), Path: path}
	})
	if err != nil {
		return err
	}
	service := target.obj.(*corev1.Service)
	i := slices.IndexFunc(service.Spec.Ports, func(p corev1.ServicePort) bool {
		return p.Name == target.port || strconv.Itoa(int(p.Port)) == target.port
	})
	if i < 0 || service.Spec.Type == corev1.ServiceTypeExternalName {
		return apierrors.NewServiceUnavailable(fmt.Sprintf("no endpoints available for service %q", c.Key.Name))
	}
	address, err := c.API.Dialer.Resolve(reach.Service{Key: object.KeyOf(service), Port: service.Spec.Ports[i].Port})
	if err != nil {
		return apierrors.NewServiceUnavailable(err.Error())
	}
	host, port, _ := net.SplitHostPort(address) // Resolve joined them
	return c.proxyToAddress(target, host, port)
}

func (c *call) proxyToNode() error {
	target, err := c.proxyTarget(func(path string) runtime.Object {
		return &corev1.NodeProxyOptions{TypeMeta: optionsKind("NodeProxyOptions"), Path: path}
	})
	if err != nil {
		return err
	}
	node := target.obj.(*corev1.Node)
	if target.port == "" {
		path, _ := url.PathUnescape(target.rest) // EscapedPath made it
		return c.toNode(node.Name, path, c.query)
	}
	i := slices.IndexFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
	if i < 0 {
		return apierrors.NewBadRequest(fmt.Sprintf("node %s has no internal address", node.Name))
	}
	return c.proxyToAddress(target, node.Status.Addresses[i].Address, target.port)
}

func (c *call) proxyToAddress(target proxyTarget, host, port string) error {
	// Whoever can write a status must not get to this host's loopback or link-local services.
	address, err := netip.ParseAddr(host)
	if err != nil || !address.IsGlobalUnicast() {
		return apierrors.NewBadRequest("address not allowed")
	}
	number, err := strconv.ParseUint(port, 10, 16)
	if err != nil {
		return apierrors.NewBadRequest(fmt.Sprintf("invalid port %q", port))
	}
	// A Pod's certificate is never for its address, so upstream checks none either.
	client, err := c.API.Dialer.Client(reach.Peer{SkipVerify: true})
	if err != nil {
		return err
	}
	backend := netip.AddrPortFrom(address, uint16(number)).String()
	c.forward(client.Transport, func(to *url.URL) {
		to.Scheme, to.Host, to.RawPath = target.scheme, backend, target.rest
		to.Path, _ = url.PathUnescape(target.rest) // EscapedPath made it
	}, func(response *http.Response) error {
		if to, err := response.Location(); err == nil && to.Host == backend {
			response.Header.Set("Location", target.prefix+to.RequestURI())
		}
		return nil
	})
	return nil
}
