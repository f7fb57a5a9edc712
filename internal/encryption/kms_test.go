package encryption

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	kmsv2 "k8s.io/kms/apis/v2"
)

// vault is a KMS plugin whose ciphertext is the plain text with each byte inverted.
type vault struct {
	kmsv2.UnimplementedKeyManagementServiceServer
	keyID, calls atomic.Int32
	down         atomic.Bool
}

func inverted(data []byte) (out []byte) {
	for _, b := range data {
		out = append(out, ^b)
	}
	return out
}

func (v *vault) id() string { return fmt.Sprint("remote-key-", v.keyID.Load()) }

func (v *vault) Status(context.Context, *kmsv2.StatusRequest) (*kmsv2.StatusResponse, error) {
	return &kmsv2.StatusResponse{Version: "v2", Healthz: map[bool]string{false: "ok", true: "sealed"}[v.down.Load()], KeyId: v.id()}, nil
}

func (v *vault) Encrypt(_ context.Context, r *kmsv2.EncryptRequest) (*kmsv2.EncryptResponse, error) {
	v.calls.Add(1)
	return &kmsv2.EncryptResponse{Ciphertext: inverted(r.Plaintext), KeyId: v.id(), Annotations: map[string][]byte{"vault.example.com": []byte("x")}}, nil
}

func (v *vault) Decrypt(_ context.Context, r *kmsv2.DecryptRequest) (*kmsv2.DecryptResponse, error) {
	if v.calls.Add(1); v.down.Load() || len(r.Annotations) != 1 {
		return nil, errors.New("no such key")
	}
	return &kmsv2.DecryptResponse{Plaintext: inverted(r.Ciphertext)}, nil
}

// serve returns the vault's socket, and a provider that uses it.
func (v *vault) serve(t *testing.T) (socket, provider string) {
	dir := must(os.MkdirTemp("", "kms")) // a socket's path must be short
	server, socket := grpc.NewServer(), filepath.Join(dir, "s")
	kmsv2.RegisterKeyManagementServiceServer(server, v)
	listener := must(net.Listen("unix", socket))
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Stop(); _ = os.RemoveAll(dir) })
	return socket, "{kms: {apiVersion: v2, name: vault, timeout: 1m, endpoint: 'unix://" + socket + "'}}"
}

// The file has no key, and the store has only seeds that the plugin has encrypted.
// covers: config.encryption-at-rest
func TestKMS(t *testing.T) {
	s, v := newSite(t), &vault{}
	socket, kms := v.serve(t)
	must(0, s.restart(forSecrets(kms)))
	p := s.backend.config.Load().plugins[0]
	now := p.now()
	p.now = func() time.Time { return now }
	must(s.put("x"))
	must(s.put("y"))
	if !s.holds("k8s:enc:kms:v2:vault:") || s.holds(secretValue) || v.calls.Load() != 1 {
		t.Errorf("want both encrypted with one call, and had %d", v.calls.Load())
	}

	v.keyID.Add(1)
	if now = now.Add(recheckAfter); !must(s.put("x")) || must(s.put("x")) || !s.holds("remote-key-1") {
		t.Error("a rewrite must move to the new key, once")
	}

	v.down.Store(true)
	now = now.Add(recheckAfter)
	must(s.put("during a short outage"))
	now = now.Add(outageBorne)
	if _, err := s.put("z"); err == nil || !strings.Contains(err.Error(), `cannot encrypt secrets: the KMS plugin "vault"`) {
		t.Errorf("in a long outage: %v", err)
	}
	s.fails(forSecrets(kms), `"vault"`, "not healthy: sealed")
	s.fails(forSecrets("{identity: {}}", kms), "stored secrets", "remote-key-", "no such key")
	s.fails(forSecrets("{kms: {apiVersion: v2, name: vault, timeout: 1ms, endpoint: 'unix://"+socket+"-absent'}}"), socket+"-absent")

	v.down.Store(false)
	v.calls.Store(0)
	if must(0, s.restart(forSecrets(kms))); must(s.put("x")) || !must(s.put("y")) || v.calls.Load() != 3 {
		t.Errorf("y alone is outdated, and there are three seeds; had %d calls", v.calls.Load())
	}
}
