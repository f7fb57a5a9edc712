package image

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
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
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sys/unix"

	"github.com/proa-project/proa/internal/runtime"
	"github.com/proa-project/proa/internal/testhost"
)

func TestMain(m *testing.M) { testhost.Main(m) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newStore(t *testing.T) *Store {
	testhost.Require(t)
	return must(Open(t.TempDir()))
}

// imageOf has one layer of entries: "file", "link -> target" or "hard => target".
func imageOf(kind compression.Compression, entries ...string) v1.Image {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, entry := range entries {
		header := &tar.Header{Name: entry, Mode: 0o644}
		if words := strings.Fields(entry); len(words) == 3 {
			header.Name, header.Linkname = words[0], words[2]
			header.Typeflag = map[string]byte{"->": tar.TypeSymlink, "=>": tar.TypeLink}[words[1]]
		}
		check(w.WriteHeader(header))
	}
	check(w.Close())
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(packed.Bytes())), nil }
	return must(mutate.AppendLayers(empty.Image, must(tarball.LayerFromOpener(open, tarball.WithCompression(kind)))))
}

// indexOf offers image for this platform, after one for another.
func indexOf(image v1.Image) v1.ImageIndex {
	return mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: imageOf(compression.GZip, "other"), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "other"}}},
		mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
}

func dockerArchive(image v1.Image, names ...string) []byte {
	images := map[name.Reference]v1.Image{}
	for _, n := range names {
		images[must(name.ParseReference(n))] = image
	}
	var archive bytes.Buffer
	check(tarball.MultiRefWrite(images, &archive))
	return archive.Bytes()
}

func layoutArchive(t *testing.T, image v1.Image, names ...string) []byte {
	dir := must(layout.Write(t.TempDir(), empty.Index))
	for _, n := range names {
		check(dir.AppendIndex(indexOf(image), layout.WithAnnotations(map[string]string{"io.containerd.image.name": n})))
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	check(errors.Join(w.AddFS(os.DirFS(string(dir))), w.Close()))
	return archive.Bytes()
}

func gzipped(data []byte) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	must(w.Write(data))
	check(w.Close())
	return packed.Bytes()
}

func layerOf(t *testing.T, s *Store, name string) string {
	t.Helper()
	found, ok, err := s.FindImage(t.Context(), name)
	if !ok {
		t.Fatalf("%s is not found: %v", name, err)
	}
	return must(s.Use(Holder{Path: "/gone"}, found.ID)).Layers[0]
}

func expectRefused(t *testing.T, s *Store, err error, cause string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(err), cause) {
		t.Errorf("got %v, want %q", err, cause)
	}
	if left := must(filepath.Glob(s.dir + "/*/*")); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

func TestLoad(t *testing.T) {
	image := imageOf(compression.GZip, "usr/lib/a", "lib -> usr/lib", "lib/b", "c => lib/a", "run -> /var/run", ".wh.gone", "emptied/.wh..wh..opq")
	for kind, archive := range map[string][]byte{
		"docker":  dockerArchive(image, "web:1", "images.test/web:2"),
		"gzipped": gzipped(dockerArchive(image, "web:1", "images.test/web:2")),
		"layout":  layoutArchive(t, image, "web:1", "images.test/web:2"),
	} {
		t.Run(kind, func(t *testing.T) {
			s := newStore(t)
			check(os.MkdirAll(filepath.Join(s.dir, stagingDir, "left-by-a-crash", "x"), 0o700))
			for range 2 {
				names := must(must(Open(s.dir)).Load(t.Context(), bytes.NewReader(archive)))
				if !slices.Equal(names, []string{"docker.io/library/web:1", "images.test/web:2"}) {
					t.Errorf("loaded %q", names)
				}
			}
			layer := layerOf(t, s, "docker.io/web:1")
			must(os.Stat(layer + "/usr/lib/b"))
			must(unix.Getxattr(layer+"/emptied", "trusted.overlay.opaque", nil))
			if must(os.Lstat(layer+"/gone")).Mode()&fs.ModeCharDevice == 0 {
				t.Error("the whiteout is not overlayfs's")
			}
			if left := must(os.ReadDir(filepath.Join(s.dir, stagingDir))); len(left) > 0 {
				t.Errorf("still staged: %v", left)
			}
		})
	}
}

func TestBadArchivesLeaveNothing(t *testing.T) {
	s, outside := newStore(t), t.TempDir()
	image := imageOf(compression.GZip, "a")
	good, blob := layoutArchive(t, image, "web:1"), must(io.ReadAll(must(must(image.Layers())[0].Compressed())))
	with := func(entries ...string) []byte { return dockerArchive(imageOf(compression.GZip, entries...), "web:1") }
	flipped := bytes.Clone(good)
	flipped[bytes.Index(good, blob)+20] ^= 1
	config := must(image.ConfigFile())
	config.RootFS.DiffIDs[0].Hex = strings.Repeat("0", 64)
	for _, c := range []struct {
		archive []byte
		cause   string
	}{
		{nil, "neither index.json nor manifest.json"},
		{bytes.Repeat([]byte("words "), 200), "invalid tar header"},
		{good[:bytes.Index(good, blob)+20], "unexpected EOF"},
		{gzipped(good)[:400], "unexpected EOF"},
		{flipped, "digest mismatch"},
		{dockerArchive(must(mutate.ConfigFile(image, config)), "web:1"), "digest mismatch"},
		{layoutArchive(t, image, ""), "has a name"},
		{with("a", "../x"), "outside"},
		{with("h => ../x"), "outside"},
		{with("d/l -> ../..", "m -> d/l", "m/x"), "outside"},
	} {
		_, err := s.Load(t.Context(), bytes.NewReader(c.archive))
		expectRefused(t, s, err, c.cause)
	}
	// An absolute link means the image's own root.
	must(s.Load(t.Context(), bytes.NewReader(with(outside[1:]+"/y", "l -> "+outside, "l/x"))))
	must(os.Stat(layerOf(t, s, "web:1") + outside + "/x"))
	if written := must(os.ReadDir(outside)); len(written) > 0 {
		t.Errorf("written outside: %v", written)
	}
}

func TestPull(t *testing.T) {
	s, repository := newStore(t), testhost.Registry(t)+"/web"
	index := indexOf(imageOf(compression.ZStd, "first"))
	check(remote.WriteIndex(must(name.ParseReference(repository)), index))
	id := repository + "@" + must(index.Digest()).String()
	var pulls sync.WaitGroup
	for range 8 {
		pulls.Go(func() {
			if got, err := s.PullImage(t.Context(), repository, nil); err != nil || got.Name != repository+":latest" || got.ID != id {
				t.Errorf("pulled %+v: %v", got, err)
			}
		})
	}
	pulls.Wait()

	testhost.Push(t, repository, imageOf(compression.GZip, "second"))
	must(s.PullImage(t.Context(), repository, nil))
	must(os.Stat(layerOf(t, s, repository) + "/second"))
	must(os.Stat(layerOf(t, s, id) + "/first"))
}

func TestBadPullsLeaveNothing(t *testing.T) {
	s, registry := newStore(t), testhost.Registry(t)
	image, other := imageOf(compression.GZip, "a"), imageOf(compression.GZip, "b")
	testhost.Push(t, registry+"/web:1", image)
	testhost.Push(t, registry+"/web:2", other)
	_, err := s.PullImage(t.Context(), registry+"/web:3", nil)
	expectRefused(t, s, err, `failed to resolve reference "`+registry+`/web:3": `+registry+"/web:3: not found")

	// This registry serves one layer in place of another.
	layerDigest := func(i v1.Image) string { return must(must(i.Layers())[0].Digest()).Hex }
	confused := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: registry})
		r.Out.URL.Path = strings.Replace(r.Out.URL.Path, layerDigest(image), layerDigest(other), 1)
	}})
	defer confused.Close()
	_, err = s.PullImage(t.Context(), confused.Listener.Addr().String()+"/web:1", nil)
	expectRefused(t, s, err, "layer sha256:")

	if _, err := s.PullImage(t.Context(), "Not An Image", nil); !errors.Is(err, runtime.ErrInvalidImageName) {
		t.Errorf("got %v", err)
	}
}

func TestPlainHTTPIsOnlyForLoopback(t *testing.T) {
	// With no transport behind it, a request that got through would panic and go nowhere.
	if _, err := (&endpoint{}).RoundTrip(httptest.NewRequest(http.MethodGet, "http://192.0.2.1:5000/v2/", nil)); err == nil { //nolint:bodyclose // there is no response
		t.Error("allowed")
	}
}

func TestFullName(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("a", 64)
	for given, want := range map[string]string{
		"nginx":            "docker.io/library/nginx:latest",
		"team/web:1":       "docker.io/team/web:1",
		"localhost/web":    "localhost/web:latest",
		"images.test/a:1":  "images.test/a:1",
		"nginx:1" + digest: "docker.io/library/nginx" + digest,
	} {
		if ref, err := parseName(given); err != nil || fullName(ref) != want {
			t.Errorf("%s: got %v, %v; want %s", given, ref, err, want)
		}
	}
}
