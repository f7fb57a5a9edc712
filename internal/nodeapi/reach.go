package nodeapi

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/proa-project/proa/internal/auth"
)

// Caller is an API server as nodes know it.
type Caller struct {
	authority  *auth.Authority
	credential *auth.Credential
	log        *slog.Logger
}

// NewCaller makes its certificate on first use.
func NewCaller(authority *auth.Authority, log *slog.Logger) *Caller {
	return &Caller{authority, authority.ClientCredential("kube-apiserver-kubelet-client"), log}
}

// To returns a handler that passes requests on to a node, or nil if that listens nowhere.
func (c *Caller) To(node *corev1.Node) http.Handler {
	port := uint16(node.Status.DaemonEndpoints.KubeletEndpoint.Port)
	for _, listed := range node.Status.Addresses {
		if address, err := netip.ParseAddr(listed.Address); err == nil && port != 0 && address.IsGlobalUnicast() {
			return c.proxy(node.Name, netip.AddrPortFrom(address, port))
		}
	}
	return nil
}

func (c *Caller) proxy(node string, address netip.AddrPort) http.Handler {
	const patience = 10 * time.Second
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(c.authority.Certificate)
	return &httputil.ReverseProxy{
		FlushInterval: -1, ErrorLog: slog.NewLogLogger(c.log.Handler(), slog.LevelDebug),
		Transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: patience}).DialContext, TLSHandshakeTimeout: patience, DisableKeepAlives: true,
			TLSClientConfig: &tls.Config{
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.credential.TLS() },
				// A node writes its own address, so it is the name in its certificate that counts.
				InsecureSkipVerify: true, MinVersion: tls.VersionTLS12,
				VerifyConnection: func(state tls.ConnectionState) error {
					leaf, err := verify(&state, authorities, x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth)
					if err != nil {
						return fmt.Errorf("its certificate is not from this cluster (%w): give a kubelet serverTLSBootstrap: true, and approve its request", err)
					}
					if leaf.Subject.CommonName != auth.Node(node).Name {
						return fmt.Errorf("%s answers at its address", leaf.Subject.CommonName)
					}
					return nil
				},
			},
		},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.Host = "https", address.String(), ""
			for name := range r.Out.Header {
				if name == "Authorization" || strings.HasPrefix(name, "Impersonate-") { // these were for the API server
					r.Out.Header.Del(name)
				}
			}
		},
		ModifyResponse: func(response *http.Response) error {
			// The client would follow it with its own credentials.
			if response.Header.Get("Location") != "" {
				return fmt.Errorf("it answered with a redirect")
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			status := apierrors.NewServiceUnavailable(fmt.Sprintf("cannot reach node %s at %v: %v", node, address, err)).Status()
			status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(int(status.Code))
			_ = json.NewEncoder(w).Encode(status) // a client that has gone cannot be told
		},
	}
}
