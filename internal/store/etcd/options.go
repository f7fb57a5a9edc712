package etcd

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"k8s.io/client-go/util/cert"
)

// Options say where etcd is. They have upstream's flags.
type Options struct {
	Servers                   []string
	CAFile, CertFile, KeyFile string
	Prefix                    string
	// CompactEvery is zero if compaction is another's job.
	CompactEvery time.Duration
}

// AddFlags adds those that say how to reach a cluster in etcd.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.Servers, "etcd-servers", nil, "keep the cluster in the etcd at these `URLs`, where several servers can share it")
	flags.StringVar(&o.CAFile, "etcd-cafile", "", "the `file` with the authority of etcd's certificates (default the system's)")
	flags.StringVar(&o.CertFile, "etcd-certfile", "", "the `file` with the certificate to show to etcd")
	flags.StringVar(&o.KeyFile, "etcd-keyfile", "", "the `file` with that certificate's key")
	flags.StringVar(&o.Prefix, "etcd-prefix", "/registry", "the `path` under which etcd has this cluster")
}

// Check refuses options that do not go together.
func (o Options) Check() error {
	switch {
	case len(o.Servers) == 0 && o.CAFile+o.CertFile+o.KeyFile != "":
		return errors.New("the files for etcd are of no use without --etcd-servers")
	case len(o.Servers) == 0:
	case (o.CertFile == "") != (o.KeyFile == ""):
		return errors.New("--etcd-certfile and --etcd-keyfile go together")
	case !path.IsAbs(o.Prefix) || path.Dir(path.Clean(o.Prefix)) != "/" || path.Clean(o.Prefix) == "/":
		// One cluster within another would be taken for the other's objects.
		return fmt.Errorf("--etcd-prefix: %q is not a path of one part, such as /registry", o.Prefix)
	case o.CompactEvery < 0:
		return errors.New("--etcd-compaction-interval cannot be negative")
	}
	return nil
}

// endpoint returns the address in a member's URL, and how to secure the connection.
func (o Options) endpoint(server string) (address string, security credentials.TransportCredentials, err error) {
	parsed, err := url.Parse(strings.TrimSpace(server))
	if err != nil || parsed.Scheme != "https" && parsed.Scheme != "http" || parsed.Hostname() == "" || parsed.User != nil || strings.Trim(parsed.Path, "/") != "" {
		return "", nil, fmt.Errorf("--etcd-servers: %q is not a URL such as https://10.0.0.5:2379", server)
	}
	if address = parsed.Host; parsed.Port() == "" {
		address = net.JoinHostPort(parsed.Hostname(), "2379")
	}
	if parsed.Scheme == "http" {
		if host, _ := netip.ParseAddr(parsed.Hostname()); !host.IsLoopback() && parsed.Hostname() != "localhost" {
			return "", nil, fmt.Errorf("--etcd-servers: %s would get every Secret in the clear: use https, which only a loopback address may do without", server)
		}
		return address, insecure.NewCredentials(), nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if o.CAFile != "" {
		if config.RootCAs, err = cert.NewPool(o.CAFile); err != nil {
			return "", nil, fmt.Errorf("--etcd-cafile: %w", err)
		}
	}
	if o.CertFile != "" {
		// It is read for each connection, so that a renewed one needs no restart.
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(o.CertFile, o.KeyFile)
			return &pair, err
		}
		if _, err := config.GetClientCertificate(nil); err != nil {
			return "", nil, fmt.Errorf("--etcd-certfile and --etcd-keyfile: %w", err)
		}
	}
	return address, credentials.NewTLS(config), nil
}
