package auth

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

const (
	authorityLifetime   = 10 * 365 * 24 * time.Hour
	certificateLifetime = 365 * 24 * time.Hour
	// Certificates are backdated for clients whose clocks run behind: Proa's own by
	// clockSkew, and those that users ask for by signedSkew, as upstream's are.
	clockSkew  = time.Hour
	signedSkew = 5 * time.Minute
)

// KeyPair is a certificate and its private key, in PEM.
type KeyPair struct {
	Certificate, Key []byte
}

// Authority is the cluster's certificate authority. It works on wall time, like the clients
// that check its certificates.
type Authority struct {
	KeyPair
	// Now is the wall clock. A test may replace it before the authority is used.
	Now func() time.Time

	certificate *x509.Certificate
	key         crypto.Signer
}

// NewAuthority generates an authority.
func NewAuthority() (*Authority, error) { return newAuthority("proa-ca") }

// NewFrontProxyAuthority generates the authority by which aggregated servers know the API
// server. It is apart, since whoever it certifies can speak for any user.
func NewFrontProxyAuthority() (*Authority, error) { return newAuthority("proa-front-proxy-ca") }

func newAuthority(name string) (*Authority, error) {
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	pair, err := issue(template, authorityLifetime, nil)
	if err != nil {
		return nil, err
	}
	return LoadAuthority(pair)
}

// LoadAuthority returns the authority that has this certificate and key.
func LoadAuthority(pair KeyPair) (*Authority, error) {
	parsed, err := tls.X509KeyPair(pair.Certificate, pair.Key)
	if err != nil {
		return nil, err
	}
	key, signs := parsed.PrivateKey.(crypto.Signer)
	if !signs || !parsed.Leaf.IsCA {
		return nil, errors.New("the certificate is not that of an authority")
	}
	return &Authority{KeyPair: pair, Now: time.Now, certificate: parsed.Leaf, key: key}, nil
}

// IssueClient returns credentials for a user.
func (a *Authority) IssueClient(name string, groups ...string) (KeyPair, error) {
	return issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: name, Organization: groups},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, certificateLifetime, a)
}

// IssueServer returns a serving certificate for host names and addresses.
func (a *Authority) IssueServer(hosts ...string) (tls.Certificate, error) {
	pair, err := a.issueServer(hosts)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(pair.Certificate, pair.Key)
}

func (a *Authority) issueServer(hosts []string) (KeyPair, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: "proa"},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if address := net.ParseIP(host); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	pair, err := issue(template, certificateLifetime, a)
	pair.Certificate = slices.Concat(pair.Certificate, a.Certificate) // a machine that joins finds the authority there
	return pair, err
}

// Sign certifies another's key, and returns the certificate in PEM. It lasts for lifetime,
// but no longer than a year, nor than the authority.
func (a *Authority) Sign(template *x509.Certificate, key crypto.PublicKey, lifetime time.Duration) ([]byte, error) {
	now := a.Now()
	template.NotBefore, template.NotAfter = now.Add(-signedSkew), now.Add(min(lifetime, certificateLifetime))
	if template.NotAfter.After(a.certificate.NotAfter) {
		template.NotAfter = a.certificate.NotAfter
	}
	if !now.Before(template.NotAfter) {
		return nil, fmt.Errorf("the certificate authority expired at %v", a.certificate.NotAfter)
	}
	return a.certify(template, key)
}

func (a *Authority) certify(template *x509.Certificate, key crypto.PublicKey) ([]byte, error) {
	certificate, err := x509.CreateCertificate(rand.Reader, template, a.certificate, key, a.key)
	if err != nil {
		return nil, fmt.Errorf("certifying %s: %w", template.Subject.CommonName, err)
	}
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), nil
}

// issue makes a key and certifies it. With a nil authority, the key signs for itself.
func issue(template *x509.Certificate, lifetime time.Duration, by *Authority) (KeyPair, error) {
	key, encodedKey, err := NewKey()
	if err != nil {
		return KeyPair{}, err
	}
	if by == nil {
		by = &Authority{Now: time.Now, certificate: template, key: key}
	}
	now := by.Now()
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(lifetime)
	certificate, err := by.certify(template, key.Public())
	return KeyPair{Certificate: certificate, Key: encodedKey}, err
}

// NewKey generates a private key, and returns it in PEM too.
func NewKey() (crypto.Signer, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(key)
	return key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}), err
}
