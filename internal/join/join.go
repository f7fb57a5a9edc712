package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/controller/podstate"
)

// ServerURL completes what a user wrote with the usual scheme and port.
func ServerURL(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Scheme != "https" || parsed.Hostname() == "" || strings.Trim(parsed.Path, "/") != "" {
		return "", fmt.Errorf("%q is not a server's address, such as https://10.0.0.5:6443", text)
	}
	if parsed.Port() == "" {
		parsed.Host = net.JoinHostPort(parsed.Hostname(), "6443")
	}
	return "https://" + parsed.Host, nil
}

// Join trades a token for a node's certificate. The token is sent only to a server that has
// proved itself under the authority that the token pins.
func Join(ctx context.Context, server string, token Token, node string) (Record, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	authority, err := discover(ctx, server, token)
	if err != nil {
		return Record{}, err
	}
	record := Record{Server: server, Node: node, Authority: string(authority)}
	c, err := Open(record)
	if err != nil {
		return Record{}, err
	}
	defer func() { _ = c.Close() }()
	record, err = requestCertificate(ctx, Server{c.Client, server, token.bearer()}, record)
	if apierrors.IsUnauthorized(err) {
		err = fmt.Errorf("%s refused the token %s, which is mistyped, expired or deleted: make another there with `proa token create`", server, token.ID)
	}
	if err != nil {
		return Record{}, err
	}
	return record, checkNameIsFree(ctx, record)
}

// discover finds the pinned authority in the chain that the server shows to anyone.
func discover(ctx context.Context, server string, token Token) (authority []byte, err error) {
	dialer := tls.Dialer{Config: &tls.Config{InsecureSkipVerify: true, ServerName: serverName}}
	connection, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(server, "https://"))
	if err != nil {
		return nil, fmt.Errorf("cannot reach %s (%w): check that `proa server` runs there, and that no firewall is between", server, err)
	}
	defer func() { _ = connection.Close() }()
	for _, shown := range connection.(*tls.Conn).ConnectionState().PeerCertificates {
		if pin(shown) == token.authority {
			return cert.EncodeCertificates(shown)
		}
	}
	return nil, fmt.Errorf("%s is not the cluster that the token is for, since its certificate authority is another: check --server and the token", server)
}

// checkNameIsFree keeps two machines from running one Node's Pods.
func checkNameIsFree(ctx context.Context, record Record) error {
	c, err := Open(record)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	var node corev1.Node
	if err := c.Call(ctx, http.MethodGet, "/api/v1/nodes/"+c.Node, nil, &node); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if podstate.NodeReady(&node) {
		return fmt.Errorf("the cluster has a Ready node named %s already: choose another --node-name, or delete that Node", c.Node)
	}
	return nil
}

// requestCertificate returns the record with a new key and certificate.
func requestCertificate(ctx context.Context, server Server, r Record) (Record, error) {
	const path = "/apis/certificates.k8s.io/v1/certificatesigningrequests"
	key, keyText, err := auth.NewKey()
	if err != nil {
		return r, err
	}
	user := auth.Node(r.Node)
	asked, err := cert.MakeCSRFromTemplate(key, &x509.CertificateRequest{Subject: pkix.Name{CommonName: user.Name, Organization: []string{"system:nodes"}}})
	if err != nil {
		return r, err
	}
	request := &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "node-csr-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request: asked, SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
			Usages: []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
		},
	}
	if err := server.Call(ctx, http.MethodPost, path, request, request); err != nil {
		return r, err
	}
	for wait := 5 * time.Millisecond; len(request.Status.Certificate) == 0; wait *= 2 {
		if wait > patience/4 {
			return r, fmt.Errorf("the certificate request %s was not approved and signed: check that the server runs its controllers", request.Name)
		}
		select {
		case <-ctx.Done():
			return r, context.Cause(ctx)
		case <-time.After(wait):
		}
		if err := server.Call(ctx, http.MethodGet, path+"/"+request.Name, nil, request); err != nil {
			return r, err
		}
		for _, condition := range request.Status.Conditions {
			if condition.Type != certificatesv1.CertificateApproved {
				return r, errors.New("the certificate request " + request.Name + " ended as " + string(condition.Type) + ": " + condition.Message)
			}
		}
	}
	r.Certificate, r.Key = string(request.Status.Certificate), string(keyText)
	return r, nil
}
