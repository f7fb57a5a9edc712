package image

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-containerregistry/pkg/compression"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/testhost"
)

var ann = &runtime.Credential{Username: "ann", Password: "sesame"}

// front returns an unstarted server that passes to a registry the requests that admit lets by.
func front(t *testing.T, registry string, admit func(http.ResponseWriter, *http.Request) bool) *httptest.Server {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admit == nil || admit(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	t.Cleanup(server.Close)
	return server
}

func serve(server *httptest.Server) string {
	server.Start()
	return server.Listener.Addr().String()
}

// configure gives a store one directory of settings, with the given files for a host.
func configure(t *testing.T, s *Store, host string, files map[string]string) {
	root := t.TempDir()
	s.settingsDirs = []string{filepath.Join(root, "absent"), root}
	check(os.Mkdir(filepath.Join(root, host), 0o700))
	for name, text := range files {
		check(os.WriteFile(filepath.Join(root, host, name), []byte(text), 0o600))
	}
}

func stacked(entries ...string) v1.Image {
	image := imageOf(compression.GZip, entries[0])
	for _, entry := range entries[1:] {
		image = must(mutate.AppendLayers(image, must(imageOf(compression.GZip, entry).Layers())...))
	}
	return image
}

func TestLogins(t *testing.T) {
	basic, open := testhost.PrivateRegistry(t, "ann", "sesame")
	testhost.Push(t, open+"/web:1", stacked("a"))
	byToken := serve(front(t, open, func(w http.ResponseWriter, r *http.Request) bool {
		switch _, password, _ := r.BasicAuth(); {
		case r.Header.Get("Authorization") == "Bearer good":
			return true
		case r.URL.Path == "/token" && password == "sesame":
			must(io.WriteString(w, `{"token": "good"}`))
		default:
			w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+r.Host+`/token"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
		return false
	}))
	for _, registry := range []string{basic, byToken} {
		s := newStore(t)
		_, err := s.PullImage(t.Context(), registry+"/web:1", &runtime.Credential{Username: "ann", Password: "wrong"})
		expectRefused(t, s, err, "pull access denied")
		must(s.PullImage(t.Context(), registry+"/web:1", ann))
		if _, err := s.PullImage(t.Context(), registry+"/web:1", nil); err == nil {
			t.Error("an image that is present was pulled without a login")
		}
	}
}

func TestMirrors(t *testing.T) {
	s, stocked := newStore(t), testhost.Registry(t)
	origin, open := testhost.PrivateRegistry(t, "ann", "sesame")
	testhost.Push(t, stocked+"/web:1", stacked("mirrored"))
	testhost.Push(t, open+"/web:1", stacked("original"))
	testhost.Push(t, open+"/web:2", stacked("only-original"))
	asked := serve(front(t, stocked, func(w http.ResponseWriter, r *http.Request) bool {
		if r.Header.Get("Authorization") != "" {
			t.Error("a mirror was sent the credential")
		}
		var prefixed bool
		if r.URL.Path, prefixed = strings.CutPrefix(r.URL.Path, "/cache"); !prefixed || r.Header.Get("X-Team") != "blue" {
			t.Errorf("the mirror got %s with %v", r.URL, r.Header)
		}
		if r.URL.Path == "/v2/" {
			w.Header().Set("WWW-Authenticate", `Basic realm="mirror"`)
			w.WriteHeader(http.StatusUnauthorized)
			return false
		}
		return r.URL.Query().Get("ns") == origin
	}))
	hosts := fmt.Sprintf("\ufeff# Mirrors\r\n[host.'http://%s']\r\n[host.'http://%s/cache']\r\nheader = {x-team = 'blue'}\r\n", testhost.Registry(t), asked)
	configure(t, s, "_default", map[string]string{hostsFile: hosts})
	must(s.PullImage(t.Context(), origin+"/web:1", ann))
	must(s.PullImage(t.Context(), origin+"/web:2", ann))
	must(os.Stat(layerOf(t, s, origin+"/web:1") + "/mirrored"))
	must(os.Stat(layerOf(t, s, origin+"/web:2") + "/only-original"))

	// A mirror that may not resolve tags does not decide what one means.
	configure(t, s, origin, map[string]string{hostsFile: hosts + "capabilities = ['pull']"})
	must(s.PullImage(t.Context(), origin+"/web:1", ann))
	must(os.Stat(layerOf(t, s, origin+"/web:1") + "/original"))
}

func TestHostsKeepTheirOrderAndBadOnesAreNamed(t *testing.T) {
	s, repository := newStore(t), must(parseName("nginx")).Context()
	configure(t, s, "docker.io", map[string]string{hostsFile: `server = "https://registry-1.docker.io"
[host."z.test"]
[host."http://a.test:5000/v2/proxy/"]
override_path = true`})
	var got []string
	for _, e := range must(s.endpoints(repository, ann)) {
		got = append(got, fmt.Sprint(e.url.String(), " ", must(e.login.Authorization()).Username))
	}
	if want := []string{"https://z.test/v2 ", "http://a.test:5000/v2/proxy ", "https://registry-1.docker.io/v2 ann"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	for text, cause := range map[string]string{
		"server = ": "hosts.toml: toml: line 1", "ca = 1": "not a string", "ca = 'none.crt'": "none.crt",
		"server = 'ftp://a.test'": "not an HTTP", "ca = 'hosts.toml'": "no PEM", "client = [['a', 'b', 'c']]": "not a certificate and its key",
	} {
		configure(t, s, "docker.io", map[string]string{hostsFile: text})
		_, err := s.endpoints(repository, nil)
		expectRefused(t, s, err, cause)
	}
}

func TestPrivateAuthorityAndClientCertificate(t *testing.T) {
	open := testhost.Registry(t)
	testhost.Push(t, open+"/web:1", stacked("a"))
	server := front(t, open, nil)
	server.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	host := server.Listener.Addr().String()
	certificate := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	key := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))}))
	for i, c := range []struct {
		files map[string]string
		works bool
	}{
		{map[string]string{"me.cert": certificate, "me.key": key}, false},
		{map[string]string{"ca.crt": certificate}, false},
		{map[string]string{"ca.crt": certificate, "me.cert": certificate, "me.key": key}, true},
		{map[string]string{hostsFile: "ca = 'c'\nclient = [['c', 'k']]", "c": certificate, "k": key}, true},
		{map[string]string{hostsFile: "[host.'" + host + "']\nskip_verify = true\nclient = 'both'", "both": certificate + key}, true},
	} {
		s := newStore(t)
		configure(t, s, host, c.files)
		if _, err := s.PullImage(t.Context(), host+"/web:1", nil); (err == nil) != c.works {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

// stalling returns a registry that holds back an image's layers from the given one on. It
// announces each request for one, and serves them after release.
func stalling(t *testing.T, image v1.Image, from int) (name string, asked chan struct{}, release func()) {
	open, released := testhost.Registry(t), make(chan struct{})
	testhost.Push(t, open+"/web:1", image)
	asked = make(chan struct{}, parallelLayers)
	return serve(front(t, open, func(_ http.ResponseWriter, r *http.Request) bool {
		if slices.ContainsFunc(must(image.Layers())[from:], func(l v1.Layer) bool { return strings.HasSuffix(r.URL.Path, must(l.Digest()).Hex) }) {
			asked <- struct{}{}
			select {
			case <-released:
			case <-r.Context().Done():
				return false
			}
		}
		return true
	})) + "/web:1", asked, sync.OnceFunc(func() { close(released) })
}

func TestLayersComeInParallelAndACancelledPullLeavesNothing(t *testing.T) {
	s := newStore(t)
	name, asked, _ := stalling(t, stacked("a", "b", "c"), 1)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		<-asked
		<-asked
		cancel()
	}()
	_, err := s.PullImage(ctx, name, nil)
	expectRefused(t, s, err, context.Canceled.Error())
}

func TestARemovalSparesTheLayersOfAPullUnderWay(t *testing.T) {
	s := newStore(t)
	must(s.Load(t.Context(), strings.NewReader(string(dockerArchive(stacked("base"), "old:1")))))
	name, asked, release := stalling(t, stacked("base", "top"), 1)
	go func() {
		defer release()
		<-asked
		must(s.Remove(t.Context(), "old:1"))
	}()
	must(s.PullImage(t.Context(), name, nil))
	must(os.Stat(layerOf(t, s, name) + "/base"))
}

func TestRemove(t *testing.T) {
	s, repository := newStore(t), testhost.Registry(t)+"/web"
	layers := func() int { return len(must(os.ReadDir(filepath.Join(s.dir, layersDir)))) }
	must(s.Load(t.Context(), strings.NewReader(string(dockerArchive(stacked("base", "loaded"), "app:1", "app:2")))))
	testhost.Push(t, repository, stacked("base", "old"))
	old := must(s.PullImage(t.Context(), repository, nil))
	holder := Holder{Path: t.TempDir(), Name: "Pod default/web"}
	must(s.Use(holder, old.ID))
	testhost.Push(t, repository, stacked("base", "new"))
	moved := must(s.PullImage(t.Context(), repository, nil))

	other := must(Open(s.dir))
	for _, image := range must(other.ListImages(t.Context())) {
		want := map[string][]string{old.ID: {old.ID}, moved.ID: {moved.ID, repository + ":latest"}}[image.ID]
		if image.Pinned != (want == nil) || image.InUse != (image.ID == old.ID) || want != nil && !slices.Equal(image.Names, want) {
			t.Errorf("listed %+v", image)
		}
	}
	if err := other.RemoveImage(t.Context(), old.ID); !errors.Is(err, runtime.ErrImageInUse) || !strings.Contains(err.Error(), holder.Name) {
		t.Errorf("removing one in use: %v", err)
	}
	check(s.Release(holder.Path))
	check(other.RemoveImage(t.Context(), old.ID))

	// A holder that vanished holds nothing.
	must(s.Use(holder, moved.ID))
	check(os.Remove(holder.Path))
	must(s.Remove(t.Context(), ShortID(moved.ID)))
	must(s.Remove(t.Context(), "app:1"))
	if _, found, _ := s.FindImage(t.Context(), "app:2"); !found || layers() != 2 {
		t.Errorf("with one tag left: found %v, %d layers", found, layers())
	}
	must(s.Remove(t.Context(), "app:2"))
	_, err := s.Remove(t.Context(), "app:2")
	expectRefused(t, s, err, "no such image")
}

func TestAFullDiskLeavesNothing(t *testing.T) {
	testhost.Require(t)
	dir, name := t.TempDir(), testhost.Registry(t)+"/web:1"
	check(unix.Mount("tmpfs", dir, "tmpfs", 0, "nr_inodes=24"))
	defer func() { check(unix.Unmount(dir, 0)) }()
	testhost.Push(t, name, imageOf(compression.GZip, strings.Split("abcdefghijklmnopqrstuvwxyz", "")...))
	s := must(Open(dir))
	_, err := s.PullImage(t.Context(), name, nil)
	expectRefused(t, s, err, "no space left")
}
