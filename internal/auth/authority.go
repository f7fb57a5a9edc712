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
	"time"
)

const (
	authorityLifetime   = 10 * 365 * 24 * time.Hour
	certificateLifetime = 365 * 24 * time.Hour
	// clockSkew backdates certificates for clients whose clocks run behind.
	clockSkew = time.Hour
)

// KeyPair is a certificate and its private key, in PEM.
type KeyPair struct {
	Certificate, Key []byte
}

// Authority is the cluster's certificate authority. It works on wall time, like the clients
// that check its certificates.
type Authority struct {
	KeyPair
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
	return &Authority{KeyPair: pair, certificate: parsed.Leaf, key: key}, nil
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
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(pair.Certificate, pair.Key)
}

// Authenticate returns the user that a client's certificate chain names, and until when.
func (a *Authority) Authenticate(chain []*x509.Certificate) (*User, time.Time, error) {
	options := x509.VerifyOptions{
		Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(),
		KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	options.Roots.AddCert(a.certificate)
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return nil, time.Time{}, err
	}
	if chain[0].Subject.CommonName == "" {
		return nil, time.Time{}, errors.New("the certificate names no user")
	}
	return FromCertificate(chain[0]), chain[0].NotAfter, nil
}

// issue makes a key and certifies it. With a nil authority, the key signs for itself.
func issue(template *x509.Certificate, lifetime time.Duration, by *Authority) (KeyPair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return KeyPair{}, err
	}
	if by == nil {
		by = &Authority{certificate: template, key: key}
	}
	now := time.Now()
	template.NotBefore, template.NotAfter = now.Add(-clockSkew), now.Add(lifetime)
	certificate, err := x509.CreateCertificate(rand.Reader, template, by.certificate, key.Public(), by.key)
	if err != nil {
		return KeyPair{}, fmt.Errorf("certifying %s: %w", template.Subject.CommonName, err)
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return KeyPair{}, err
	}
	return KeyPair{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}),
	}, nil
}
