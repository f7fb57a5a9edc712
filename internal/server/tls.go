package server

import "crypto/tls"

func (c Config) tls() (*tls.Config, error) {
	serving := c.Authority.ServerCredential(c.Hosts...)
	_, err := serving.TLS()
	return &tls.Config{
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return serving.TLS() },
		MinVersion:     tls.VersionTLS12,
		// The certificate is checked later, so that a bad one gets a 401 that says so.
		ClientAuth: tls.RequestClientCert,
	}, err
}
