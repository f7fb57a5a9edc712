package server

import "crypto/tls"

func (c Config) tls() (*tls.Config, error) {
	certificate, err := c.Authority.IssueServer(c.Hosts...)
	return &tls.Config{
		Certificates: []tls.Certificate{certificate},
		MinVersion:   tls.VersionTLS12,
		// The certificate is checked later, so that a bad one gets a 401 that says so.
		ClientAuth: tls.RequestClientCert,
	}, err
}
