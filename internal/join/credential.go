package join

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/moby/sys/atomicwriter"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

const (
	// serverName is in every serving certificate, so a node may come by any address.
	serverName = "kubernetes"
	patience   = 30 * time.Second
	// silence is how long a server may leave a connection, or a ping, unanswered.
	silence = 4 * time.Second
)

// Record is what a node keeps of its joining.
type Record struct {
	Server string `json:"server"`
	// Others are the cluster's servers, as HOST:PORT, to turn to when that one fails.
	Others []string `json:"others,omitempty"`
	Node   string   `json:"node"`
	// These are in PEM.
	Authority   string `json:"authority"`
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// Save writes the record for its owner alone.
func (r Record) Save(path string) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return atomicwriter.WriteFile(path, data, 0o600)
}

// Load reads what Save wrote.
func Load(path string) (r Record, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(data, &r); err != nil {
		return r, fmt.Errorf("%s is damaged (%w): delete it, and join again with a token", path, err)
	}
	return r, nil
}

// Credential is a node's connection to its server, under a certificate that changes.
type Credential struct {
	Server
	Node        string
	Authorities *x509.CertPool

	// saving is held while record changes.
	saving  sync.Mutex
	record  Record
	route   *failover
	current atomic.Pointer[tls.Certificate]
	dialer  *connrotation.Dialer
}

// Open connects when first used.
func Open(r Record) (*Credential, error) {
	c := &Credential{Node: r.Node, Authorities: x509.NewCertPool(), dialer: connrotation.NewDialer((&net.Dialer{Timeout: silence}).DialContext)}
	if !c.Authorities.AppendCertsFromPEM([]byte(r.Authority)) {
		return nil, errors.New("the node's credential has no certificate authority")
	}
	c.route = &failover{transport: &http.Transport{
		DialContext: c.dialer.DialContext, ForceAttemptHTTP2: true, TLSHandshakeTimeout: silence,
		HTTP2: &http.HTTP2Config{SendPingTimeout: silence, PingTimeout: silence},
		TLSClientConfig: &tls.Config{
			RootCAs: c.Authorities, ServerName: serverName, MinVersion: tls.VersionTLS12,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c.Certificate(), nil },
		},
	}}
	c.route.know(r)
	c.Server = Server{URL: r.Server, Client: &http.Client{Timeout: patience, Transport: c.route}}
	return c, c.use(r)
}

// use takes a record without a certificate for that of a machine that has yet to join.
func (c *Credential) use(r Record) (err error) {
	var pair tls.Certificate
	if r.Certificate != "" {
		if pair, err = tls.X509KeyPair([]byte(r.Certificate), []byte(r.Key)); err != nil {
			return fmt.Errorf("the node's certificate: %w", err)
		}
	}
	c.record = r
	c.current.Store(&pair)
	c.dialer.CloseAll() // a connection keeps the certificate that it began with
	return nil
}

// Certificate returns the current one.
func (c *Credential) Certificate() *tls.Certificate { return c.current.Load() }

// Expired reports whether the node has to join again.
func (c *Credential) Expired() bool {
	leaf := c.Certificate().Leaf
	return leaf == nil || time.Now().After(leaf.NotAfter)
}

// RESTConfig returns a configuration that follows the certificate.
func (c *Credential) RESTConfig() *rest.Config {
	return &rest.Config{Host: c.URL, Transport: c.Client.Transport, UserAgent: "kubelet"}
}

// Close ends its connections.
func (c *Credential) Close() error {
	c.dialer.CloseAll()
	return nil
}

// Renew gets a new certificate, with a new key, and saves it at path before it uses it.
func (c *Credential) Renew(ctx context.Context, path string) error {
	c.saving.Lock()
	defer c.saving.Unlock()
	renewed, err := requestCertificate(ctx, c.Server, c.record)
	if err == nil {
		err = renewed.Save(path)
	}
	if err != nil {
		return err
	}
	return c.use(renewed)
}

// KeepFresh renews the certificate whenever two thirds of its life have passed, until ctx ends.
func (c *Credential) KeepFresh(ctx context.Context, path string, log *slog.Logger) {
	// A timer stands still while the machine sleeps, so it is never set for long.
	const longestWait, retry = time.Hour, time.Minute
	for {
		leaf := c.Certificate().Leaf
		wait := time.Until(leaf.NotAfter.Add(-leaf.NotAfter.Sub(leaf.NotBefore) / 3))
		if wait <= 0 {
			if err := c.Renew(ctx, path); err != nil && ctx.Err() == nil {
				log.Warn("cannot renew the node's certificate", "expires", leaf.NotAfter, "error", err)
			}
			wait = retry
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(wait, longestWait)):
		}
	}
}
