// Package testetcd builds etcd from its Go module, and runs it for tests, always with TLS.
package testetcd

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/store/etcd"
)

const programSetting = "PROA_TEST_ETCD"

// Program returns etcd's path. A test binary that starts itself again on a host without a
// network calls it before that.
var Program = sync.OnceValues(func() (string, error) {
	if path := os.Getenv(programSetting); path != "" {
		return path, nil
	}
	_, here, _, _ := runtime.Caller(0)
	build := exec.Command("go", "-C", filepath.Join(filepath.Dir(here), "program"), "tool", "-n", "go.etcd.io/etcd/server/v3")
	var said strings.Builder
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOFLAGS=-tags=grpcnotrace"), &said
	output, err := build.Output()
	if err != nil {
		return "", fmt.Errorf("building etcd: %w: %s", err, &said)
	}
	path := strings.TrimSpace(string(output))
	return path, os.Setenv(programSetting, path)
})

// Certificates are files in a directory, for some members and their clients.
type Certificates struct {
	dir       string
	authority *auth.Authority
}

// Certify makes them for members at some addresses.
func Certify(dir string, addresses ...string) (c Certificates, err error) {
	c.dir = dir
	if c.authority, err = auth.NewAuthority(); err != nil {
		return c, err
	}
	key, keyText, err := auth.NewKey()
	if err != nil {
		return c, err
	}
	template := &x509.Certificate{KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}}
	for _, address := range addresses {
		template.IPAddresses = append(template.IPAddresses, net.ParseIP(address))
	}
	template.Subject.CommonName = "etcd"
	certificate, err := c.authority.Sign(template, key.Public(), 24*time.Hour)
	for name, content := range map[string][]byte{"ca.crt": c.authority.Certificate, "tls.crt": certificate, "tls.key": keyText} {
		err = errors.Join(err, os.WriteFile(c.path(name), content, 0o600))
	}
	return c, err
}

func (c Certificates) path(name string) string { return filepath.Join(c.dir, name) }

// Options returns those for a client of the members at some URLs.
func (c Certificates) Options(urls ...string) etcd.Options {
	return etcd.Options{Servers: urls, CAFile: c.path("ca.crt"), CertFile: c.path("tls.crt"), KeyFile: c.path("tls.key"), Prefix: "/registry", CompactEvery: 5 * time.Minute}
}

// Flags spells options as Proa's flags.
func Flags(o etcd.Options) []string {
	return []string{
		"--etcd-servers=" + strings.Join(o.Servers, ","), "--etcd-cafile=" + o.CAFile, "--etcd-certfile=" + o.CertFile, "--etcd-keyfile=" + o.KeyFile, "--etcd-prefix=" + o.Prefix,
	}
}

// Command returns that of a member, which has its data beside the certificates.
func (c Certificates) Command(name, clientURL, peerURL string, flags ...string) (*exec.Cmd, error) {
	program, err := Program()
	args := []string{
		"--name=" + name, "--data-dir=" + c.path(name),
		"--listen-client-urls=" + clientURL, "--advertise-client-urls=" + clientURL, "--listen-peer-urls=" + peerURL, "--initial-advertise-peer-urls=" + peerURL,
	}
	for _, side := range []string{"--", "--peer-"} {
		args = append(args, side+"client-cert-auth", side+"trusted-ca-file="+c.path("ca.crt"), side+"cert-file="+c.path("tls.crt"), side+"key-file="+c.path("tls.key"))
	}
	return exec.Command(program, append(args, flags...)...), err
}

// Connect returns a connection to one member, for what a test does behind Proa's back.
func (c Certificates) Connect(url string) (*grpc.ClientConn, error) {
	pair, err := tls.LoadX509KeyPair(c.path("tls.crt"), c.path("tls.key"))
	if err != nil {
		return nil, err
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}
	config.RootCAs.AppendCertsFromPEM(c.authority.Certificate)
	return grpc.NewClient("passthrough:///"+strings.TrimPrefix(url, "https://"), grpc.WithTransportCredentials(credentials.NewTLS(config)), grpc.WithNoProxy())
}

// Lone is an etcd of one member, on the loopback address, that does not sync.
type Lone struct {
	Certificates
	URL string
	pb.KVClient

	conn    *grpc.ClientConn
	process *exec.Cmd
}

// Start returns one that ends with the test.
func Start(t testing.TB, flags ...string) *Lone {
	l, err := Launch(flags...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(l.Stop)
	return l
}

// Launch returns one that runs until Stop.
func Launch(flags ...string) (l *Lone, err error) {
	for range 3 { // another may take the port first
		if l, err = launch(flags); err == nil {
			break
		}
	}
	return l, err
}

func launch(flags []string) (*Lone, error) {
	dir, err := os.MkdirTemp("", "etcd")
	if err != nil {
		return nil, err
	}
	l := &Lone{}
	if l.Certificates, err = Certify(dir, "127.0.0.1"); err == nil {
		err = l.start(flags)
	}
	if err != nil {
		l.Stop()
	}
	return l, err
}

func (l *Lone) start(flags []string) error {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	const peer = "https://127.0.0.1:0"
	l.URL = "https://" + free.Addr().String()
	process, err := l.Command("lone", l.URL, peer, append(flags, "--initial-cluster=lone="+peer, "--unsafe-no-fsync", "--heartbeat-interval=10", "--election-timeout=100")...)
	if err := errors.Join(err, free.Close()); err != nil {
		return err
	}
	log, err := process.StderrPipe()
	if err == nil {
		err = process.Start()
	}
	if err != nil {
		return err
	}
	l.process = process
	last := ""
	for lines := bufio.NewScanner(log); !strings.Contains(last, "serving client traffic"); last = lines.Text() {
		if !lines.Scan() {
			return fmt.Errorf("etcd ended: %s", last)
		}
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	l.conn, err = l.Connect(l.URL)
	l.KVClient = pb.NewKVClient(l.conn)
	return err
}

// Forget compacts all history away.
func (l *Lone) Forget(ctx context.Context) error {
	now, err := l.Put(ctx, &pb.PutRequest{Key: []byte("another's key")})
	if err == nil {
		_, err = l.Compact(ctx, &pb.CompactionRequest{Revision: now.Header.Revision, Physical: true})
	}
	return err
}

// Stop ends it, and deletes its data.
func (l *Lone) Stop() {
	if l.conn != nil {
		_ = l.conn.Close()
	}
	if l.process != nil {
		_, _ = l.process.Process.Kill(), l.process.Wait()
	}
	_ = os.RemoveAll(l.dir)
}
