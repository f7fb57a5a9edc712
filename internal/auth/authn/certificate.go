package authn

import (
	"crypto/sha256"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/configfile"
)

// uidAttribute is the part of a certificate's subject that holds a user's UID.
var uidAttribute = asn1.ObjectIdentifier{1, 3, 6, 1, 4, 1, 57683, 2}

// Peer is the holder of a verified client certificate.
type Peer struct {
	// Until is when the certificate, or one that it rests on, expires.
	Until time.Time
	// user is nil for the front proxy, which is nobody itself.
	user *auth.User
}

// User returns whom a request of the peer is from. That is nil if the front proxy does not say.
func (p *Peer) User(header http.Header) *auth.User {
	if p.user != nil {
		return p.user
	}
	user := auth.FromProxyHeaders(header)
	if user != nil {
		user.Groups = authenticated(user.Name, user.Groups)
	}
	return user
}

// Certificate verifies a client's chain, by wall time.
func (a *Authenticator) Certificate(chain []*x509.Certificate) (*Peer, error) {
	leaf := chain[0]
	if leaf.Subject.CommonName == auth.ProxyName {
		if until, err := a.verifyChain(chain, a.proxyRoots()); err == nil {
			return &Peer{Until: until}, nil
		}
	}
	until, err := a.verifyChain(chain, a.clientRoots())
	if err != nil {
		return nil, err
	}
	name := leaf.Subject.CommonName
	if name == "" {
		return nil, errors.New("the certificate names no user")
	}
	user := &auth.User{
		Name: name, Groups: authenticated(name, leaf.Subject.Organization),
		Extra: map[string][]string{credentialID: {fmt.Sprintf("X509SHA256=%x", sha256.Sum256(leaf.Raw))}},
	}
	for _, attribute := range leaf.Subject.Names {
		if !attribute.Type.Equal(uidAttribute) {
			continue
		}
		uid, _ := attribute.Value.(string)
		if uid == "" || user.UID != "" {
			return nil, errors.New("the certificate's UID is empty, or not the only one")
		}
		user.UID = uid
	}
	return &Peer{until, user}, nil
}

func (a *Authenticator) verifyChain(chain []*x509.Certificate, roots *x509.CertPool) (until time.Time, err error) {
	options := x509.VerifyOptions{
		Roots: roots, Intermediates: x509.NewCertPool(), CurrentTime: a.wallTime(),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	verified, err := chain[0].Verify(options)
	if err != nil {
		return until, err
	}
	return slices.MinFunc(verified[0], func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter, nil
}

// ClientCAs returns, in PEM, the authorities whose client certificates name users.
func (a *Authenticator) ClientCAs() []byte {
	return slices.Concat(a.Authority.Certificate, a.moreClientCAs)
}

func (a *Authenticator) readClientCAs() error {
	if a.ClientCAFile == "" {
		return nil
	}
	found, err := readPEM(a.ClientCAFile, certutil.ParseCertsPEM)
	if err != nil {
		return fmt.Errorf("--client-ca-file %s: %w", a.ClientCAFile, err)
	}
	// They are published, and the file may hold a key as well.
	a.moreClientCAs, err = certutil.EncodeCertificates(found...)
	return err
}

func poolOf(certificates []byte) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(certificates)
	return pool
}

func readPEM[T any](path string, parse func([]byte) (T, error)) (none T, _ error) {
	text, err := configfile.Text(path)
	if err != nil {
		return none, err
	}
	return parse(text)
}
