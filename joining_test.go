package proa_test

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"log/slog"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/proa-project/proa"
	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/datadir"
	"github.com/proa-project/proa/internal/join"
)

func TestANodeRenewsACertificateThatNearsItsEnd(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	root, path := t.TempDir(), filepath.Join(t.TempDir(), "credential")
	cluster, err := proa.Start(t.Context(), proa.Options{DataDir: root, InMemory: true})
	check(err)
	defer func() { check(cluster.Close()) }()
	dir, err := datadir.Open(root)
	check(err)
	keys, err := dir.Keys()
	check(err)
	key, keyText, err := auth.NewKey()
	check(err)
	// Certificates are dated back, so most of this one's life is over.
	signed, err := keys.Authority.Sign(&x509.Certificate{
		Subject: pkix.Name{CommonName: "system:node:old", Organization: []string{"system:nodes"}}, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, key.Public(), time.Minute)
	check(err)
	node, err := join.Open(join.Record{
		Server: cluster.RESTConfig().Host, Node: "old", Authority: string(keys.Authority.Certificate), Certificate: string(signed), Key: string(keyText),
	})
	check(err)

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	files, err := fsnotify.NewWatcher()
	check(errors.Join(err, files.Add(filepath.Dir(path))))
	go func() {
		for event := range files.Events {
			if event.Name == path {
				cancel()
			}
		}
	}()
	node.KeepFresh(ctx, path, slog.New(slog.NewTextHandler(t.Output(), nil)))
	saved, err := join.Load(path)
	check(errors.Join(err, files.Close(), node.Close()))
	later, err := join.Open(saved)
	check(err)
	check(errors.Join(later.Call(t.Context(), http.MethodGet, "/api/v1/services", nil, nil), later.Close()))
	if end := node.Certificate().Leaf.NotAfter; saved.Key == string(keyText) || end.Before(time.Now().AddDate(0, 1, 0)) {
		t.Errorf("the key is the same, or the certificate ends at %v", end)
	}
}
