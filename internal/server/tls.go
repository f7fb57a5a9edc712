package server

import "crypto/tls"

func (c Config) tls() (*tls.Config, error) {
	serving := c.Authority.ServerCredential(c.Hosts...).TLS
	if c.Certificate != nil {
		serving = func() (*tls.Certificate, error) { return c.Certificate, nil }
	}
	_, err := serving()
	return &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return serving() },
		MinVersion:     tls.VersionTLS12,
		// The certificate is checked later, so that a bad one gets a 401 that says so.
		ClientAuth: tls.RequestClientCert,
	}, err
}
